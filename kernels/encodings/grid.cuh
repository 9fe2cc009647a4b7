// Multi-resolution grids. Their cost is the number of cache lines that a warp's loads touch, not the arithmetic.
//
// The two ends of an edge along x nearly always share a line. So two lanes serve their two rows together, one taking
// the vertices at x and the other those at x + 1, and each line is touched once. That takes more
// instructions, and gains nothing where a warp touches few lines anyway. Either way gives the same bits.
#pragma once

#include "encodings/grid_index.cuh"
#include "encodings/ranges.cuh"
#include "ptx/memory.cuh"

namespace kiln::device {

struct GridShape {
    int first_input;
    int dims;
    int levels;
    int features;
    Interpolation interpolation;
    GridHash hash;
    bool fixed_point;
    bool stochastic;
    i64 first_param;       ///< In the flat vector.
    i64 first_copy;        ///< In the working copy of the tables.
    int first_gathered;    ///< Among the columns that a launch looks up ahead. -1 if this grid is not among them.
    int lone_levels;       ///< In so many, from the first, a lane serves just its own row.
    bool is_lone_if_near;  ///< It does in all, if the rows of its warp lie close together.
    bool leaves_marks;     ///< Its gradient may have marks.
};

/// `Table` has `kShape`, `Element`, `Ranges` and `level(index)`.
template <class Table>
struct Grid {
    static constexpr GridShape kShape = Table::kShape;
    static constexpr int kFirstInput = kShape.first_input;
    static constexpr int kDims = kShape.dims;
    static constexpr int kLevels = kShape.levels;
    static constexpr int kFeatures = kShape.features;
    static constexpr int kWidth = kLevels * kFeatures;
    static constexpr bool kIsNearest = kShape.interpolation == Interpolation::nearest;
    static constexpr int kEdges = kIsNearest ? 1 : 1 << (kDims - 1);

    using Element = typename Table::Element;
    using Entry = Vector<Element, kFeatures>;

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& row, int column, Sink& sink) {
        if constexpr (kShape.first_gathered >= 0 && kSame<typename Row::Scalar, float>) {
            take_gathered(row, column, sink);
        } else {
            typename Row::Scalar own[kDims];
#pragma unroll
            for (int d = 0; d < kDims; ++d) own[d] = row.input(kFirstInput + d);
            if constexpr (kShape.is_lone_if_near && Row::kUnrolled) {
                if (are_near(own)) return look_up_all<kLevels>(row, own, column, sink);
            }
            look_up_all<Row::kUnrolled ? kShape.lone_levels : 0>(row, own, column, sink);
        }
    }

    static KILN_DEVICE const Entry* entries_of(const Element* tables, const GridLevel& level) {
        return reinterpret_cast<const Entry*>(tables + kShape.first_copy) + level.first_entry;
    }

    static KILN_DEVICE Entry* gathered_level(void* gathered, i64 rows, int level) {
        return reinterpret_cast<Entry*>(static_cast<Element*>(gathered) +
                                        (kShape.first_gathered + level * kFeatures) * rows);
    }

    /// What `encode` gives for one level. In shared memory a lane serves its own row.
    template <bool InShared>
    static KILN_DEVICE Entry look_up(const GridLevel& level, const Entry* entries, const float (&position)[kDims]) {
        Values<float> values;
        if constexpr (InShared) {
            values = weighted_sum < true, true, kIsNearest ? 1 : 2 > (level, entries, position, 0);
        } else {
            values = from_global<true>(level, entries, PairedPositions<float>(position));
        }
        Entry result;
#pragma unroll
        for (int f = 0; f < kFeatures; ++f) result.at[f] = to_stored<Element>(values.at[f]);
        return result;
    }

    static KILN_DEVICE bool is_active(int level, float max_level) {
        return static_cast<float>(level) < __fmul_rn(max_level, kLevels) + 0.001F;
    }

    template <class T>
    static KILN_DEVICE Cell<T, kDims> cell_at(const GridLevel& level, const T (&position)[kDims]) {
        T in_unit[kDims];
#pragma unroll
        for (int d = 0; d < kDims; ++d)
            in_unit[d] = kShape.fixed_point ? position[d] : Table::Ranges::to_unit(position[d], kFirstInput + d);
        return find_cell<kShape.interpolation, kShape.fixed_point>(level, in_unit);
    }

    /// A vertex is named by an edge along x, whose bits give its place on the other axes, and by an end of that edge.
    template <class T>
    static KILN_DEVICE T weight_at(const Cell<T, kDims>& cell, int edge, int end) {
        T weight = end != 0 ? cell.weight[0] : 1.0F - cell.weight[0];
#pragma unroll
        for (int d = 1; d < kDims; ++d) {
            weight = weight * (((edge >> (d - 1)) & 1) != 0 ? cell.weight[d] : 1.0F - cell.weight[d]);
        }
        return weight;
    }

    /// Of a vertex that takes everything: 1, or NaN if the position is not finite.
    template <class T>
    static KILN_DEVICE T sole_weight(const Cell<T, kDims>& cell) {
        T weight{1};
#pragma unroll
        for (const T& fraction : cell.weight) weight = weight + fraction * (value_of(fraction) * 0);
        return weight;
    }

private:
    /// Whether most lanes are within a cell of their neighbour, on the finest level.
    template <class T>
    static KILN_DEVICE bool are_near(const T (&position)[kDims]) {
        float distance = 0;
#pragma unroll
        for (int d = 0; d < 2 && d < kDims; ++d) {
            const float unit = value_of(Table::Ranges::to_unit(position[d], kFirstInput + d));
            distance += fabsf(unit - from_lane(unit, lane_index() ^ 1));
        }
        return __popc(__ballot_sync(kAllLanes, distance * Table::level(kLevels - 1).scale < 1)) > kWarpSize / 2;
    }

    template <int LoneLevels, class Row, class T, class Sink>
    static KILN_DEVICE void look_up_all(const Row& row, const T (&own)[kDims], int column, Sink& sink) {
        const PairedPositions<T> positions(own);

#pragma unroll(Row::kUnrolled ? kLevels : 1)
        for (int index = 0; index < kLevels; ++index) {
            const GridLevel level = Table::level(index);
            const Entry* entries = entries_of(row.tables, level);
            const Values<T> values = index < LoneLevels ? weighted_sum < false, false,
                            kIsNearest ? 1 : 2 > (level, entries, own, 0)
                : from_global<!Row::kUnrolled>(level, entries, positions);
            const bool active = is_active(index, row.max_level);
#pragma unroll
            for (int f = 0; f < kFeatures; ++f) sink.put(column + index * kFeatures + f, active ? values.at[f] : T{});
        }
    }

    template <class Row, class Sink>
    static KILN_DEVICE void take_gathered(const Row& row, int column, Sink& sink) {
#pragma unroll(Row::kUnrolled ? kLevels : 1)
        for (int index = 0; index < kLevels; ++index) {
            const Entry entry =
                ptx::load_constant(gathered_level(row.launch->gathered, row.launch->scratch_rows, index) + row.index());
            const bool active = is_active(index, row.max_level);
            if constexpr (kFeatures % 2 == 0 && requires { sink.put_pair(0, PairOf<Element>{}); }) {
                if (column % 2 == 0) {
                    PairOf<Element> pairs[kFeatures / 2];
                    memcpy(pairs, &entry, sizeof entry);
#pragma unroll
                    for (int i = 0; i < kFeatures / 2; ++i)
                        sink.put_pair(column + index * kFeatures + 2 * i, active ? pairs[i] : PairOf<Element>{});
                    continue;
                }
            }
#pragma unroll
            for (int f = 0; f < kFeatures; ++f)
                sink.put(column + index * kFeatures + f, active ? widen(entry.at[f]) : 0.0F);
        }
    }

    template <class T>
    struct Values {
        T at[kFeatures];
    };

    /// Those of the even and the odd lane of a pair.
    template <class T>
    struct PairedPositions {
        T own[kDims];
        T of[2][kDims];

        KILN_DEVICE explicit PairedPositions(const T (&position)[kDims]) {
#pragma unroll
            for (int d = 0; d < kDims; ++d) {
                own[d] = position[d];
                of[0][d] = from_lane(position[d], lane_index() & ~1);
                of[1][d] = from_lane(position[d], lane_index() | 1);
            }
        }
    };

    /// The share of the vertices at `Ends` ends of the edges, from `first_end` on.
    template <bool InShared, bool AnyLevel, int Ends, class T>
    static KILN_DEVICE Values<T> weighted_sum(const GridLevel& level, const Entry* entries, const T (&position)[kDims],
                                              int first_end) {
        Cell<T, kDims> cell = cell_at(level, position);
        cell.origin[0] += first_end;
        u32 places[Ends * kEdges];
        find_entries<kShape.hash, AnyLevel, Ends>(level, cell.origin, places);
        // Each end is summed by itself, so that one lane gets the same bits as two.
        Values<T> sums[Ends];
#pragma unroll
        for (int i = 0; i < Ends * kEdges; ++i) {
            const Entry entry = InShared ? entries[places[i]] : ptx::load_constant(entries + places[i]);
            const T weight = kIsNearest ? sole_weight(cell) : weight_at(cell, i / Ends, first_end + i % Ends);
#pragma unroll
            for (int f = 0; f < kFeatures; ++f) {
                T& sum = sums[i % Ends].at[f];
                sum = add_product(i < Ends ? T{} : sum, weight, widen(entry.at[f]));
            }
        }
        if constexpr (Ends == 2) {
#pragma unroll
            for (int f = 0; f < kFeatures; ++f) sums[0].at[f] = sums[0].at[f] + sums[1].at[f];
        }
        return sums[0];
    }

    template <bool AnyLevel, class T>
    static KILN_DEVICE Values<T> from_global(const GridLevel& level, const Entry* entries,
                                             const PairedPositions<T>& positions) {
        if constexpr (kIsNearest) {
            return weighted_sum<false, AnyLevel, 1>(level, entries, positions.own, 0);
        } else {
            const int end = lane_index() % 2;
            const Values<T> even = weighted_sum<false, AnyLevel, 1>(level, entries, positions.of[0], end);
            const Values<T> odd = weighted_sum<false, AnyLevel, 1>(level, entries, positions.of[1], end);
            Values<T> sums;
#pragma unroll
            for (int f = 0; f < kFeatures; ++f) {
                const T for_even = even.at[f];
                const T for_odd = odd.at[f];
                sums.at[f] =
                    (end == 0 ? for_even : for_odd) + from_lane(end == 0 ? for_odd : for_even, lane_index() ^ 1);
            }
            return sums;
        }
    }
};

}  // namespace kiln::device
