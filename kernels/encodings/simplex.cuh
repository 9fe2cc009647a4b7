// The cells of a permutohedral lattice. Skewed along the diagonal, it is a grid whose cubes are each cut into
// simplices. One is a walk from the cube's lowest vertex, along the axes in the order of the position's fractions.
#pragma once

#include "encodings/grid_index.cuh"

namespace kiln::device {

template <class T, int Dims>
KILN_DEVICE void skew(T (&position)[Dims]) {
    // (sqrt(Dims + 1) - 1) / Dims
    constexpr float kSkews[] = {
        0, 0, 0.366025404F, 0.333333333F, 0.309016994F, 0.289897949F, 0.274291885F, 0.261203875F, 0.25F};
    T sum = position[0];
#pragma unroll
    for (int d = 1; d < Dims; ++d) sum = sum + position[d];
#pragma unroll
    for (T& x : position) x = fused_sum(x, sum, kSkews[Dims]);
}

/// A level of these is hashed, and its size is a power of two.
template <GridHash Hash, class T, int Dims>
struct Simplex {
    u32 entries[Dims + 1];
    T weights[Dims + 1];

    KILN_DEVICE Simplex(const GridLevel& level, const Cell<T, Dims>& cell) {
        int steps[Dims] = {};  // When the walk takes each axis.
#pragma unroll
        for (int d = 0; d < Dims; ++d) {
#pragma unroll
            for (int later = d + 1; later < Dims; ++later) {
                const bool comes_first = value_of(cell.weight[later]) > value_of(cell.weight[d]);
                steps[d] += comes_first ? 1 : 0;
                steps[later] += comes_first ? 0 : 1;
            }
        }

        T before{1};
#pragma unroll
        for (int step = 0; step <= Dims; ++step) {
            u32 vertex[Dims];
            T fraction{};
#pragma unroll
            for (int d = 0; d < Dims; ++d) {
                vertex[d] = cell.origin[d] + (steps[d] < step ? 1 : 0);
                if (step < Dims) fraction = steps[d] == step ? T(cell.weight[d]) : T(fraction);
            }
            entries[step] = hash_vertex<Hash>(vertex) & (level.size - 1);
            weights[step] = before - fraction;
            before = fraction;
        }
    }
};

}  // namespace kiln::device
