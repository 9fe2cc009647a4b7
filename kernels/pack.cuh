// From the flat fp32 vector to the working copies that the other kernels read.
#pragma once

#include "arguments.cuh"
#include "ptx/launch.cuh"
#include "ptx/memory.cuh"
#include "scalar.cuh"

namespace kiln::device {

/// A slab is [col / 16][row / 8][col / 8 % 2][row % 8][col % 8]: 8 x 8 blocks, which ldmatrix and wgmma both read.
KILN_DEVICE float matrix_element(const PackJob& job, const float* source, u32 index) {
    // In fragments, each lane's pairs from four blocks lie side by side.
    if (job.kind == PackKind::fragments)
        index = index / 256 * 256 + index / 2 % 4 * 64 + index / 8 % 32 * 2 + index % 2;
    const u32 slabs_across = (job.padded_cols + job.slab_cols - 1) / static_cast<u32>(job.slab_cols);
    const u32 slab = index / job.slab_stride;
    const u32 within = index % job.slab_stride;
    const u32 block = within / 128;
    const u32 blocks_down = job.slab_rows / 8;
    const auto row = static_cast<int>(slab / slabs_across * job.slab_rows + block % blocks_down * 8 + within / 8 % 8);
    const auto col = static_cast<int>(slab % slabs_across * job.slab_cols + block / blocks_down * 16 +
                                      within / 64 % 2 * 8 + within % 8);
    return row < job.rows && col < job.cols ? source[row * job.row_stride + col * job.col_stride] : 0.0F;
}

/// Each band of `slab_rows` is padded to `slab_stride`, and each run of 32 is [row / 2 % 4][row / 8][row % 2].
KILN_DEVICE float bias_element(const PackJob& job, const float* source, int index) {
    const int within = index % job.slab_stride / 32 * 32 + index / 2 % 4 * 8 + index / 8 % 4 * 2 + index % 2;
    const int row = index / job.slab_stride * job.slab_rows + within;
    return within < job.slab_rows && row < job.rows ? source[row] : 0.0F;
}

KILN_DEVICE void pack_flat(const PackJob& job, const float* source, i64 first) {
    constexpr int kRounds = kTablePackPiece / kPackThreads;
    float values[kRounds];
#pragma unroll
    for (int i = 0; i < kRounds; ++i) {
        values[i] = first + i64{i} * kPackThreads < job.count ? source[first + i64{i} * kPackThreads] : 0.0F;
    }
#pragma unroll
    for (int i = 0; i < kRounds; ++i) {
        const i64 index = first + i64{i} * kPackThreads;
        if (index < job.count && job.kind == PackKind::table)
            static_cast<Stored*>(job.destination)[index] = to_stored(values[i]);
        if (index < job.count && job.kind == PackKind::floats) static_cast<float*>(job.destination)[index] = values[i];
    }
}

KILN_DEVICE void run_pack(const PackArgs& args) {
    const PackList list = ptx::load_constant(args.list);
    for (u32 number = blockIdx.x; number < static_cast<u32>(list.n_pieces); number += gridDim.x) {
        const PackPiece piece = reinterpret_cast<const PackPiece*>(list.jobs + list.n_jobs)[number];
        const PackJob job = list.jobs[piece.job];
        const float* source = (job.vector != nullptr ? job.vector : args.params) + job.first;
        const int index = piece.number * kPackPiece + static_cast<int>(threadIdx.x);
        if (job.kind == PackKind::table || job.kind == PackKind::floats) {
            pack_flat(job, source, i64{piece.number} * kTablePackPiece + threadIdx.x);
        } else if (index < job.count) {
            static_cast<Stored*>(job.destination)[index] = to_stored(
                job.kind == PackKind::biases ? bias_element(job, source, index) : matrix_element(job, source, index));
        }
    }
}

}  // namespace kiln::device
