// What planning inference and planning training have in common: the sizes of things, and the stages that both use.
#pragma once

#include "plan/plan.hpp"

#include <span>
#include <utility>

namespace kiln::detail {

class Planner {
public:
    struct Task {
        Operation operation;
        const Spec& spec;
        const Architecture& architecture;
        const PlanChoices& choices;
    };

    explicit Planner(const Task& task);

protected:
    static constexpr int kWarp = 32;
    static constexpr int kWarpgroup = 128;
    static constexpr int kStepDepth = 16;
    static constexpr int kColumnsPerSlot = 4;
    static constexpr int kMostRegisters = 255;
    static constexpr int kWidestBand = 128;

    [[nodiscard]] static int padded(int columns);
    [[nodiscard]] static int slots(int columns) { return padded(columns) / kColumnsPerSlot; }
    [[nodiscard]] bool is_last(std::size_t layer) const { return layer + 1 == spec_.layers.size(); }

    /// Whether every layer is narrow enough for its activations to stay in registers.
    [[nodiscard]] bool can_fuse() const;

    /// A matrix of a fused stage, not yet cut into slabs.
    [[nodiscard]] MatrixPlan fused_matrix(std::size_t layer, MatrixRole role) const;

    /// Every matrix of a forward and a backward pass, in the order of use.
    [[nodiscard]] std::vector<std::pair<std::size_t, MatrixRole>> round_trip() const;

    /// What a layer keeps for the backward pass of this many of its outputs.
    [[nodiscard]] int slope_slots(std::size_t layer, int columns) const;

    /// An estimate of what a fused stage needs, with or without the encoding.
    [[nodiscard]] int registers(std::span<const MatrixPlan> matrices, int tiles, bool encodes) const;

    [[nodiscard]] int operand_registers(int columns) const { return columns * plan_.element_bytes / 8; }
    [[nodiscard]] int warpgroups_for(int registers) const;
    [[nodiscard]] int row_stage_bytes(int threads) const { return threads * kStepDepth * plan_.element_bytes; }
    [[nodiscard]] std::int64_t bytes_of(std::span<const MatrixPlan> matrices) const;

    /// Appends a stage's matrices, and then their biases, to the working copy.
    void add_matrices(std::span<const MatrixPlan> matrices);

    /// Makes the matrices resident if they fit beside `other_bytes`, else streams them, and adds the stage.
    void add_fused_stage(Stage stage, std::vector<MatrixPlan> matrices, int other_bytes);

    /// A matrix with a launch of its own.
    [[nodiscard]] MatrixPlan layered_matrix(std::size_t layer, MatrixRole role) const;
    void add_layer_stage(Stage stage, const MatrixPlan& matrix);

    /// A stage in which each lane takes a row, and which writes through a transposing patch of shared memory.
    [[nodiscard]] static Stage row_stage(StageKind kind, std::string kernel);
    void add_encode_stage(Destination destination, int output_slot, Purpose purpose = Purpose::always);

    const Spec& spec_;
    const PlanChoices& choices_;
    bool half_;
    Plan plan_;

private:
    [[nodiscard]] int ring_bytes(int slab_bytes) const;
    [[nodiscard]] int column_multiple(std::size_t layer) const;
};

Plan plan_inference(const Planner::Task& task);
Plan plan_training(const Planner::Task& task);
Plan plan_embedded(const Planner::Task& task);

}  // namespace kiln::detail
