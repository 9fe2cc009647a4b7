// From the flat fp32 vector to the working copy that the other kernels read.
#pragma once

#include "arguments.cuh"
#include "scalar.cuh"

namespace kiln::device {

/// A slab is [col / 16][row / 8][col / 8 % 2][row % 8][col % 8]: 8 x 8 blocks, which ldmatrix and wgmma both read.
KILN_DEVICE float matrix_element(const PackArgs& args, i64 index) {
    const int slabs_across = (args.padded_cols + args.slab_cols - 1) / args.slab_cols;
    const auto slab = static_cast<int>(index / args.slab_stride);
    const auto within = static_cast<int>(index % args.slab_stride);
    const int block = within / 128;
    const int blocks_down = args.slab_rows / 8;
    const int row = slab / slabs_across * args.slab_rows + block % blocks_down * 8 + within / 8 % 8;
    const int col = slab % slabs_across * args.slab_cols + block / blocks_down * 16 + within / 64 % 2 * 8 + within % 8;
    return row < args.rows && col < args.cols ? args.source[i64{row} * args.cols + col] : 0.0F;
}

KILN_DEVICE void run_pack(const PackArgs& args) {
    const i64 stride = i64{gridDim.x} * blockDim.x;
    for (i64 i = i64{blockIdx.x} * blockDim.x + threadIdx.x; i < args.count; i += stride) {
        static_cast<Stored*>(args.destination)[i] =
            to_stored(args.rows == 0 ? args.source[i] : matrix_element(args, i));
    }
}

}  // namespace kiln::device
