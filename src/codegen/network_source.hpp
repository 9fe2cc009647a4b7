// A plan's layers as the types of kernels/mlp.cuh and kernels/training/chain_layers.cuh.
#pragma once

#include "config/spec.hpp"
#include "plan/plan.hpp"

#include <string>

namespace kiln::detail {

std::string activation_type(const Layer& layer);

/// `stride` is the inputs of the layer that `shape` is, or is a piece of.
std::string taped_matrix(std::size_t layer, const Layer& shape, const TapedLayer& taped, int stride);

class NetworkWriter {
public:
    NetworkWriter(const Spec& spec, const Plan& plan) : spec_(spec), plan_(plan) {}

    [[nodiscard]] std::string mma() const;
    [[nodiscard]] std::string mma_header() const;

    /// Wraps a source of weights if the stage that begins with `first` has biases.
    [[nodiscard]] std::string with_biases(const std::string& weights, const MatrixPlan& first) const;

    /// With `is_linear`, the activation is left out.
    [[nodiscard]] std::string dense(const MatrixPlan& matrix, bool is_linear) const;

    [[nodiscard]] std::string mlp() const;

    /// All the layers, with the plan's own tape.
    [[nodiscard]] std::string chain() const;

    /// Layers that sum their weight gradients. A segment's parameters count from the shifts of its job.
    [[nodiscard]] std::string chain(const SummedLayers& summed, const device::SegmentJob* job) const;

    [[nodiscard]] std::string output_activation() const;
    [[nodiscard]] int bias_stride() const;

private:
    [[nodiscard]] std::string forward(std::size_t layer, std::size_t first_matrix) const;
    [[nodiscard]] std::string skip(std::size_t layer) const;
    [[nodiscard]] std::string block_gradient(const SubtilePlan& subtile, bool biased) const;
    [[nodiscard]] std::uint32_t kept_bits(const LayerRun& run) const;

    const Spec& spec_;
    const Plan& plan_;
};

}  // namespace kiln::detail
