// What the host passes to the kernels. The host includes this file too.
#pragma once

#include "step_record.cuh"

namespace kiln::device {

struct MatrixView {
    void* data = nullptr;
    long long row_stride = 0;
    long long col_stride = 0;
    bool is_half = false;
    /// If columns are adjacent, the power of two (at most 16) that divides every row's address. Else 0.
    int row_alignment = 0;
};

/// Every inference kernel takes these, and reads the ones that its place in the plan calls for.
struct InferArgs {
    MatrixView input;
    MatrixView output;
    long long rows = 0;
    long long covered_rows = 0;  ///< Rows up to here are worked on, so that a later launch finds them finite.
    const void* weights = nullptr;
    const void* tables = nullptr;
    const float* row_max_level = nullptr;
    float max_level = 0;
    void* tape = nullptr;
    int tile_slots = 0;
    int input_slot = 0;
    int output_slot = 0;
};

/// Here `output` is fp32 scratch, column by column. It holds predictions, and later the gradient of the features.
/// Its data is null if nothing will read it.
struct TrainArgs : InferArgs {
    MatrixView signal;  ///< The target if `with_loss`, else the output gradient.
    MatrixView pdf;
    MatrixView input_gradient;
    float* input_sums = nullptr;  ///< Scratch with the strides of `output`, a column for each input.
    float* gradients = nullptr;   ///< Null if they are skipped.
    StepRecord* record = nullptr;
    long long first_row = 0;  ///< Of this chunk, within the batch.
    long long batch_rows = 0;
    float weight = 1;  ///< Multiplies the loss and every gradient.
    float huber_delta = 1;
    bool with_loss = false;
    int slope_slot = 0;
};

struct ClearArgs {
    float* gradients = nullptr;
    long long count = 0;
    StepRecord* record = nullptr;
};

enum class PackKind { matrix, table, floats };

/// One copy out of a flat vector.
///
/// A matrix is cut into slabs of `slab_rows` by `slab_cols`, which lie `slab_stride` elements apart, row-major.
struct PackJob {
    PackKind kind = PackKind::table;
    const float* source = nullptr;
    void* destination = nullptr;
    long long count = 0;  ///< Elements to write, padding included.
    int rows = 0;
    int cols = 0;
    int row_stride = 0;
    int col_stride = 0;
    int padded_cols = 0;
    int slab_rows = 0;
    int slab_cols = 0;
    int slab_stride = 0;
};

struct PackArgs {
    const PackJob* jobs = nullptr;  ///< One for each `blockIdx.y`.
};

}  // namespace kiln::device
