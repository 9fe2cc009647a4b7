// From the flat fp32 vector to the working copies that the other kernels read.
#pragma once

#include "arguments.cuh"
#include "ptx/launch.cuh"
#include "ptx/memory.cuh"
#include "training/gains.cuh"

namespace kiln::device {

/// The eight elements that a thread writes.
using Eight = Vector<Stored, 8>;

/// A slab is [col / 16][row / 8][col / 8 % 2][row % 8][col % 8]: 8 x 8 blocks, which ldmatrix and wgmma both read.
KILN_DEVICE Eight matrix_elements(const PackJob& job, const float* source, u32 first, float factor) {
    // In fragments, each lane's pairs from four blocks lie side by side.
    const bool in_fragments = job.kind == PackKind::fragments;
    if (in_fragments) first = first / 256 * 256 + first / 8 % 32 * 2;
    const u32 slabs_across = (job.padded_cols + job.slab_cols - 1) / static_cast<u32>(job.slab_cols);
    const u32 slab = first / job.slab_stride;
    const u32 within = first % job.slab_stride;
    const u32 block = within / 128;
    const u32 blocks_down = job.slab_rows / 8;
    const auto top = static_cast<int>(slab / slabs_across * job.slab_rows + block % blocks_down * 8 + within / 8 % 8);
    const auto left = static_cast<int>(slab % slabs_across * job.slab_cols + block / blocks_down * 16 +
                                       within / 64 % 2 * 8 + within % 8);
    Eight elements;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        const int row = top + (in_fragments ? i / 4 * 8 : 0);
        const int col = left + (in_fragments ? i / 2 % 2 * 8 + i % 2 : i);
        const bool exists = row < job.rows && col < job.cols;
        const float value = source[exists ? row * job.row_stride + col * job.col_stride : 0];
        elements.at[i] = to_stored(exists ? value * factor : 0.0F);
    }
    return elements;
}

/// Each band of `slab_rows` is padded to `slab_stride`, and each run of 32 is [row / 2 % 4][row / 8][row % 2].
KILN_DEVICE Eight bias_elements(const PackJob& job, const float* source, u32 first) {
    const auto top = static_cast<int>(first % job.slab_stride / 32 * 32 + first / 8 % 4 * 2);
    const auto band = static_cast<int>(first / job.slab_stride) * job.slab_rows;
    Eight elements;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        const int within = top + i / 2 * 8 + i % 2;
        const bool exists = within < job.slab_rows && band + within < job.rows;
        const float value = source[exists ? band + within : 0];
        elements.at[i] = to_stored(exists ? value : 0.0F);
    }
    return elements;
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

/// No kernel writes the list, so its three trips to memory are made before the launch awaits its turn.
KILN_DEVICE void run_pack(const PackArgs& args) {
    const PackList list = ptx::load_constant(args.list);
    for (u32 number = blockIdx.x; number < static_cast<u32>(list.n_pieces); number += gridDim.x) {
        const PackPiece piece = reinterpret_cast<const PackPiece*>(list.jobs + list.n_jobs)[number];
        const PackJob job = list.jobs[piece.job];
        if (!ptx::await_turn()) return;
        const float* vector = job.vector != nullptr ? job.vector : args.params;
        const float* source = vector + job.first;
        const int index = piece.number * kPackPiece + 8 * static_cast<int>(threadIdx.x);
        int gain = 0;
        if (TCNN_HALF_PRECISION && job.gain.exponent != nullptr) {
            gain = measure_gain(job.gain, vector);
            if (index == 0) *job.gain.exponent = gain;
        }
        if (job.kind == PackKind::table || job.kind == PackKind::floats) {
            pack_flat(job, source, i64{piece.number} * kTablePackPiece + threadIdx.x);
        } else if (index < job.count) {
            static_cast<Eight*>(job.destination)[index / 8] =
                job.kind == PackKind::biases ? bias_elements(job, source, index)
                                             : matrix_elements(job, source, index, power_of_two(-gain));
        }
    }
}

}  // namespace kiln::device
