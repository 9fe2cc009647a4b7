// What the host passes to the kernels. The host includes this file too.
#pragma once

#include "gradient_marks.cuh"
#include "layouts.cuh"
#include "step_record.cuh"

namespace kiln::device {

struct MatrixView {
    void* data = nullptr;
    long long row_stride = 0;
    long long col_stride = 0;
    bool is_short = false;  ///< 16 bits an element.
    bool is_bfloat = false;
    /// If columns are adjacent, the power of two (at most 16) that divides every row's address. Else 0.
    int row_alignment = 0;
    const int* order = nullptr;  ///< Only for an instance's rows: where each one lies, unless they are side by side.
};

/// A batch's number of rows, if that lies in device memory, and where a launch's rows start in the batch.
struct RowCount {
    const int* rows = nullptr;
    long long first_row = 0;
};

/// How `covered_rows` follows from `rows`.
struct Covering {
    int granule = 1;
    int tile_stride = 1;
};

/// Every inference kernel takes these, and reads the ones that its place in the plan calls for.
struct InferArgs {
    MatrixView input;
    MatrixView output;
    int rows = 0;          ///< The host cuts a batch into launches of few enough.
    int covered_rows = 0;  ///< Rows up to here are worked on, so that a later launch finds them finite.
    const void* weights = nullptr;
    const void* tables = nullptr;
    const float* row_max_level = nullptr;
    float max_level = 0;
    const float* level_weights = nullptr;
    const int* row_count = nullptr;  ///< These three are for kernels that work out their own rows.
    Covering covering;
    int first_place = 0;         ///< Of an instance's rows, among those that are gathered.
    long long first_row = 0;     ///< Of this chunk, within the batch.
    void* gathered = nullptr;    ///< Grid features that an earlier launch looked up, level by level.
    char* sorted = nullptr;      ///< Scratch for binned rows, or in training for sorted updates.
    bool is_sorted = false;      ///< Whether the launches that fill it run for these rows.
    long long scratch_rows = 0;  ///< How many those two have room for.
    void* tape = nullptr;
    int tile_slots = 0;
    int input_slot = 0;
    int output_slot = 0;
};

/// Shared memory, which the planner must set aside as the kernels divide it.
constexpr int kStreamBuffers = 4;
constexpr int kBulkStreamBuffers = 6;
constexpr int kBulkBarrierBytes = 128;
constexpr int kBoundBytes = 128;  ///< A float for each warp.
constexpr int kGradientSquare = 128;
constexpr int kTapeRingBuffers = 3;
/// Each holds 32 rows of 16 bits, or 16 of 32, from both sides of a square, and their units.
constexpr int kTapeRingBufferBytes = 2 * kGradientSquare * 64 + 256;

/// Past so many outputs, a layer's bands are a loop, and their results wait in local memory.
constexpr int kMostUnrolledOutputs = 256;

/// A sum of a grid's gradient, in fixed point.
using FixedPointWord = unsigned long long;

/// What a block of a launch over grid levels works on.
struct LevelJob {
    int grid = 0;
    int level = 0;
    int feature = 0;           ///< Where a block takes only one.
    int number = 0;            ///< Of the level, among those of all the grids.
    long long first_word = 0;  ///< Of the level, in the partials' tables.
    int part = 0;  ///< Where a level is too large for shared memory: a feature to look up, or a run of entries to sum.
    int parts = 1;
    int slice_bits = 0;  ///< If its updates are sorted: there are `parts` slices of 2^slice_bits entries.
    int first_byte = 0;  ///< Of those updates in scratch, for each row that it has room for.
};

/// Weight gradients that some blocks of a launch sum.
struct SegmentJob {
    int kind = 0;  ///< Like segments share their code.
    int input_slot = 0;
    int gradient_slot = 0;
    int first_layer = 0;
    long long weights = 0;       ///< In the working copy.
    long long weight_shift = 0;  ///< These two are where its code's parameters start in the flat vector.
    long long bias_shift = 0;
};

/// How many partial sums bound the gradient of a grid level.
constexpr int kBoundSlices = 16;

/// Where a deterministic model adds up gradients, in ways that do not depend on the order. It is zero between calls.
struct Partials {
    /// A copy of the network's gradient for each block that adds to it. Null for other models.
    float* network = nullptr;
    long long network_stride = 0;
    int network_copies = 0;
    float* bounds = nullptr;           ///< `kBoundSlices` for each grid level.
    FixedPointWord* tables = nullptr;  ///< In fixed point.
};

/// What training/gains.cuh explains. Only an fp16 model has them.
struct Gains {
    const int* exponents = nullptr;  ///< One a layer, in the working copy.
    int layers = 0;
};

/// Here `output` is fp32 scratch, column by column. It holds predictions, and later the gradient of the features.
/// Its data is null if nothing will read it.
///
/// In a second-order pass, each tile of rows is followed by a tile of their tangents: on the tape, in that scratch and
/// in `covered_rows`, but not in `rows`.
struct TrainArgs : InferArgs {
    MatrixView signal;  ///< The target if `with_loss`, else the output gradient.
    MatrixView pdf;
    const float* row_weights = nullptr;
    MatrixView voices;  ///< A row that is all zeros here is silent, as silent_rows.cuh explains. Null if none may be.
    MatrixView input_gradient;
    MatrixView predictions;  ///< Receives the outputs, or in a second-order pass their tangents, unless it is null.
    MatrixView direction;    ///< These two are for a second-order pass.
    MatrixView first_order;
    float* input_sums = nullptr;     ///< Scratch with the strides of `output`, a column for each input.
    float* tangent_units = nullptr;  ///< Scratch: each row's tangents are multiples of its unit.
    float* gradients = nullptr;      ///< Null if they are skipped.
    ParamRun overwritten;            ///< Levels that nothing has cleared, whose sorted sums are stored and not added.
    GradientMarks marks;
    Partials partials;
    StepRecord* record = nullptr;
    long long batch_rows = 0;
    float weight = 1;  ///< Multiplies the loss and every gradient.
    float huber_delta = 1;
    bool with_loss = false;
    int slope_slot = 0;
    int layer = 0;      ///< Of a launch that has only one.
    int first_job = 0;  ///< These two are for a launch that takes only some of its kernel's levels.
    int n_jobs = 0;
    Gains gains;
};

constexpr int kMostSegments = 64;  ///< With more, a wave of blocks could not be shared out evenly.

/// Job i has the blocks from `first[i]` up to `first[i + 1]`.
struct SegmentBlocks {
    unsigned short first[kMostSegments + 1] = {};
};

struct SegmentArgs : TrainArgs {
    SegmentBlocks blocks;
};

/// What a user's kernel receives for each model.
struct EmbeddedArgs {
    const void* weights = nullptr;
    const void* tables = nullptr;
    const float* level_weights = nullptr;
    unsigned long long layout = 0;  ///< Tells configs apart.
    float max_level = 0;
};

/// From zeros, if `from` has no data.
struct ColumnMove {
    MatrixView from;
    MatrixView to;
    int columns = 0;
    bool adds = false;
};

constexpr int kMostMoves = 8;
constexpr int kCopyThreads = 128;

struct CopyArgs {
    RowCount count;
    int rows = 0;
    int n_moves = 0;
    ColumnMove moves[kMostMoves];
};

struct ClearArgs {
    float* gradients = nullptr;
    long long count = 0;
    ParamRun overwritten = {};  ///< It need not be cleared. It does not overlap the marks.
    GradientMarks marks = {};
    StepRecord* record = nullptr;
    /// Null, or a bit for each output that the model's own gradients come from. It is on the device, as graphs replay.
    unsigned long long* outputs = nullptr;
    unsigned long long added_outputs = 0;  ///< They replace the others if gradients are cleared.
    unsigned* has_rows = nullptr;  ///< Null, or a flag for each instance that the gradients come from, to be cleared.
    int n_instances = 0;
};

/// A grid's initial values.
struct RandomizeArgs {
    float* values = nullptr;
    long long count = 0;
    unsigned long long seed = 0;
    long long first_draw = 0;
    long long stride = 0;  ///< Between the values of four consecutive draws.
    float bound = 0;
    float center = 0;
};

/// A `matrix` is laid out for shared memory, and `fragments` for loads straight into registers.
enum class PackKind { matrix, fragments, biases, table, floats };

constexpr int kPackThreads = 256;

/// The elements that a block writes at a time.
constexpr int kPackPiece = 8 * kPackThreads;
constexpr int kTablePackPiece = 16 * kPackThreads;

constexpr int kPackSharedBytes = kPackThreads / 8;  ///< A float for each warp.

/// How to find a layer's gain.
struct GainJob {
    int* exponent = nullptr;  ///< Receives it. Null for a matrix that is stored as it is.
    long long first = 0;      ///< These two are the layer's weights in the flat vector.
    int count = 0;
    float factor = 0;  ///< From the mean square of the weights to the square of the gain.
    float leeway = 0;  ///< So many octaves either way are left alone.
    float dither = 0;  ///< From 0 to 1, and added before rounding down, so that like layers do not all round alike.
};

/// One copy out of a flat vector.
///
/// A matrix is cut into panels of `panel_rows` by `panel_cols`, which lie `panel_stride` elements apart, row-major.
struct PackJob {
    PackKind kind = PackKind::table;
    const float* vector = nullptr;  ///< Null for the parameters, which the caller may move.
    long long first = 0;            ///< In that vector.
    void* destination = nullptr;
    long long count = 0;           ///< Elements to write, padding included.
    long long instance_bytes = 0;  ///< From one instance's destination to the next one's.
    int rows = 0;
    int cols = 0;
    int row_stride = 0;
    int col_stride = 0;
    int padded_cols = 0;
    int panel_rows = 0;
    int panel_cols = 0;
    int panel_stride = 0;
    GainJob gain = {};
};

struct PackPiece {
    int job = 0;
    int number = 0;
};

/// It lies in device memory and is rewritten as passes are prepared, so graphs captured before that stay right.
/// One access moves it whole.
struct alignas(16) PackList {
    const PackJob* jobs = nullptr;  ///< The pieces follow them.
    int n_jobs = 0;
    int n_pieces = 0;
};

/// Where a step adds up.
struct StepSums {
    float* gradients = nullptr;
    StepRecord* record = nullptr;
};

/// Moves a step's sums, and leaves zeros for the next step, which then needs no launch to clear them.
struct HandOver {
    StepSums from;  ///< Null if there is nothing to move.
    StepSums to;
    int count = 0;
};

constexpr int kHandOverPiece = 4 * kPackThreads;

/// With a place, packing compares before it writes, and puts the value there if any element differs.
struct ChangeNote {
    long long* place = nullptr;
    long long value = 0;
};

struct PackArgs {
    const PackList* list = nullptr;
    const float* params = nullptr;
    HandOver hand_over = {};
    ChangeNote note = {};
    long long instance_params = 0;  ///< Each row of blocks takes one instance, which lies so far after the last.
    int first_instance = 0;
};

}  // namespace kiln::device
