#include "stages/gradient_stages.hpp"

#include "stages/network_source.hpp"

#include <algorithm>
#include <array>
#include <bitset>
#include <map>

namespace kiln::detail {
namespace {

/// Deals out at most `blocks`, in proportion to the costs. Segments of one cost get equally many: more for only some
/// would not end the launch sooner, and the pieces of a layer, which read the same rows, stay in step in the cache.
GridSize size_over_segments(std::span<const SummedLayers> segments, std::int64_t blocks) {
    const std::size_t count = segments.size();
    std::int64_t whole = 0;
    for (std::size_t i = 0; i < count; ++i) whole += segments[i].cost;
    const std::int64_t spare = std::max<std::int64_t>(0, blocks - std::ssize(segments));
    std::array<std::int64_t, device::kMostSegments> shares = {};
    for (std::size_t i = 0; i < count; ++i) {
        shares[i] = 1 + spare * segments[i].cost / whole;
        blocks -= shares[i];
    }

    const auto time = [&](std::size_t i) { return segments[i].cost / static_cast<double>(shares[i]); };
    std::bitset<device::kMostSegments> is_settled;
    double longest = 0;
    while (blocks > 0 && is_settled.count() < count) {
        std::size_t slowest = count;
        for (std::size_t i = 0; i < count; ++i) {
            if (!is_settled[i] && (slowest == count || time(i) > time(slowest))) slowest = i;
        }
        // Costs are estimates, so what is left goes on to quicker segments, but not to those twice as quick.
        if (2 * time(slowest) < longest) break;
        const int cost = segments[slowest].cost;
        const bool grows = std::ranges::count(segments, cost, &SummedLayers::cost) <= blocks;
        if (!grows) longest = std::max(longest, time(slowest));
        for (std::size_t i = 0; i < count; ++i) {
            if (segments[i].cost != cost) continue;
            is_settled[i] = !grows;
            shares[i] += grows;
            blocks -= grows;
        }
    }

    GridSize size{0};
    for (std::size_t i = 0; i < count; ++i) {
        size.across += shares[i];
        size.network_copies = std::max(size.network_copies, shares[i]);
        size.segments.first[i + 1] = static_cast<unsigned short>(size.across);
    }
    return size;
}

}  // namespace

/// One wave, as each block ends by adding all its sums to the gradient.
GridSize SegmentStage::grid_size(const Chunk& chunk) const {
    const std::int64_t rounds = std::ssize(segments) * divide_up<std::int64_t>(chunk.covered_rows, team);
    return size_over_segments(segments, std::min(chunk.most_blocks, rounds));
}

StageSource SegmentStage::source(const PlanLayout& layout) const {
    const NetworkWriter network(layout);
    StageSource source{.name = "weight_gradients",
                       .includes = {network.mma_header(), network.subtile_header(), "training/segment.cuh"},
                       .declarations = "\nstatic __constant__ const SegmentJob kSegments[] = {\n",
                       .arguments = "SegmentArgs"};
    source.alias("Mma", network.mma());
    source.body += fmt::format("    const SegmentShare share = share_of_block(kSegments, {}.blocks);\n",
                               layout.counts_rows ? "given" : "args");
    std::map<std::string, int> kinds;
    for (const SummedLayers& summed : segments) {
        // Sums are added four at a time where their offset allows.
        device::SegmentJob job{.weight_shift = summed.shapes.front().param_offset / 4 * 4,
                               .bias_shift = summed.shapes.front().bias_offset};
        std::string weights = fmt::format("ResidentWeights<Mma, {}, {}>", threads, summed.weight_bytes);
        if (summed.weight_bytes != 0) {
            job.weights = layout.matrices[summed.matrix].offset;
            weights = network.with_biases(weights, summed.matrix, summed.matrix + 1);
        }
        const std::string function =
            fmt::format("run_segment<{},\n        Mma, {}, {}, {}>", network.summing_shape(summed, threads), weights,
                        layout.order_type(), network.chain(summed, &job));
        const auto [kind, is_new] = kinds.try_emplace(function, static_cast<int>(kinds.size()));
        if (is_new)
            source.body +=
                fmt::format("    if (share.job.kind == {}) return {}(args, share);\n", kind->second, function);
        source.declarations +=
            fmt::format("    {{{}, {}, {}, {}, {}, {}, {}}},\n", kind->second, summed.input_slot, summed.gradient_slot,
                        summed.first_layer, job.weights, job.weight_shift, job.bias_shift);
    }
    source.declarations += "};\n";
    return source;
}

SquareStage::SquareStage(std::span<const Layer> layers)
    : Stage{.purpose = Purpose::param_gradients,
            .threads = 2 * kWarpgroup,
            .team = 2 * kStepDepth,
            .shared_bytes = device::kTapeRingBuffers * device::kTapeRingBufferBytes,
            .blocks = 2} {
    for (const Layer& layer : layers)
        squares += divide_up(layer.outputs, device::kGradientSquare) * divide_up(layer.inputs, device::kGradientSquare);
}

GridSize SquareStage::grid_size(const Chunk& chunk) const {
    // Each block ends by adding its whole square to the gradient, which a short run of rows would not repay.
    constexpr std::int64_t kLeastRows = 256;
    const auto runs = std::max<std::int64_t>(1, std::min(chunk.most_blocks / squares, chunk.covered_rows / kLeastRows));
    return {.across = squares, .down = runs, .network_copies = runs};
}

StageSource SquareStage::source(const PlanLayout& layout) {
    const std::span<const Layer> layers = layout.subgraph.layers;
    std::string matrices;
    for (std::size_t i = 0; i < layers.size(); ++i)
        matrices += fmt::format("    {},\n", taped_matrix(i, layers[i], layout.taped[i], layers[i].inputs));
    StageSource source{"weight_gradients",
                       {"training/tape_gradients.cuh"},
                       fmt::format("\nstatic __constant__ const TapedMatrix kMatrices[] = {{\n{}}};\n", matrices),
                       fmt::format("    run_tape_gradients<{}>(args, kMatrices);\n",
                                   NetworkWriter(layout).bias_stride(layers.front()))};
    source.row_axis = 'y';
    return source;
}

}  // namespace kiln::detail
