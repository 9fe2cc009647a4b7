// An optimizer with nothing round it but the memory that it works on.
#pragma once

#include "runtime/optimizer/optimizer.hpp"
#include "support/engines.hpp"

#include <doctest/doctest.h>

#include <array>
#include <string>
#include <vector>

TYPE_TO_STRING(kiln::test::OnCpu);
TYPE_TO_STRING(kiln::test::OnEmulator);
TYPE_TO_STRING(kiln::test::OnGpu);

namespace kiln::test {

struct Shapes {
    std::vector<std::array<int, 2>> matrices = {{5, 3}, {5, 5}, {5, 5}, {2, 5}};  ///< Rows and columns.
    int table_params = 62;
    detail::Precision precision = detail::Precision::fp32;
};

/// A spec with only these parameters, and the optimizer that this JSON describes.
detail::Spec optimizer_spec(const std::string& optimizer, const Shapes& shapes = {});

detail::jit::Request optimizer_unit(const detail::Spec& spec, const detail::Architecture& architecture);

/// In [-1, 1). For a step above 0, a third are 0, and so are some long runs.
std::vector<float> seeded_values(const detail::Spec& spec, int step);

struct RigOptions {
    std::vector<std::array<std::int64_t, 2>> mirrors = {};  ///< The first parameter and the count.
    int misalignment = 0;                                   ///< Floats by which the flat vectors are shifted.
};

class Rig {
public:
    /// The parameters start as `seeded_values` of step 0.
    Rig(const Engine& engine, const detail::Spec& spec, const RigOptions& options = {});

    [[nodiscard]] detail::Optimizer& optimizer() const { return *optimizer_; }

    void set_params(const std::vector<float>& values);
    void set_gradients(const std::vector<float>& values, bool recorded_non_finite = false);

    /// Without a scan of the gradients.
    void step_as_recorded(Stream stream = nullptr);

    /// Takes the steps from `first` to `last`, with `seeded_values` as gradients.
    void train(int first, int last);

    [[nodiscard]] std::vector<float> params() const { return read(params_); }
    [[nodiscard]] std::vector<float> gradients() const { return read(gradients_); }
    [[nodiscard]] std::vector<float> inference() const { return read(inference_); }
    [[nodiscard]] std::vector<float> mirror(std::size_t index) const;
    [[nodiscard]] detail::OptimizerState state() const { return optimizer_->state(nullptr); }

private:
    [[nodiscard]] std::vector<float> read(const Buffer& buffer) const;

    detail::Spec spec_;
    CopyOptions shifted_;
    Buffer params_;
    Buffer gradients_;
    Buffer inference_;
    Buffer record_;
    std::vector<Buffer> mirrors_;
    std::unique_ptr<detail::Optimizer> optimizer_;
};

/// Scalars, counts, names and sizes must be equal. A tolerance of 0 asks that of the values too.
void check_states_agree(const detail::OptimizerState& got, const detail::OptimizerState& want, double tolerance);

/// Compares how far the parameters have moved, the inference weights, and the state.
void check_rigs_agree(const Rig& got, const Rig& want, const detail::Spec& spec, double tolerance);

}  // namespace kiln::test
