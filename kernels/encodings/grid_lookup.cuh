// Interpolating one level of a grid. Most of the cost is the number of cache lines that a warp's loads touch.
//
// The two ends of an edge along x nearly always share a line. So two lanes serve their two rows together, one taking
// the vertices at x and the other those at x + 1, and each line is touched once. That takes more
// instructions, and gains nothing where a warp touches few lines anyway. Either way gives the same bits.
#pragma once

#include "encodings/level_sums.cuh"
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
    bool half_sums;        ///< It interpolates in 16 bits.
};

/// `Table` has `kShape`, `Element`, `Inputs` and `level(index)`.
template <class Table>
struct GridLookup {
    static constexpr GridShape kShape = Table::kShape;
    static constexpr int kFirstInput = Table::Inputs::kFirstInput;
    static constexpr int kInputs = Table::Inputs::kInputs;
    static constexpr int kDims = kShape.dims;
    static constexpr int kLevels = kShape.levels;
    static constexpr int kFeatures = kShape.features;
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
    using Sums = typename Choice<kShape.half_sums && kSame<T, float>, PackedFeatures<Element, kFeatures>,
                                 LevelFeatures<T, kFeatures>>::Type;
    template <class T>
    struct Position {
        T at[kDims];
    };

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

    /// One level's features, before its weight. In shared memory a lane serves its own row.
    template <bool InShared>
    static KILN_DEVICE Entry look_up(const GridLevel& level, const Entry* entries, const float (&raw)[kInputs]) {
        Sums<float> sums;
        if constexpr (InShared) {
            sums = weighted_sum<true, true, kEnds>(level, entries, position_of(raw), 0);
        } else {
            sums = from_global<true>(level, entries, PairedPositions<float>(position_of(raw)));
        }
        return sums.template stored<Element>();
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

protected:
    /// Those of the even and the odd lane of a pair.
    template <class T>
    struct PairedPositions {
        Position<T> own;
        Position<T> of[2];

        KILN_DEVICE explicit PairedPositions(const Position<T>& position, bool is_paired = true) : own(position), of{} {
#pragma unroll
            for (int d = 0; d < kDims && kEnds == 2 && is_paired; ++d) {
                of[0].at[d] = from_lane(position.at[d], lane_index() & ~1);
                of[1].at[d] = from_lane(position.at[d], lane_index() | 1);
            }
        }
    };

    template <bool InShared>
    static KILN_DEVICE Entry entry_at(const Entry* entries, u32 place) {
        if constexpr (InShared) return entries[place * kShape.groups];
        return ptx::load_constant(ptx::element_at<kShape.groups>(entries, place));
    }

    /// The share of the vertices at `Ends` ends of the edges, from `first_end` on.
    template <bool InShared, bool AnyLevel, int Ends, class T>
    static KILN_DEVICE Sums<T> weighted_sum(const GridLevel& level, const Entry* entries, const Position<T>& position,
                                            int first_end) {
        Cell<T, kDims> cell = cell_at(level, position);
        // Each end is summed by itself, so that one lane gets the same bits as two.
        Sums<T> sums[Ends] = {};
        if constexpr (kIsSimplex) {
            const Simplex<kShape.hash, T, kDims> simplex(level, cell);
#pragma unroll
            for (int i = 0; i < kEdges; ++i)
                sums[0].add(entry_at<InShared>(entries, simplex.entries[i]), simplex.weights, i);
        } else {
            cell.origin[0] += first_end;
#pragma unroll 1
            for (int face = 0; face < kFaces; ++face) {
                Cell<T, kDims> own = cell;
                flip_weights(own, face << kFaceDims);
                u32 places[Ends * kEdges];
                find_entries<kShape.hash, AnyLevel, Ends>(level, cell.origin, places, face << kFaceDims);
                T weights[Ends * kEdges];
#pragma unroll
                for (int i = 0; i < Ends * kEdges; ++i)
                    weights[i] = kIsNearest ? sole_weight(own) : weight_at(own, i / Ends, first_end + i % Ends);
#pragma unroll
                for (int i = 0; i < Ends * kEdges; ++i)
                    sums[i % Ends].add(entry_at<InShared>(entries, places[i]), weights, i);
            }
        }
        if constexpr (Ends == 2) {
#pragma unroll
            for (int i = 0; i < Sums<T>::kTerms; ++i) sums[0].at[i] = Sums<T>::sum_of(sums[0].at[i], sums[1].at[i]);
        }
        return sums[0];
    }

    template <bool AnyLevel, class T>
    static KILN_DEVICE Sums<T> from_global(const GridLevel& level, const Entry* entries,
                                           const PairedPositions<T>& positions) {
        if constexpr (kEnds == 1) {
            return weighted_sum<false, AnyLevel, 1>(level, entries, positions.own, 0);
        } else {
            const int end = lane_index() % 2;
            const Sums<T> even = weighted_sum<false, AnyLevel, 1>(level, entries, positions.of[0], end);
            const Sums<T> odd = weighted_sum<false, AnyLevel, 1>(level, entries, positions.of[1], end);
            Sums<T> sums;
#pragma unroll
            for (int i = 0; i < Sums<T>::kTerms; ++i) {
                const auto for_even = even.at[i];
                const auto for_odd = odd.at[i];
                sums.at[i] = Sums<T>::sum_of(end == 0 ? for_even : for_odd,
                                             from_lane(end == 0 ? for_odd : for_even, lane_index() ^ 1));
            }
            return sums;
        }
    }
};

}  // namespace kiln::device
