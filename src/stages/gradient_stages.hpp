// The launches that sum weight gradients, where a chain does not.
#pragma once

#include "stages/stage.hpp"

namespace kiln::detail {

/// Shares its blocks among segments, which work out their inner layers again.
struct SegmentStage : Stage {
    std::vector<SummedLayers> segments;

    SegmentStage() : Stage{Purpose::param_gradients} {}

    [[nodiscard]] GridSize grid_size(const Chunk& chunk) const;
    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
};

/// A block sums a square of one matrix, straight from the tape.
struct SquareStage : Stage {
    int squares = 0;

    explicit SquareStage(std::span<const Layer> layers);

    [[nodiscard]] GridSize grid_size(const Chunk& chunk) const;
    [[nodiscard]] static StageSource source(const PlanLayout& layout);
};

/// Adds up a deterministic model's copies of the networks' gradient.
struct SettleNetworkStage : Stage {
    std::int64_t n_params;

    explicit SettleNetworkStage(std::int64_t count) : Stage{Purpose::param_gradients, kWarpgroup, 1}, n_params(count) {}

    [[nodiscard]] GridSize grid_size(const Chunk& chunk) const {
        return {std::min(divide_up<std::int64_t>(4 * n_params, threads), chunk.most_blocks)};
    }

    [[nodiscard]] StageSource source(const PlanLayout& /*layout*/) const {
        return StageSource{"settle_network"}.call("training/partials.cuh", "run_settle_network<{}>", n_params);
    }
};

}  // namespace kiln::detail
