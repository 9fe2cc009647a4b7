// A plan's layers as the types of kernels/mlp.cuh and kernels/training/chain_layers.cuh.
#pragma once

#include "config/spec.hpp"
#include "plan/plan.hpp"

#include <functional>
#include <string>

namespace kiln::detail {

std::string activation_type(const Layer& layer);

class NetworkWriter {
public:
    NetworkWriter(const Spec& spec, const Plan& plan) : spec_(spec), plan_(plan) {}

    [[nodiscard]] std::string product() const;
    [[nodiscard]] std::string product_header() const;

    /// Wraps a source of weights if the stage that begins with `first` has biases.
    [[nodiscard]] std::string with_biases(const std::string& weights, const MatrixPlan& first) const;

    /// With `is_linear`, the activation is left out.
    [[nodiscard]] std::string dense(const MatrixPlan& matrix, bool is_linear) const;

    [[nodiscard]] std::string mlp() const;
    [[nodiscard]] std::string chain() const;
    [[nodiscard]] std::string taped_matrix(std::size_t layer) const;
    [[nodiscard]] std::string output_activation() const;
    [[nodiscard]] int bias_stride() const;

private:
    /// Lists `type(layer, count)` for each run of like layers. The first and the last layer stand alone.
    [[nodiscard]] std::string list_runs(const std::function<std::string(std::size_t, std::size_t)>& type) const;
    [[nodiscard]] std::string trained_run(std::size_t layer, std::size_t count) const;

    const Spec& spec_;
    const Plan& plan_;
};

}  // namespace kiln::detail
