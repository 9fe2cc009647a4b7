// What the host passes to the kernels. The host includes this file too.
#pragma once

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
    const void* params = nullptr;  ///< The working copy.
    const void* scratch_in = nullptr;
    void* scratch_out = nullptr;
    long long first_weight = 0;  ///< Where this launch's matrices start in the working copy.
    float max_level = 0;
};

/// Copies a table, or a matrix, from the flat vector into the working copy.
///
/// A matrix is cut into slabs of `slab_rows` by `slab_cols`, which lie `slab_stride` elements apart, row-major.
struct PackArgs {
    const float* source = nullptr;
    void* destination = nullptr;
    long long count = 0;  ///< Elements to write, padding included.
    int rows = 0;         ///< 0 for a table.
    int cols = 0;
    int padded_cols = 0;
    int slab_rows = 0;
    int slab_cols = 0;
    int slab_stride = 0;
};

}  // namespace kiln::device
