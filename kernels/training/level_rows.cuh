// One row's share of the gradient of one grid level.
#pragma once

#include "level_jobs.cuh"
#include "training/encoding_parts.cuh"
#include "training/orders.cuh"
#include "training/record.cuh"

namespace kiln::device {

/// Holds `Count` of the level's features. The whole warp must make these together.
template <class Order, class Encoding, class Table, int Count>
class LevelRow {
public:
    using Part = Grid<Table>;
    using T = typename Order::Row::Scalar;
    static constexpr bool kIsNearest = Table::kShape.interpolation == Interpolation::nearest;
    static constexpr bool kIsStochastic = Table::kShape.stochastic && !kIsNearest && kSame<T, float>;

    /// How many edges along x get a share.
    static constexpr int kEdges = kIsNearest || kIsStochastic ? 1 : Part::kEdges;

    struct Vertex {
        u32 entry;
        float shares[Count];
    };

    KILN_DEVICE LevelRow(const TrainArgs& args, int level_index, int first_feature, int index)
        : first_column_(level_index * Part::kFeatures + first_feature) {
        const typename Order::Row row(args, index);
        if constexpr (kSame<T, float>) {
            read_rows<0>(args.input, args.rows, index, Part::kFirstInput, position_);
        } else {
#pragma unroll
            for (int d = 0; d < Part::kDims; ++d) position_[0][d] = row.input(Part::kFirstInput + d);
        }
        visit_parts(Encoding{}, row, 0, typename Order::Gradient{args, index}, *this);
        is_active_ = Part::is_active(level_index, row.max_level);
        if constexpr (kIsStochastic) {
            const auto draw = static_cast<u64>(args.first_row + index + level_index * args.batch_rows);
            chance_ = static_cast<float>(random_at(draw) >> 9) * 0x1p-23F;
        }
    }

    template <class Gradient>
    KILN_DEVICE void visit(Part /*part*/, int column, const Gradient& gradient) {
#pragma unroll
        for (int f = 0; f < Count; ++f) values_[f] = gradient(column + first_column_ + f);
    }

    template <class Other, class Gradient>
    KILN_DEVICE void visit(Other /*part*/, int /*column*/, const Gradient& /*gradient*/) {}

    /// Worked out on use, so that a row that is read ahead does not wait for its loads.
    [[nodiscard]] KILN_DEVICE Cell<T, Part::kDims> cell_in(const GridLevel& level) const {
        return Part::cell_at(level, position_[0]);
    }

    [[nodiscard]] KILN_DEVICE Vertex vertex(const GridLevel& level, int edge, int end) const {
        const auto cell = cell_in(level);
        T weight{end == 0 ? 1.0F : 0.0F};
        if constexpr (kIsStochastic) {
#pragma unroll
            for (int d = 1; d < Part::kDims; ++d) edge |= (chance_ < cell.weight[d] ? 1 : 0) << (d - 1);
            weight = end == (chance_ < cell.weight[0] ? 1 : 0) ? 1.0F : 0.0F;
        } else if constexpr (!kIsNearest) {
            weight = Part::weight_at(cell, edge, end);
        }
        Vertex result{Part::template entry_at<true>(level, cell, edge, end), {}};
#pragma unroll
        for (int f = 0; f < Count; ++f) result.shares[f] = objective_of(weight * (is_active_ ? values_[f] : T{}));
        return result;
    }

    /// At least the sum of the magnitudes of any one feature's shares.
    [[nodiscard]] KILN_DEVICE float bound(const GridLevel& level) const {
        float sum = 0;
#pragma unroll
        for (const T& value : values_) {
            sum += fabsf(objective_of(value));
            if constexpr (!kSame<T, float>) {
#pragma unroll
                for (const T& weight : cell_in(level).weight) sum += 2 * fabsf(value.value * weight.slope[0]);
            }
        }
        return is_active_ ? sum : 0.0F;
    }

    /// 0, or NaN if the shares are NaN because of the position. Fixed point would lose that.
    [[nodiscard]] KILN_DEVICE float poison(const GridLevel& level) const {
        return vertex(level, 0, 0).shares[0] * 0;
    }

private:
    T position_[1][Part::kDims];
    T values_[Count] = {};
    int first_column_;
    float chance_ = 0;
    bool is_active_;
};

/// The sum of the bounds of a block's rows, always in the same order.
template <int Threads, class Row, bool WithPoison, class Run>
KILN_DEVICE float bound_of_run(const TrainArgs& args, const GridLevel& level, const LevelJob& job, const Run& rows) {
    float sum = 0;
#pragma unroll 8
    for (int row = rows.first + static_cast<int>(threadIdx.x); row < rows.last; row += Threads) {
        const Row values(args, job.level, job.feature, row);
        sum += values.bound(level);
        if constexpr (WithPoison) sum += values.poison(level);
    }
    auto* of_warps = reinterpret_cast<float*>(ptx::shared_memory());
    sum = sum_over_warp(sum);
    if (lane_index() == 0) of_warps[threadIdx.x / kWarpSize] = sum;
    __syncthreads();
    return sum_over_warp(lane_index() < Threads / kWarpSize ? of_warps[lane_index()] : 0.0F);
}

}  // namespace kiln::device
