// Multi-resolution grids. Their cost is the number of cache lines that a warp's loads touch, not the arithmetic.
//
// The two ends of an edge along x nearly always share a line. So two lanes serve their two rows together, one taking
// the vertices at x and the other those at x + 1, and each line is touched once.
#pragma once

#include "encodings/grid_index.cuh"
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
    i64 first_param;  ///< In the flat vector.
    i64 first_copy;   ///< In the working copy of the tables.
};

/// `Table` has `kShape` and `level(index)`.
template <class Table>
struct Grid {
    static constexpr GridShape kShape = Table::kShape;
    static constexpr int kFirstInput = kShape.first_input;
    static constexpr int kDims = kShape.dims;
    static constexpr int kLevels = kShape.levels;
    static constexpr int kFeatures = kShape.features;
    static constexpr int kWidth = kLevels * kFeatures;
    static constexpr int kEdges = 1 << (kDims - 1);

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& row, int column, Sink& sink) {
        using T = typename Row::Scalar;
        T own[kDims];
        T paired[2][kDims];
#pragma unroll
        for (int d = 0; d < kDims; ++d) {
            own[d] = row.input(kFirstInput + d);
            paired[0][d] = from_lane(own[d], lane_index() & ~1);
            paired[1][d] = from_lane(own[d], lane_index() | 1);
        }

#pragma unroll(Row::kUnrolled ? kLevels : 1)
        for (int index = 0; index < kLevels; ++index) {
            const GridLevel level = Table::level(index);
            const Entry* entries = reinterpret_cast<const Entry*>(row.tables + kShape.first_copy) + level.first_entry;
            Values<T> values;
            if constexpr (kShape.interpolation == Interpolation::nearest) {
                const Entry entry = ptx::load_constant(entries + entry_at(level, cell_at(level, own), 0, 0));
#pragma unroll
                for (int f = 0; f < kFeatures; ++f) values.at[f] = T{widen(entry.at[f])};
            } else {
                values = interpolate(level, entries, paired);
            }
            const bool active = is_active(index, row.max_level);
#pragma unroll
            for (int f = 0; f < kFeatures; ++f) sink.put(column + index * kFeatures + f, active ? values.at[f] : T{});
        }
    }

    static KILN_DEVICE bool is_active(int level, float max_level) {
        return static_cast<float>(level) < __fmul_rn(max_level, kLevels) + 0.001F;
    }

    template <class T>
    static KILN_DEVICE Cell<T, kDims> cell_at(const GridLevel& level, const T (&position)[kDims]) {
        return find_cell<kShape.interpolation, kShape.fixed_point>(level, position);
    }

    /// A vertex is named by an edge along x, whose bits give its place on the other axes, and by an end of that edge.
    template <class T>
    static KILN_DEVICE u32 entry_at(const GridLevel& level, const Cell<T, kDims>& cell, int edge, int end) {
        u32 vertex[kDims];
#pragma unroll
        for (int d = 0; d < kDims; ++d) vertex[d] = cell.origin[d] + (d == 0 ? end : (edge >> (d - 1)) & 1);
        return entry_of<kShape.hash>(level, vertex);
    }

    template <class T>
    static KILN_DEVICE T weight_at(const Cell<T, kDims>& cell, int edge, int end) {
        T weight = end != 0 ? cell.weight[0] : 1.0F - cell.weight[0];
#pragma unroll
        for (int d = 1; d < kDims; ++d) {
            weight = weight * (((edge >> (d - 1)) & 1) != 0 ? cell.weight[d] : 1.0F - cell.weight[d]);
        }
        return weight;
    }

private:
    using Entry = Vector<Stored, kFeatures>;

    template <class T>
    struct Values {
        T at[kFeatures];
    };

    /// The share of the vertices at one end of the edges.
    template <class T>
    static KILN_DEVICE Values<T> face(const GridLevel& level, const Entry* entries, const T (&position)[kDims],
                                      int end) {
        const Cell<T, kDims> cell = cell_at(level, position);
        Values<T> sums = {};
#pragma unroll
        for (int edge = 0; edge < kEdges; ++edge) {
            const Entry entry = ptx::load_constant(entries + entry_at(level, cell, edge, end));
            const T weight = weight_at(cell, edge, end);
#pragma unroll
            for (int f = 0; f < kFeatures; ++f) sums.at[f] = sums.at[f] + weight * widen(entry.at[f]);
        }
        return sums;
    }

    template <class T>
    static KILN_DEVICE Values<T> interpolate(const GridLevel& level, const Entry* entries,
                                             const T (&positions)[2][kDims]) {
        const int end = lane_index() % 2;
        const Values<T> even = face(level, entries, positions[0], end);
        const Values<T> odd = face(level, entries, positions[1], end);
        Values<T> sums;
#pragma unroll
        for (int f = 0; f < kFeatures; ++f) {
            const T for_even = even.at[f];
            const T for_odd = odd.at[f];
            sums.at[f] = (end == 0 ? for_even : for_odd) + from_lane(end == 0 ? for_odd : for_even, lane_index() ^ 1);
        }
        return sums;
    }
};

}  // namespace kiln::device
