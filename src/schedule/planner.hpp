// What planning inference and planning training have in common: the sizes of things, and the stages that both use.
#pragma once

#include "schedule/choices.hpp"
#include "stages/plan.hpp"

#include <functional>
#include <span>
#include <utility>

namespace kiln::detail {

class Planner {
public:
    struct Task {
        Operation operation;
        const Subgraph& subgraph;
        const Architecture& architecture;
        const PlanChoices& choices;
    };

    explicit Planner(const Task& task);

protected:
    static constexpr int kMostRegisters = 255;
    static constexpr int kWidestBand = 128;

    [[nodiscard]] bool is_last(std::size_t layer) const { return subgraph_.layers[layer].is_last(); }

    /// Whether every layer is narrow enough for its activations to stay in registers, and the code short enough.
    [[nodiscard]] bool can_fuse() const;

    /// A matrix of a fused stage, not yet cut into panels.
    [[nodiscard]] MatrixPlan fused_matrix(std::size_t layer, MatrixRole role, int widest_band = kWidestBand) const;

    /// Every matrix of a forward and a backward pass, in the order of use.
    [[nodiscard]] std::vector<std::pair<std::size_t, MatrixRole>> round_trip() const;

    /// What a layer keeps for the backward pass of this many of its outputs.
    [[nodiscard]] int slope_slots(std::size_t layer, int columns) const;

    /// The quickest way for the features to reach a fused stage, if there are registers for it.
    [[nodiscard]] RowSource nearest_source() const;

    /// An estimate of what a fused stage needs.
    [[nodiscard]] int registers(std::span<const MatrixPlan> matrices, int tiles, RowSource source) const;

    [[nodiscard]] int operand_registers(int columns) const { return columns * plan_.element_bytes / 8; }
    [[nodiscard]] int row_stage_bytes(int threads, RowSource source) const {
        return source == RowSource::encoded ? threads * kStepDepth * plan_.element_bytes : 0;
    }
    [[nodiscard]] std::int64_t bytes_of(std::span<const MatrixPlan> matrices) const;

    /// Sets a fused stage's tiles and threads, given its registers for a number of tiles.
    void choose_block(NetworkStage& stage, std::span<const MatrixPlan> matrices,
                      const std::function<int(int)>& registers_for) const;

    /// Appends a stage's matrices, and then their biases, to the working copy.
    void add_matrices(std::span<const MatrixPlan> matrices);

    /// Makes the matrices resident if they fit beside `other_bytes`, else streams them.
    void place_weights(NetworkStage& stage, std::vector<MatrixPlan> matrices, int other_bytes);

    struct LayerPlaces {
        Destination destination;
        int input_slot = 0;
        int output_slot = 0;
        int slope_slot = 0;
        Purpose purpose = Purpose::always;
    };

    /// A matrix with a launch of its own.
    [[nodiscard]] MatrixPlan layered_matrix(std::size_t layer, MatrixRole role) const;
    void add_layer_stage(const LayerPlaces& places, const MatrixPlan& matrix);

    void add_encode_stage(std::optional<int> tape_slot, Purpose purpose = Purpose::always) {
        plan_.stages.emplace_back(EncodeStage(plan_, tape_slot, purpose));
    }

    const Subgraph& subgraph_;
    const PlanChoices& choices_;
    bool half_;
    Plan plan_;

private:
    [[nodiscard]] bool infers_by_warpgroup() const {
        return plan_.instruction == Instruction::wgmma && !plan_.is_training();
    }
    /// On a multiprocessor, if that is not simply as many as the registers allow.
    [[nodiscard]] std::optional<int> wanted_warpgroups() const;
    /// Leaves the stage alone if they do not fit.
    void ask_for_warpgroups(NetworkStage& stage, int warpgroups, int needed_registers) const;
    [[nodiscard]] int waiting_registers() const;
    [[nodiscard]] int ring_bytes(int panel_bytes) const;
    [[nodiscard]] int column_multiple(std::size_t layer) const;
};

/// These give nothing for a subgraph with a wiring that one launch cannot run.
std::optional<Plan> plan_inference(const Planner::Task& task);
std::optional<Plan> plan_training(const Planner::Task& task);

Plan plan_embedded(const Planner::Task& task);

/// Inference of every instance in one launch. Nothing unless the network is small.
std::optional<Plan> plan_local_instances(const Planner::Task& task, int n_instances);

}  // namespace kiln::detail
