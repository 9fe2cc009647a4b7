// The launches that take rows through matrices.
#pragma once

#include "stages/stage.hpp"

namespace kiln::detail {

struct NetworkStage : Stage {
    int tiles = 2;           ///< Of a warp's two, how many go through the network at once.
    std::size_t matrix = 0;  ///< The first that it multiplies by.
    int weight_bytes = 0;    ///< All of them, or one panel if they are streamed.
    int panels = 0;          ///< 0 unless they are streamed.
    int input_slot = 0;      ///< If its rows come from the tape.

    [[nodiscard]] GridSize grid_size(const Chunk& chunk) const {
        return {std::min(divide_up<std::int64_t>(chunk.covered_rows, team * tiles / 2), chunk.most_blocks)};
    }

    void set_arguments(const PlanLayout& layout, device::TrainArgs& args) const;

protected:
    /// Names `Mma` and `Weights`. Its matrices end before `end_matrix`.
    [[nodiscard]] StageSource open_source(std::string name, const PlanLayout& layout, std::size_t end_matrix) const;
};

/// Inference through every layer.
struct FusedStage : NetworkStage {
    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
};

/// The same for many small instances, with no launch ahead of it to group their rows.
struct LocalInstancesStage : Stage {
    int n_instances = 0;

    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
};

/// Forward, loss and backward through every layer.
struct ChainStage : NetworkStage {
    std::vector<SummedLayers> summed;  ///< One for each MLP, or none if a later launch sums the weight gradients.

    [[nodiscard]] GridSize grid_size(const Chunk& chunk) const;
    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
};

enum class Destination {
    output,
    columns,
    tape,
    tape_with_slopes,
    tape_through_slopes,
    feature_gradient,
    feature_gradient_sum
};

/// One matrix, from the tape.
struct LayerStage : NetworkStage {
    Destination destination = Destination::output;
    int output_slot = 0;
    int slope_slot = 0;

    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
    void set_arguments(const PlanLayout& layout, device::TrainArgs& args) const;

private:
    [[nodiscard]] std::string destination_type(const PlanLayout& layout) const;
};

}  // namespace kiln::detail
