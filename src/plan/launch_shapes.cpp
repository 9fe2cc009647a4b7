#include "plan/launch_shapes.hpp"

#include "base/integers.hpp"

#include <algorithm>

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
            const std::int64_t segments = std::ssize(stage.summed);
            return {std::max(segments,
                             std::min(most_blocks, segments * divide_up<std::int64_t>(covered_rows, stage.team)))};
        }
        case StageKind::settle_network:
            return {std::min(divide_up<std::int64_t>(4 * n_network_params(spec), stage.threads), most_blocks)};
        default: return {std::min(divide_up<std::int64_t>(covered_rows, stage.team * stage.tiles / 2), most_blocks)};
    }
}

std::int64_t network_copies(const Stage& stage, GridSize size) {
    if (stage.kind == StageKind::tape_gradients) return size.down;
    if (stage.summed.empty()) return 0;
    int most = 0;
    int whole = 0;
    for (const SummedLayers& layers : stage.summed) {
        most = std::max(most, layers.cost);
        whole += layers.cost;
    }
    if (whole == 0) return size.across;  // A chain.
    const std::int64_t spare = size.across - std::ssize(stage.summed);
    return 1 + divide_up<std::int64_t>(spare * most, whole);
}

}  // namespace kiln::detail
