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
    i64 first_param;     ///< In the flat vector.
    i64 first_copy;      ///< In the working copy of the tables.
    int first_gathered;  ///< Among the columns that a launch may look up ahead. -1 if this grid is not among them.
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

    using Entry = Vector<Stored, kFeatures>;

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& row, int column, Sink& sink) {
        if constexpr (kShape.first_gathered >= 0 && kSame<typename Row::Scalar, float> && requires { row.launch; }) {
            if (row.launch->gathered != nullptr) return take_gathered(row, column, sink);
        }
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
            const Entry* entries = entries_of(row.tables, level);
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

    static KILN_DEVICE const Entry* entries_of(const Stored* tables, const GridLevel& level) {
        return reinterpret_cast<const Entry*>(tables + kShape.first_copy) + level.first_entry;
    }

    static KILN_DEVICE Entry* gathered_level(void* gathered, i64 rows, int level) {
        return reinterpret_cast<Entry*>(static_cast<Stored*>(gathered) +
                                        (kShape.first_gathered + level * kFeatures) * rows);
    }

    /// What `encode` gives for one level, by one lane, from entries in shared memory.
    static KILN_DEVICE Entry look_up(const GridLevel& level, const Entry* entries, const float (&position)[kDims]) {
        if constexpr (kShape.interpolation == Interpolation::nearest) {
            return entries[entry_at<true>(level, cell_at(level, position), 0, 0)];
        } else {
            const Values<float> near = face<true>(level, entries, position, 0);
            const Values<float> far = face<true>(level, entries, position, 1);
            Entry result;
#pragma unroll
            for (int f = 0; f < kFeatures; ++f) result.at[f] = to_stored(near.at[f] + far.at[f]);
            return result;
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
    template <bool AnyLevel = false, class T>
    static KILN_DEVICE u32 entry_at(const GridLevel& level, const Cell<T, kDims>& cell, int edge, int end) {
        u32 vertex[kDims];
#pragma unroll
        for (int d = 0; d < kDims; ++d) vertex[d] = cell.origin[d] + (d == 0 ? end : (edge >> (d - 1)) & 1);
        return entry_of<kShape.hash, AnyLevel>(level, vertex);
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
    template <class Row, class Sink>
    static KILN_DEVICE void take_gathered(const Row& row, int column, Sink& sink) {
#pragma unroll(Row::kUnrolled ? kLevels : 1)
        for (int index = 0; index < kLevels; ++index) {
            const Entry entry = ptx::load_constant(
                gathered_level(row.launch->gathered, row.launch->gathered_rows, index) + row.index());
            const bool active = is_active(index, row.max_level);
#pragma unroll
            for (int f = 0; f < kFeatures; ++f)
                sink.put(column + index * kFeatures + f, active ? widen(entry.at[f]) : 0.0F);
        }
    }

    template <class T>
    struct Values {
        T at[kFeatures];
    };

    /// The share of the vertices at one end of the edges.
    template <bool InShared = false, class T>
    static KILN_DEVICE Values<T> face(const GridLevel& level, const Entry* entries, const T (&position)[kDims],
                                      int end) {
        const Cell<T, kDims> cell = cell_at(level, position);
        Values<T> sums = {};
#pragma unroll
        for (int edge = 0; edge < kEdges; ++edge) {
            const Entry* address = entries + entry_at<InShared>(level, cell, edge, end);
            const Entry entry = InShared ? *address : ptx::load_constant(address);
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
