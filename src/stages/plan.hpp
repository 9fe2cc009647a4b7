// The launches that run one pass of one subgraph on an architecture.
#pragma once

#include "stages/gradient_stages.hpp"
#include "stages/level_stages.hpp"
#include "stages/network_stages.hpp"
#include "stages/row_stages.hpp"
#include "stages/sorting_stages.hpp"

#include <variant>

namespace kiln::detail {

using AnyStage =
    std::variant<BinChunksStage, BinRowsStage, GatherStage, EncodeStage, FusedStage, LocalInstancesStage, ChainStage,
                 LayerStage, SeedStage, SegmentStage, SquareStage, SettleNetworkStage, FactorStage, BoundStage,
                 SortUpdatesStage, SumUpdatesStage, LeftoverStage, ScatterStage, SettleLevelsStage, InputGradientStage>;

inline const Stage& shape_of(const AnyStage& stage) {
    return std::visit([](const Stage& common) -> const Stage& { return common; }, stage);
}

inline GridSize grid_size(const AnyStage& stage, const Chunk& chunk) {
    return std::visit([&](const auto& kind) { return kind.grid_size(chunk); }, stage);
}

struct Plan : PlanLayout {
    std::vector<AnyStage> stages;

    /// The first of that kind, or null.
    template <class Kind>
    [[nodiscard]] const Kind* find() const {
        for (const AnyStage& stage : stages) {
            if (const auto* found = std::get_if<Kind>(&stage)) return found;
        }
        return nullptr;
    }
};

}  // namespace kiln::detail
