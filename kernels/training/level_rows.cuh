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
    static constexpr bool kIsStochastic = Table::kShape.stochastic && !Part::kIsNearest && kSame<T, float>;

    /// How many edges along x get a share.
    static constexpr int kEdges = kIsStochastic ? 1 : Part::kEdges;
    static constexpr int kFaces = kIsStochastic ? 1 : Part::kFaces;

    /// At `Ends` ends of each edge.
    template <int Ends>
    struct Vertices {
        static constexpr int kCount = Ends * kEdges;

        u32 entries[kCount];
        float shares[kCount][Count];
    };

    LevelRow() = default;

    KILN_DEVICE LevelRow(const TrainArgs& args, int level_index, int first_feature, int index) {
        const typename Order::Row row(args, index);
        if constexpr (kSame<T, float>) {
            read_rows<0>(args.input, args.rows, index, Part::kFirstInput, inputs_);
        } else {
#pragma unroll
            for (int i = 0; i < Part::kInputs; ++i) inputs_[0][i] = row.input(Part::kFirstInput + i);
        }
        max_level_ = row.max_level;
        move_to(args, level_index, index, first_feature);
    }

    /// To another level of the same row.
    KILN_DEVICE void move_to(const TrainArgs& args, int level_index, int index, int first_feature = 0) {
        first_column_ = level_index * Part::kFeatures + first_feature;
        visit_parts(Encoding{}, typename Order::Row(args, index), 0, typename Order::Gradient{args, index}, *this);
        is_active_ = Part::is_active(level_index, max_level_);
        level_weight_ = Part::weight_of(level_index, args.level_weights);
        if constexpr (kIsStochastic) {
            const auto draw = static_cast<u64>(args.first_row + index + level_index * args.batch_rows);
            chance_ = Pcg32(kGridSeed, draw).next_fraction();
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
        auto cell = Part::cell_at(level, position());
        bool is_silent = true;
#pragma unroll
        for (const T& value : values().at) is_silent = is_silent && is_zero(value);
            // Such a row adds nothing, even if its position is NaN.
#pragma unroll
        for (T& weight : cell.weight) weight = is_silent || !is_active_ || Table::kShape.is_embedding ? T{} : weight;
        return cell;
    }

    [[nodiscard]] KILN_DEVICE auto position() const {
        return Part::position_of(inputs_[0]);
    }

    /// The gradient of the features before the level's weight. It too is worked out on use.
    [[nodiscard]] KILN_DEVICE LevelFeatures<T, Count> values() const {
        LevelFeatures<T, Count> weighed;
#pragma unroll
        for (int f = 0; f < Count; ++f) weighed.at[f] = values_[f] * level_weight_;
        return weighed;
    }

    /// Of one face. Each bit of `flips` reverses the order along an axis, so that lanes in one cell need not meet at a
    /// vertex.
    template <int Ends>
    [[nodiscard]] KILN_DEVICE Vertices<Ends> vertices(const GridLevel& level, int face, int first_end,
                                                      int flips = 0) const {
        auto cell = cell_in(level);
        Vertices<Ends> result;
        if constexpr (Part::kIsSimplex) {
            const Simplex<Table::kShape.hash, T, Part::kDims> simplex(level, cell);
#pragma unroll
            for (int i = 0; i < kEdges; ++i) {
                result.entries[i] = simplex.entries[i];
                share_out(level, simplex.weights[i], result.shares[i]);
            }
            return result;
        }
        flips = kIsStochastic || Part::kIsNearest ? 0 : flips ^ face << Part::kFaceDims;
        flip_weights(cell, flips);
        cell.origin[0] += first_end;
        if constexpr (kIsStochastic) {
#pragma unroll
            for (int d = 1; d < Part::kDims; ++d) cell.origin[d] += chance_ < cell.weight[d] ? 1 : 0;
        }
        find_entries<Table::kShape.hash, true, Ends>(level, cell.origin, result.entries, flips);
#pragma unroll
        for (int i = 0; i < result.kCount; ++i)
            share_out(level, weight_at(cell, i / Ends, first_end + i % Ends), result.shares[i]);
        return result;
    }

    /// At least the sum of the magnitudes of any one feature's shares.
    [[nodiscard]] KILN_DEVICE float bound(const GridLevel& level) const {
        float sum = 0;
#pragma unroll
        for (const T& value : values().at) {
            sum += fabsf(objective_of(value));
            if constexpr (!kSame<T, float>) {
#pragma unroll
                for (const T& weight : cell_in(level).weight) sum += 2 * fabsf(value.value * weight.slope[0]);
            }
        }
        return counts_in(level) ? sum : 0.0F;
    }

    /// 0, or NaN if the shares are NaN because of the position. Fixed point would lose that.
    [[nodiscard]] KILN_DEVICE float poison(const GridLevel& level) const {
        float sum = 0;
#pragma unroll
        for (const T& weight : cell_in(level).weight) sum += value_of(weight);
        return sum * 0;
    }

private:
    /// An index out of range adds to no entry.
    [[nodiscard]] KILN_DEVICE bool counts_in(const GridLevel& level) const {
        return is_active_ &&
               (!Table::kShape.is_embedding || is_index(value_of(position().at[0]), static_cast<int>(level.size)));
    }
    KILN_DEVICE void share_out(const GridLevel& level, T weight, float (&shares)[Count]) const {
#pragma unroll
        for (int f = 0; f < Count; ++f) shares[f] = objective_of(weight * (counts_in(level) ? values().at[f] : T{}));
    }

    [[nodiscard]] KILN_DEVICE T weight_at(const Cell<T, Part::kDims>& cell, int edge, int end) const {
        if constexpr (kIsStochastic) {
            return end == (chance_ < cell.weight[0] ? 1 : 0) ? Part::sole_weight(cell) : 0.0F;
        } else if constexpr (Part::kIsNearest) {
            return Part::sole_weight(cell);
        } else {
            return Part::weight_at(cell, edge, end);
        }
    }
    T inputs_[1][Part::kInputs] = {};
    T values_[Count] = {};
    int first_column_ = 0;
    float max_level_ = 0;
    float level_weight_ = 1;
    float chance_ = 0;
    bool is_active_ = false;
};

/// The lanes whose row is in another cell than the row before.
template <int Lanes, int Dims>
KILN_DEVICE u32 leaders_of(const u32 (&origin)[Dims]) {
    bool leads = lane_index() < Lanes;
#pragma unroll
    for (const u32 mine : origin)
        leads |= mine != __shfl_sync(kAllLanes, mine, (lane_index() - Lanes) & (kWarpSize - 1));
    return __ballot_sync(kAllLanes, leads);
}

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
