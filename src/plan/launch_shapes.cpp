#include "plan/launch_shapes.hpp"

#include "base/integers.hpp"

#include <algorithm>
#include <array>
#include <bitset>
#include <span>

namespace kiln::detail {
namespace {

/// For blocks that fill or empty a table in shared memory, which takes as long as `overhead` rows.
std::int64_t quickest_slices(std::int64_t jobs, std::int64_t most_blocks, std::int64_t rows, std::int64_t overhead) {
    const auto time = [&](std::int64_t slices) {
        return divide_up(jobs * slices, most_blocks) * (rows / slices + overhead);
    };
    std::int64_t best = 1;
    for (std::int64_t waves = 1; waves <= 4; ++waves) {
        const std::int64_t slices = std::min(waves * most_blocks / jobs, 2 * rows / overhead);
        if (slices > 1 && time(slices) < time(best)) best = slices;
    }
    return best;
}

GridSize size_over_levels(const Spec& spec, const Stage& stage, std::int64_t most_blocks, std::int64_t rows) {
    const auto jobs = static_cast<std::int64_t>(stage.jobs(rows));
    if (jobs == 0) return {0, 0};
    switch (stage.kind) {
        case StageKind::local_gather:
        case StageKind::local_scatter:
            return {quickest_slices(jobs, most_blocks, rows, std::int64_t{8} * stage.threads), jobs};
        // A level fills the GPU, so that few tables are in the cache at once.
        case StageKind::gather: return {std::min(divide_up<std::int64_t>(rows, 2 * stage.threads), most_blocks), jobs};
        case StageKind::scatter:
            return {std::min(divide_up<std::int64_t>(rows, stage.threads), most_blocks / 2 + 1), jobs};
        case StageKind::bound_levels: return {device::kBoundSlices, jobs};
        default:
            return {std::max<std::int64_t>(1, std::min(2 * most_blocks / jobs, spec.n_params / jobs / 2048)), jobs};
    }
}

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
        size.segments.first[i + 1] = static_cast<unsigned short>(size.across);
    }
    return size;
}

}  // namespace

GridSize grid_size(const Spec& spec, const Stage& stage, std::int64_t most_blocks, std::int64_t rows,
                   std::int64_t covered_rows) {
    if (!stage.levels.empty()) return size_over_levels(spec, stage, most_blocks, rows);
    switch (stage.kind) {
        case StageKind::tape_gradients: {
            // Each block ends by adding its whole square to the gradient, which a short run of rows would not repay.
            constexpr std::int64_t kLeastRows = 256;
            return {stage.parts,
                    std::max<std::int64_t>(1, std::min(most_blocks / stage.parts, covered_rows / kLeastRows))};
        }
        // One wave, as each block ends by adding all its sums to the gradient.
        case StageKind::segments: {
            const std::int64_t rounds = std::ssize(stage.summed) * divide_up<std::int64_t>(covered_rows, stage.team);
            return size_over_segments(stage.summed, std::min(most_blocks, rounds));
        }
        case StageKind::settle_network:
            return {std::min(divide_up<std::int64_t>(4 * n_network_params(spec), stage.threads), most_blocks)};
        default: return {std::min(divide_up<std::int64_t>(covered_rows, stage.team * stage.tiles / 2), most_blocks)};
    }
}

std::int64_t network_copies(const Stage& stage, const GridSize& size) {
    if (stage.kind == StageKind::tape_gradients) return size.down;
    if (stage.kind != StageKind::segments) return stage.summed.empty() ? 0 : size.across;
    int most = 0;
    for (std::size_t i = 0; i < stage.summed.size(); ++i)
        most = std::max(most, size.segments.first[i + 1] - size.segments.first[i]);
    return most;
}

std::int64_t most_network_copies(const Spec& spec, const Stage& stage, std::int64_t most_blocks) {
    constexpr std::int64_t kAmpleRows = std::int64_t{1} << 30;
    // With fewer blocks, one segment may get more of those that are left over.
    std::int64_t most = 0;
    for (std::int64_t blocks = stage.kind == StageKind::segments ? 1 : most_blocks; blocks <= most_blocks; ++blocks)
        most = std::max(most, network_copies(stage, grid_size(spec, stage, blocks, kAmpleRows, kAmpleRows)));
    return most;
}

}  // namespace kiln::detail
