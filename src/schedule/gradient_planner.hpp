// Where a network's weight gradients are summed.
#pragma once

#include "schedule/planner.hpp"
#include "schedule/shared_tape.hpp"

namespace kiln::detail {

class GradientPlanner : public Planner {
public:
    using Planner::Planner;

protected:
    /// `registers`, and those for the backward pass's slopes or seed.
    [[nodiscard]] int chain_registers(std::span<const MatrixPlan> matrices, int tiles, RowSource source) const;

    /// The fastest way, if it fits: the chain sums them itself, and no activation crosses global memory.
    /// One for each MLP, or none.
    [[nodiscard]] std::vector<Summing> sum_in_chain(const std::vector<MatrixPlan>& matrices, RowSource source) const;
    void add_summing_chain(std::vector<Summing> mlps, std::vector<MatrixPlan> matrices);

    /// Cuts the network into what a block can sum, each with at most `longest` layers. None, if that does not pay.
    [[nodiscard]] std::vector<Summing> cut_into_segments(std::size_t longest) const;

    /// The launch that sums from the plan's tape: those segments, or without any, squares of each layer.
    void add_gradient_stage(std::vector<Summing> segments);

private:
    [[nodiscard]] std::vector<BlockShape> block_shapes(int most_warpgroups, std::optional<int> exactly = {}) const;
    [[nodiscard]] bool fits(std::span<const Summing> together, int other_registers, std::int64_t other_bytes) const;
    [[nodiscard]] std::optional<Summing> segment(std::size_t first, std::span<const Layer> shapes) const;
    [[nodiscard]] std::vector<Summing> pieces(std::size_t layer, int down, int across) const;
    [[nodiscard]] std::vector<Summing> largest_pieces(std::size_t layer) const;
    void add_resident(std::vector<MatrixPlan> matrices);

    /// Gives the layers a tape at that place in the stage's shared memory.
    static SummedLayers place_tape(Stage& stage, Summing summing, int offset);
};

}  // namespace kiln::detail
