// A model's flat vectors: its parameters, their gradients, and an optimizer's averages of them.
#pragma once

#include "config/spec.hpp"
#include "runtime/device_floats.hpp"
#include "runtime/optimizer/optimizer.hpp"

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

namespace kiln::detail {

class Parameters {
public:
    /// Without `memory`, it allocates the parameters. Either way it leaves their values alone.
    Parameters(const Backend& backend, const Spec& spec, float* memory);

    /// Grids in its own memory get their values only when something needs them.
    void initialize(std::uint64_t seed, Stream stream);

    /// If the grids still have no values, lets `fill` give them those of the seed. A GPU does that far faster.
    void initialize_grids(const std::function<void(float* params, std::uint64_t seed)>& fill);

    /// For a caller who has replaced all the values.
    void skip_initializing();

    /// Moves to the caller's memory, whose values count from now on.
    void bind(float* memory);

    /// Where the parameters lie. The grids may have no values yet.
    [[nodiscard]] const DeviceFloats& storage() const { return params_; }

    /// The parameters, or with `averaged` what `infer` reads.
    [[nodiscard]] const DeviceFloats& weights(bool averaged);

    /// The start of those: all but the grids.
    [[nodiscard]] std::vector<float> download_network(bool averaged, Stream stream) const;

    /// Allocated, and zero, on first use.
    const DeviceFloats& gradients(Stream stream);

    [[nodiscard]] bool has_gradients() const { return gradients_.has_value(); }

    /// After `gradients`: where the device notes the outputs that those come from. Null if the model has only one.
    [[nodiscard]] unsigned long long* gradient_outputs() const {
        return static_cast<unsigned long long*>(gradient_outputs_.get());
    }

    /// After `gradients`: where it notes the instances that they come from. Null if the model has none.
    [[nodiscard]] unsigned* has_rows() const { return static_cast<unsigned*>(has_rows_.get()); }
    /// Before `gradients`, and only where every kernel that adds to those leaves marks.
    void keep_marks(device::ParamRun params) { marks_.params = params; }
    [[nodiscard]] bool marks_gradients() const { return marks_.params.size() != 0; }

    /// After `gradients`.
    [[nodiscard]] device::GradientMarks marks() const {
        return marks_.touched != nullptr ? marks_ : device::GradientMarks{};
    }

    /// For a caller who may write to any of the gradients from now on.
    [[nodiscard]] float* lend_gradients();
    [[nodiscard]] bool has_lent_gradients() const { return has_lent_gradients_; }

    [[nodiscard]] bool has_averages() const { return has_averages_; }
    void keep_averages(DeviceFloats averages);

    [[nodiscard]] OptimizerTargets optimizer_targets(Stream stream);

private:
    [[nodiscard]] const DeviceFloats& vector_of(bool averaged) const {
        return averaged && has_averages_ ? *averages_ : params_;
    }

    const Backend& backend_;
    const Spec& spec_;
    std::mutex mutex_;
    DeviceFloats params_;
    std::optional<std::uint64_t> grid_seed_;  ///< While the grids have no values.
    std::optional<DeviceFloats> gradients_;
    std::shared_ptr<void> gradient_outputs_;
    std::shared_ptr<void> has_rows_;
    std::shared_ptr<void> marks_memory_;
    device::GradientMarks marks_;
    std::atomic<bool> has_lent_gradients_ = false;
    std::optional<DeviceFloats> averages_;
    std::atomic<bool> has_averages_ = false;
};

}  // namespace kiln::detail
