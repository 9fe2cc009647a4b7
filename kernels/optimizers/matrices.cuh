// Work on whole matrices in fp32, shared among the threads of a block.
#pragma once

#include "optimizers/arguments.cuh"
#include "ptx/memory.cuh"

namespace kiln::device::optimizers {

/// The sum of `element(i)` squared, for every thread. In double, where no square overflows, and in a fixed order.
template <class Element>
KILN_DEVICE double sum_of_squares(int count, Element element) {
    auto* sums = reinterpret_cast<double*>(ptx::shared_memory());
    const auto thread = static_cast<int>(threadIdx.x);
    double sum = 0;
    for (int i = thread; i < count; i += kThreads) {
        const double value = element(i);
        sum += value * value;
    }
    sums[thread] = sum;
    __syncthreads();
    for (int half = kThreads / 2; half > 0; half /= 2) {
        if (thread < half) sums[thread] += sums[thread + half];
        __syncthreads();
    }
    sum = sums[0];
    __syncthreads();
    return sum;
}

KILN_DEVICE float norm_of(const float* values, int count) {
    return static_cast<float>(sqrt(sum_of_squares(count, [&](int i) { return values[i]; })));
}

struct Operand {
    const float* data;
    int row_stride;
    int col_stride = 1;

    KILN_DEVICE Operand transposed() const { return {data, col_stride, row_stride}; }
};

/// A tile of an operand in shared memory, summed along its first index. The extra column spreads the banks.
using Panel = float[kMatmulDepth][kMatmulTile + 1];
static_assert(2 * sizeof(Panel) <= kSharedBytes && kThreads * sizeof(double) <= kSharedBytes);

KILN_DEVICE void fill_panel(Panel& panel, Operand operand, int first_row, int rows, int first_col, int cols) {
#pragma unroll
    for (int i = 0; i < kMatmulDepth * kMatmulTile; i += kThreads) {
        const int place = i + static_cast<int>(threadIdx.x);
        const bool along_rows = operand.col_stride == 1;  // Neighbouring threads read neighbouring values.
        const int row = along_rows ? place / kMatmulTile : place % kMatmulDepth;
        const int col = along_rows ? place % kMatmulTile : place / kMatmulDepth;
        panel[row][col] =
            first_row + row < rows && first_col + col < cols
                ? operand.data[(first_row + row) * operand.row_stride + (first_col + col) * operand.col_stride]
                : 0.0F;
    }
}

/// Calls `emit(row * cols + col, value)` for each element of a product. The blocks along x share the tiles.
template <class Emit>
KILN_DEVICE void multiply(Operand left, Operand right, int rows, int depth, int cols, Emit emit) {
    constexpr int kSide = 16;  // The block as a square of threads.
    constexpr int kOwn = kMatmulTile / kSide;
    static_assert(kSide * kSide == kThreads);
    auto* panels = reinterpret_cast<Panel*>(ptx::shared_memory());
    const int own_row = static_cast<int>(threadIdx.x) / kSide;
    const int own_col = static_cast<int>(threadIdx.x) % kSide;
    const int across = (cols + kMatmulTile - 1) / kMatmulTile;

    for (auto tile = static_cast<int>(blockIdx.x); tile / across * kMatmulTile < rows; tile += gridDim.x) {
        const int first_row = tile / across * kMatmulTile;
        const int first_col = tile % across * kMatmulTile;
        float sums[kOwn * kOwn] = {};
        for (int first = 0; first < depth; first += kMatmulDepth) {
            fill_panel(panels[0], left.transposed(), first, depth, first_row, rows);
            fill_panel(panels[1], right, first, depth, first_col, cols);
            __syncthreads();
#pragma unroll 2
            for (int k = 0; k < kMatmulDepth && first + k < depth; ++k) {
#pragma unroll
                for (int i = 0; i < kOwn * kOwn; ++i) {
                    sums[i] += panels[0][k][own_row + i / kOwn * kSide] * panels[1][k][own_col + i % kOwn * kSide];
                }
            }
            __syncthreads();
        }
#pragma unroll
        for (int i = 0; i < kOwn * kOwn; ++i) {
            const int row = first_row + own_row + i / kOwn * kSide;
            const int col = first_col + own_col + i % kOwn * kSide;
            if (row < rows && col < cols) emit(row * cols + col, sums[i]);
        }
    }
}

}  // namespace kiln::device::optimizers
