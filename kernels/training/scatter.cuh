// The gradient of grid tables. A block takes one level and a run of rows.
//
// Blocks go level by level, so the table being added to stays in cache. Two lanes share a row, one for each end of the
// edges along x, whose entries are neighbours. A small level, on which all rows would contend, is first summed in
// shared memory.
#pragma once

#include "encodings/grid.cuh"
#include "input.cuh"
#include "ptx/atomic.cuh"
#include "training/encoding_parts.cuh"

namespace kiln::device {

template <class Table>
class LevelScatter {
public:
    using Part = Grid<Table>;
    static constexpr GridShape kShape = Table::kShape;
    static constexpr int kFeatures = Part::kFeatures;

    KILN_DEVICE LevelScatter(const TrainArgs& args, int index, float* local)
        : args_(args),
          index_(index),
          level_(Table::level(index)),
          table_(args.gradients + kShape.first_param + level_.first_entry * kFeatures),
          local_(local) {}

    /// As the visitor of one row.
    template <class Gradient>
    KILN_DEVICE void visit(Part /*part*/, int column, const Gradient& gradient) {
        const InputRow<false> row(args_, row_index);
        float values[kFeatures];
        bool any = false;
        float position[Part::kDims];
#pragma unroll
        for (int d = 0; d < Part::kDims; ++d) position[d] = row.input(Part::kFirstInput + d);
#pragma unroll
        for (int f = 0; f < kFeatures; ++f) {
            values[f] = gradient(column + index_ * kFeatures + f);
            any = any || values[f] != 0;
        }
        if (any && Part::is_active(index_, row.max_level)) spread(Part::cell_at(level_, position), values);
    }

    template <class Other, class Gradient>
    KILN_DEVICE void visit(Other /*part*/, int /*column*/, const Gradient& /*gradient*/) {}

    KILN_DEVICE void finish() const {
        if (!tame_) note_non_finite(args_);
        if (local_ == nullptr) return;
        __syncthreads();
        for (u32 entry = threadIdx.x; entry < level_.size; entry += blockDim.x) {
            const auto sums = reinterpret_cast<const Vector<float, kFeatures>*>(local_)[entry];
            bool any = false;
#pragma unroll
            for (const float sum : sums.at) any = any || sum != 0;
            if (any) add_to_table(entry, sums.at);
        }
    }

    i64 row_index = 0;

private:
    KILN_DEVICE void spread(const Cell<float, Part::kDims>& cell, const float (&values)[kFeatures]) {
        const int end = lane_index() % 2;
        if constexpr (kShape.interpolation == Interpolation::nearest) {
            if (end == 0) add(Part::entry_at(level_, cell, 0, 0), 1, values);
        } else if constexpr (kShape.stochastic) {
            const auto draw = static_cast<u64>(args_.first_row + row_index + index_ * args_.batch_rows);
            const float chance = static_cast<float>(random_at(draw) >> 9) * 0x1p-23F;
            int edge = 0;
#pragma unroll
            for (int d = 1; d < Part::kDims; ++d) edge |= (chance < cell.weight[d] ? 1 : 0) << (d - 1);
            if (end == (chance < cell.weight[0] ? 1 : 0)) add(Part::entry_at(level_, cell, edge, end), 1, values);
        } else {
#pragma unroll
            for (int edge = 0; edge < Part::kEdges; ++edge) {
                add(Part::entry_at(level_, cell, edge, end), Part::weight_at(cell, edge, end), values);
            }
        }
    }

    KILN_DEVICE void add(u32 entry, float weight, const float (&values)[kFeatures]) {
        float shares[kFeatures];
#pragma unroll
        for (int f = 0; f < kFeatures; ++f) {
            shares[f] = weight * values[f];
            tame_ = tame_ && is_tame(shares[f]);
            if (local_ != nullptr) atomicAdd(local_ + entry * kFeatures + f, shares[f]);
        }
        if (local_ == nullptr) add_to_table(entry, shares);
    }

    /// The flat vector is never padded, so a table may start at an address too odd for the widest addition.
    KILN_DEVICE void add_to_table(u32 entry, const float (&shares)[kFeatures]) const {
        constexpr i64 kBits = kShape.first_param | kFeatures | 4;
        constexpr int kRun = static_cast<int>(kBits & -kBits);
#pragma unroll
        for (int f = 0; f < kFeatures; f += kRun)
            ptx::add_to_global<kRun>(table_ + i64{entry} * kFeatures + f, shares + f);
    }

    const TrainArgs& args_;
    int index_;
    GridLevel level_;
    float* table_;
    float* local_;
    bool tame_ = true;
};

template <int Threads, int SharedBytes, class Encoding, class Table>
KILN_DEVICE void scatter_level(const TrainArgs& args, int index) {
    constexpr int kRowsAtOnce = Threads / 2;
    const i64 rounds = (args.rows + kRowsAtOnce - 1) / kRowsAtOnce;
    const i64 first = rounds * blockIdx.x / gridDim.x * kRowsAtOnce;
    const i64 last = rounds * (blockIdx.x + 1) / gridDim.x * kRowsAtOnce;

    // Summing locally pays once each entry is hit about twice.
    const i64 entries = Table::level(index).size;
    const i64 floats = entries * Grid<Table>::kFeatures;
    const bool is_small = floats * 4 <= SharedBytes && entries <= (last - first) * Grid<Table>::kEdges;
    auto* local = reinterpret_cast<float*>(ptx::shared_memory());
    if (is_small) {
        for (u32 i = threadIdx.x; i < floats; i += Threads) local[i] = 0;
        __syncthreads();
    }

    LevelScatter<Table> scatter(args, index, is_small ? local : nullptr);
    for (i64 row = first + threadIdx.x / 2; row < last; row += kRowsAtOnce) {
        scatter.row_index = row;
        visit_parts(Encoding{}, InputRow<false>(args, row), 0, FeatureGradient{args, row}, scatter);
    }
    scatter.finish();
}

/// `blockIdx.y` counts through the levels of all the tables.
template <int Threads, int SharedBytes, class Encoding, class Table, class... Later>
KILN_DEVICE void run_scatter(const TrainArgs& args, int level = static_cast<int>(blockIdx.y)) {
    if (level < Grid<Table>::kLevels) {
        scatter_level<Threads, SharedBytes, Encoding, Table>(args, level);
    } else if constexpr (sizeof...(Later) > 0) {
        run_scatter<Threads, SharedBytes, Encoding, Later...>(args, level - Grid<Table>::kLevels);
    }
}

}  // namespace kiln::device
