// A plan's layers as the types of kernels/mlp.cuh and kernels/training/chain_layers.cuh.
#pragma once

#include "stages/layout.hpp"

#include <string>

namespace kiln::detail {

/// A template with an argument on each line.
std::string listed(std::string_view name, const std::vector<std::string>& types);

/// `stride` is the inputs of the layer that `shape` is, or is a piece of.
std::string taped_matrix(std::size_t layer, const Layer& shape, const TapedLayer& taped, int stride);

class NetworkWriter {
public:
    explicit NetworkWriter(const PlanLayout& plan) : layers_(plan.subgraph.layers), plan_(plan) {}

    [[nodiscard]] std::string mma() const;
    [[nodiscard]] std::string mma_header() const;
    [[nodiscard]] std::string subtile_header() const;

    /// Wraps a source of weights if any of these matrices has biases.
    [[nodiscard]] std::string with_biases(const std::string& weights, std::size_t first, std::size_t end) const;

    /// With `is_linear`, the activation is left out.
    [[nodiscard]] std::string dense(const MatrixPlan& matrix, bool is_linear) const;

    /// The MLP that begins with this layer.
    [[nodiscard]] std::string mlp(std::size_t first_layer) const;
    [[nodiscard]] std::string thread_mlp() const;

    /// All the layers, with the plan's own tape.
    [[nodiscard]] std::string chain() const;

    /// Layers that sum their weight gradients. A segment's parameters count from the shifts of its job.
    [[nodiscard]] std::string chain(const SummedLayers& summed, const device::SegmentJob* job) const;

    /// Their `ChainShape`.
    [[nodiscard]] std::string summing_shape(const SummedLayers& summed, int threads) const;

    [[nodiscard]] std::string output_activation() const;
    [[nodiscard]] std::string seed() const;
    [[nodiscard]] int bias_stride(const Layer& layer) const { return layer.bias ? plan_.tile_stride() : 0; }

private:
    [[nodiscard]] std::string forward(std::size_t layer, std::size_t first_matrix) const;
    [[nodiscard]] std::string skip(std::size_t layer) const;
    [[nodiscard]] std::string block_gradient(const SubtilePlan& subtile, const Layer& layer, bool biased) const;
    [[nodiscard]] std::uint32_t kept_bits(const LayerRun& run) const;

    std::span<const Layer> layers_;
    const PlanLayout& plan_;
};

/// Declares the `Part` of kernels/embedded/function.cuh. `inputs` lists the pieces of a lane's values that it reads.
std::string warp_part_source(const PlanLayout& plan, std::string_view inputs, int first_output,
                             std::int64_t weight_offset);

}  // namespace kiln::detail
