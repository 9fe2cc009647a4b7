// From the flat fp32 vector to the working copies that the other kernels read.
#pragma once

#include "arguments.cuh"
#include "ptx/memory.cuh"
#include "scalar.cuh"

namespace kiln::device {

/// A slab is [col / 16][row / 8][col / 8 % 2][row % 8][col % 8]: 8 x 8 blocks, which ldmatrix and wgmma both read.
KILN_DEVICE float matrix_element(const PackJob& job, int index) {
    const int slabs_across = (job.padded_cols + job.slab_cols - 1) / job.slab_cols;
    const int slab = index / job.slab_stride;
    const int within = index % job.slab_stride;
    const int block = within / 128;
    const int blocks_down = job.slab_rows / 8;
    const int row = slab / slabs_across * job.slab_rows + block % blocks_down * 8 + within / 8 % 8;
    const int col = slab % slabs_across * job.slab_cols + block / blocks_down * 16 + within / 64 % 2 * 8 + within % 8;
    return row < job.rows && col < job.cols ? job.source[row * job.row_stride + col * job.col_stride] : 0.0F;
}

KILN_DEVICE void run_pack(const PackArgs& args) {
    const PackJob job = args.jobs[blockIdx.y];
    const i64 first = i64{blockIdx.x} * blockDim.x + threadIdx.x;
    const i64 stride = i64{gridDim.x} * blockDim.x;
    auto* stored = static_cast<Stored*>(job.destination);
    if (job.kind == PackKind::matrix) {
        for (i64 i = first; i < job.count; i += stride) stored[i] = to_stored(matrix_element(job, static_cast<int>(i)));
    } else if (job.kind == PackKind::table) {
#pragma unroll 4
        for (i64 i = first; i < job.count; i += stride) stored[i] = to_stored(ptx::load_constant(job.source + i));
    } else {
        for (i64 i = first; i < job.count; i += stride) static_cast<float*>(job.destination)[i] = job.source[i];
    }
}

}  // namespace kiln::device
