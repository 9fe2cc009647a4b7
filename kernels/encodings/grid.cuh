// Multi-resolution grids. Their cost is the number of cache lines that a warp's loads touch, not the arithmetic.
#pragma once

#include "encodings/grid_index.cuh"
#include "ptx/memory.cuh"

namespace kiln::device {

/// The two vertices of an edge along x nearly always share a cache line. These are the ways to touch it only once.
enum class GridLookup {
    separate,    ///< They never share one, or the table is in shared memory: a load a vertex.
    wide_loads,  ///< A lane loads an aligned pair of entries, and loads again if x + 1 lies outside it.
    lane_pairs,  ///< Two lanes serve their two rows together, one taking x and the other x + 1.
};

struct GridShape {
    int first_input;
    int dims;
    int levels;
    int features;
    Interpolation interpolation;
    GridHash hash;
    bool fixed_point;
    GridLookup lookup;
};

/// `Table` has `kShape` and `level(index)`.
template <class Table>
struct Grid {
    static constexpr GridShape kShape = Table::kShape;
    static constexpr int kDims = kShape.dims;
    static constexpr int kLevels = kShape.levels;
    static constexpr int kFeatures = kShape.features;
    static constexpr int kWidth = kLevels * kFeatures;

    using Entry = Vector<Stored, kFeatures>;

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& row, int column, Sink& sink) {
        using T = typename Row::Scalar;
        T position[kDims];
#pragma unroll
        for (int d = 0; d < kDims; ++d) position[d] = row.input(kShape.first_input + d);

        T paired[2][kDims];
        if constexpr (kShape.lookup == GridLookup::lane_pairs) {
#pragma unroll
            for (int i = 0; i < 2 * kDims; ++i) {
                paired[i % 2][i / 2] = __shfl_sync(kAllLanes, position[i / 2], i % 2, 2);
            }
        }

#pragma unroll(Row::kUnrolled ? kLevels : 1)
        for (int index = 0; index < kLevels; ++index) {
            const GridLevel level = Table::level(index);
            const auto* entries = reinterpret_cast<const Entry*>(row.params + level.offset);
            Vector<T, kFeatures> values;
            if constexpr (kShape.lookup == GridLookup::lane_pairs) {
                values = interpolate_in_pairs(level, entries, paired);
            } else {
                values = interpolate(level, entries, position);
            }
            const bool active = is_active(index, row.max_level);
#pragma unroll
            for (int f = 0; f < kFeatures; ++f) sink.put(column + index * kFeatures + f, active ? values.at[f] : T{});
        }
    }

private:
    static constexpr int kEdges = 1 << (kDims - 1);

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
    static KILN_DEVICE void add_vertex(Vector<T, kFeatures>& sums, const Entry& entry, const Cell<T, kDims>& cell,
                                       int edge, int end) {
        T weight = end != 0 ? cell.weight[0] : 1.0F - cell.weight[0];
#pragma unroll
        for (int d = 1; d < kDims; ++d) {
            weight = weight * (((edge >> (d - 1)) & 1) != 0 ? cell.weight[d] : 1.0F - cell.weight[d]);
        }
#pragma unroll
        for (int f = 0; f < kFeatures; ++f) sums.at[f] = sums.at[f] + weight * widen(entry.at[f]);
    }

    /// The share of the vertices at one end of the edges.
    template <class T>
    static KILN_DEVICE void add_face(Vector<T, kFeatures>& sums, const GridLevel& level, const Entry* entries,
                                     const Cell<T, kDims>& cell, int end) {
#pragma unroll
        for (int edge = 0; edge < kEdges; ++edge) {
            add_vertex(sums, ptx::load_constant(entries + entry_at(level, cell, edge, end)), cell, edge, end);
        }
    }

    template <class T>
    static KILN_DEVICE Vector<T, kFeatures> interpolate(const GridLevel& level, const Entry* entries,
                                                        const T (&position)[kDims]) {
        const Cell<T, kDims> cell = cell_at(level, position);
        Vector<T, kFeatures> sums = {};
        if constexpr (kShape.interpolation == Interpolation::nearest) {
            const Entry entry = ptx::load_constant(entries + entry_at(level, cell, 0, 0));
#pragma unroll
            for (int f = 0; f < kFeatures; ++f) sums.at[f] = T{widen(entry.at[f])};
        } else if constexpr (kShape.lookup == GridLookup::wide_loads) {
#pragma unroll
            for (int edge = 0; edge < kEdges; ++edge) {
                const u32 near = entry_at(level, cell, edge, 0);
                const u32 far = entry_at(level, cell, edge, 1);
                const auto both = ptx::load_constant(reinterpret_cast<const Vector<Entry, 2>*>(entries) + near / 2);
                const bool odd = near % 2 != 0;
                Entry far_entry = pick(odd, both.at[0], both.at[1]);
                if (far != (near ^ 1)) far_entry = ptx::load_constant(entries + far);
                add_vertex(sums, pick(odd, both.at[1], both.at[0]), cell, edge, 0);
                add_vertex(sums, far_entry, cell, edge, 1);
            }
        } else {
            add_face(sums, level, entries, cell, 0);
            add_face(sums, level, entries, cell, 1);
        }
        return sums;
    }

    /// Chooses between whole registers, where the compiler would take fp16 pairs apart.
    static KILN_DEVICE Entry pick(bool first, Entry a, Entry b) {
        u64 bits[2] = {};
        static_assert(sizeof(Entry) <= sizeof(u64));
        memcpy(&bits[0], &a, sizeof(Entry));
        memcpy(&bits[1], &b, sizeof(Entry));
        const u64 chosen = first ? bits[0] : bits[1];
        memcpy(&a, &chosen, sizeof(Entry));
        return a;
    }

    template <class T>
    static KILN_DEVICE Vector<T, kFeatures> interpolate_in_pairs(const GridLevel& level, const Entry* entries,
                                                                 const T (&positions)[2][kDims]) {
        const int end = lane_index() % 2;
        Vector<T, kFeatures> even = {};
        Vector<T, kFeatures> odd = {};
        add_face(even, level, entries, cell_at(level, positions[0]), end);
        add_face(odd, level, entries, cell_at(level, positions[1]), end);
        Vector<T, kFeatures> sums;
#pragma unroll
        for (int f = 0; f < kFeatures; ++f) {
            const T mine = end == 0 ? even.at[f] : odd.at[f];
            const T partners = end == 0 ? odd.at[f] : even.at[f];
            sums.at[f] = mine + __shfl_xor_sync(kAllLanes, partners, 1);
        }
        return sums;
    }
};

}  // namespace kiln::device
