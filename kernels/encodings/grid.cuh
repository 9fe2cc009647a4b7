// Multi-resolution grids. Their cost is the number of cache lines that a warp's loads touch, not the arithmetic.
//
// The two ends of an edge along x nearly always share a line. So two lanes serve their two rows together, one taking
// the vertices at x and the other those at x + 1, and each line is touched once. That takes more
// instructions, and gains nothing where a warp touches few lines anyway. Either way gives the same bits.
#pragma once

#include "encodings/ranges.cuh"
#include "encodings/simplex.cuh"
#include "ptx/memory.cuh"

namespace kiln::device {

struct GridShape {
    int dims;
    u32 axes;    ///< Four bits for each: which of its inputs that is.
    int levels;  ///< These two count groups, as `group_of` does.
    int features;
    int groups;
    Interpolation interpolation;
    GridHash hash;
    bool fixed_point;
    bool stochastic;
    bool is_embedding;     ///< Its position is the number of an entry.
    int first_weight;      ///< Among the level weights. -1 if it has none.
    i64 first_param;       ///< In the flat vector.
    i64 first_copy;        ///< In the working copy of the tables.
    int first_gathered;    ///< Among the columns that a launch looks up ahead. -1 if this grid is not among them.
    int lone_levels;       ///< In so many, from the first, a lane serves just its own row.
    bool is_lone_if_near;  ///< It does in all, if the rows of its warp lie close together.
    bool leaves_marks;     ///< Its gradient may have marks.
};

/// Those of one level.
template <class T, int Count>
struct LevelFeatures {
    T at[Count];
};

/// `Table` has `kShape`, `Element`, `Inputs` and `level(index)`.
template <class Table>
struct Grid {
    static constexpr GridShape kShape = Table::kShape;
    static constexpr int kFirstInput = Table::Inputs::kFirstInput;
    static constexpr int kInputs = Table::Inputs::kInputs;
    static constexpr int kDims = kShape.dims;
    static constexpr int kLevels = kShape.levels;
    static constexpr int kFeatures = kShape.features;
    static constexpr int kWidth = kLevels * kFeatures;
    static constexpr bool kIsNearest = kShape.interpolation == Interpolation::nearest;
    static constexpr bool kIsSimplex = kShape.interpolation == Interpolation::simplex;
    /// Without edges along x, each vertex counts as one that has a single end.
    static constexpr int kEnds = kIsNearest || kIsSimplex ? 1 : 2;
    /// A cube of more dimensions is a loop over its faces of so many.
    static constexpr int kFaceDims = kDims < 4 ? kDims : 4;
    static constexpr int kFaces = kEnds == 1 ? 1 : 1 << (kDims - kFaceDims);
    static constexpr int kEdges = kIsNearest ? 1 : kIsSimplex ? kDims + 1 : 1 << (kFaceDims - 1);  ///< Of a face.

    using Element = typename Table::Element;
    using Entry = Vector<Element, kFeatures>;

    template <class T>
    using Values = LevelFeatures<T, kFeatures>;
    template <class T>
    struct Position {
        T at[kDims];
    };

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& row, int column, Sink& sink) {
        if constexpr (kShape.first_gathered >= 0 && kSame<typename Row::Scalar, float>) {
            take_gathered(row, column, sink);
        } else {
            const auto own = position_in(row);
            if constexpr (kShape.is_lone_if_near && Row::kUnrolled) {
                if (are_near(own)) return look_up_all<kLevels>(row, own, column, sink);
            }
            look_up_all<kLoneLevels<Row>>(row, own, column, sink);
        }
    }

    /// One level of what `encode` gives, for a grid that is not looked up ahead.
    template <class Row>
    static KILN_DEVICE auto encode_level(const Row& row, int index) {
        return level_values<kLoneLevels<Row>>(row, PairedPositions<typename Row::Scalar>(position_in(row)), index);
    }

    /// In the unit range, from the raw inputs.
    template <class T>
    static KILN_DEVICE Position<T> position_of(const T (&raw)[kInputs]) {
        T values[Table::Inputs::kWidth];
        Table::Inputs::convert(raw, values);
        Position<T> position;
#pragma unroll
        for (int d = 0; d < kDims; ++d) position.at[d] = values[kShape.axes >> 4 * d & 15];
        return position;
    }

    static KILN_DEVICE const Entry* entries_of(const Element* tables, const GridLevel& level) {
        return reinterpret_cast<const Entry*>(tables + kShape.first_copy) + level.first_entry;
    }

    template <class Args>
    static KILN_DEVICE Entry* gathered_level(const Args& args, int level) {
        Element* first =
            static_cast<Element*>(args.gathered) + (kShape.first_gathered + level * kFeatures) * args.scratch_rows;
        return reinterpret_cast<Entry*>(first) + (kByInstance ? args.first_place : 0);
    }

    /// What `encode` gives for one level. In shared memory a lane serves its own row.
    template <bool InShared>
    static KILN_DEVICE Entry look_up(const GridLevel& level, const Entry* entries, const float (&raw)[kInputs],
                                     float weight) {
        Values<float> values;
        if constexpr (InShared) {
            values = weighted_sum<true, true, kEnds>(level, entries, position_of(raw), 0);
        } else {
            values = from_global<true>(level, entries, PairedPositions<float>(position_of(raw)));
        }
        Entry result;
#pragma unroll
        for (int f = 0; f < kFeatures; ++f) result.at[f] = to_stored<Element>(values.at[f] * weight);
        return result;
    }

    static KILN_DEVICE bool is_active(int index, float max_level) {
        constexpr int kWholeLevels = kLevels / kShape.groups;
        const int level = index / kShape.groups;
        return kShape.is_embedding || static_cast<float>(level) < __fmul_rn(max_level, kWholeLevels) + 0.001F;
    }
    static KILN_DEVICE float weight_of(int index, const float* level_weights) {
        if (kShape.first_weight < 0 || level_weights == nullptr) return 1;
        return level_weights[kShape.first_weight + index / kShape.groups];
    }

    /// An Embedding's has a weight of NaN unless there is such an entry.
    template <class T>
    static KILN_DEVICE Cell<T, kDims> cell_at(const GridLevel& level, Position<T> position) {
        if constexpr (kShape.is_embedding) {
            const float number = value_of(position.at[0]);
            const bool exists = is_index(number, static_cast<int>(level.size));
            return {{exists ? __float2uint_rz(number) : 0}, {T{exists ? 0.0F : not_a_number()}}};
        } else {
            if constexpr (kIsSimplex) skew(position.at);
            return find_cell<kShape.interpolation, kShape.fixed_point>(level, position.at);
        }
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
    /// A loop over the levels has one kind of code for all.
    template <class Row>
    static constexpr int kLoneLevels = Row::kUnrolled || kShape.lone_levels == kLevels ? kShape.lone_levels : 0;

    /// Those of the even and the odd lane of a pair.
    template <class T>
    struct PairedPositions {
        Position<T> own;
        Position<T> of[2];

        KILN_DEVICE explicit PairedPositions(const Position<T>& position) : own(position), of{} {
#pragma unroll
            for (int d = 0; d < kDims && kEnds == 2; ++d) {
                of[0].at[d] = from_lane(position.at[d], lane_index() & ~1);
                of[1].at[d] = from_lane(position.at[d], lane_index() | 1);
            }
        }
    };

    template <class Row>
    static KILN_DEVICE auto position_in(const Row& row) {
        typename Row::Scalar raw[kInputs];
#pragma unroll
        for (int i = 0; i < kInputs; ++i) raw[i] = row.input(kFirstInput + i);
        return position_of(raw);
    }

    /// Whether most lanes are within a cell of their neighbour, on the finest level.
    template <class T>
    static KILN_DEVICE bool are_near(const Position<T>& position) {
        float distance = 0;
#pragma unroll
        for (int d = 0; d < 2 && d < kDims; ++d) {
            const float unit = value_of(position.at[d]);
            distance += fabsf(unit - from_lane(unit, lane_index() ^ 1));
        }
        return __popc(__ballot_sync(kAllLanes, distance * Table::level(kLevels - 1).scale < 1)) > kWarpSize / 2;
    }

    template <int LoneLevels, class Row, class T>
    static KILN_DEVICE Values<T> level_values(const Row& row, const PairedPositions<T>& positions, int index) {
        const GridLevel level = Table::level(index);
        const Entry* entries = entries_of(row.tables, level);
        Values<T> values = LoneLevels == kLevels || index < LoneLevels
                               ? weighted_sum<false, !Row::kUnrolled, kEnds>(level, entries, positions.own, 0)
                               : from_global<!Row::kUnrolled>(level, entries, positions);
        const bool active = is_active(index, row.max_level);
        // Many levels or wide ones leave no registers for a load at each, so one serves them all.
        constexpr bool kSharesLoad = (kLevels > 8 || kFeatures > 4) && kLevels <= kWarpSize;
        const auto of_lane = static_cast<int>(static_cast<u32>(lane_index()) % kLevels);
        const float weight = Row::kUnrolled && kSharesLoad && kShape.first_weight >= 0
                                 ? from_lane(weight_of(of_lane, row.level_weights), index)
                                 : weight_of(index, row.level_weights);
#pragma unroll
        for (T& value : values.at) value = active ? value * weight : T{};
        return values;
    }

    template <int LoneLevels, class Row, class T, class Sink>
    static KILN_DEVICE void look_up_all(const Row& row, const Position<T>& own, int column, Sink& sink) {
        const PairedPositions<T> positions(own);
#pragma unroll(Row::kUnrolled ? kLevels : 1)
        for (int index = 0; index < kLevels; ++index) {
            const Values<T> values = level_values<LoneLevels>(row, positions, index);
#pragma unroll
            for (int f = 0; f < kFeatures; ++f) sink.put(column + index * kFeatures + f, values.at[f]);
        }
    }

    template <class Row, class Sink>
    static KILN_DEVICE void take_gathered(const Row& row, int column, Sink& sink) {
#pragma unroll(Row::kUnrolled ? kLevels : 1)
        for (int index = 0; index < kLevels; ++index) {
            const Entry entry = ptx::load_constant(gathered_level(*row.launch, index) + row.index());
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

    template <bool InShared, class T>
    static KILN_DEVICE void add_vertex(Values<T>& sums, const Entry* entries, u32 place, T weight) {
        const Entry* address = entries + place * kShape.groups;
        const Entry entry = InShared ? *address : ptx::load_constant(address);
#pragma unroll
        for (int f = 0; f < kFeatures; ++f) sums.at[f] = add_product(sums.at[f], weight, widen(entry.at[f]));
    }

    /// The share of the vertices at `Ends` ends of the edges, from `first_end` on.
    template <bool InShared, bool AnyLevel, int Ends, class T>
    static KILN_DEVICE Values<T> weighted_sum(const GridLevel& level, const Entry* entries, const Position<T>& position,
                                              int first_end) {
        Cell<T, kDims> cell = cell_at(level, position);
        // Each end is summed by itself, so that one lane gets the same bits as two.
        Values<T> sums[Ends] = {};
        if constexpr (kIsSimplex) {
            const Simplex<kShape.hash, T, kDims> simplex(level, cell);
#pragma unroll
            for (int i = 0; i < kEdges; ++i)
                add_vertex<InShared>(sums[0], entries, simplex.entries[i], simplex.weights[i]);
        } else {
            cell.origin[0] += first_end;
#pragma unroll 1
            for (int face = 0; face < kFaces; ++face) {
                Cell<T, kDims> own = cell;
                flip_weights(own, face << kFaceDims);
                u32 places[Ends * kEdges];
                find_entries<kShape.hash, AnyLevel, Ends>(level, cell.origin, places, face << kFaceDims);
#pragma unroll
                for (int i = 0; i < Ends * kEdges; ++i) {
                    const T weight = kIsNearest ? sole_weight(own) : weight_at(own, i / Ends, first_end + i % Ends);
                    add_vertex<InShared>(sums[i % Ends], entries, places[i], weight);
                }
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
        if constexpr (kEnds == 1) {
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
