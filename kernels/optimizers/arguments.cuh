// What the optimizers keep on the device, and what the host passes to their kernels. The host includes this file too.
#pragma once

#include "gradient_marks.cuh"

namespace kiln::device::optimizers {

constexpr int kThreads = 256;

/// Parameters that a thread takes at once, in 16-byte accesses.
constexpr int kWide = 4;

/// The hyperparameters of one optimizer. Each kind reads its own.
struct Settings {
    float learning_rate = 0;
    float beta1 = 0;
    float beta2 = 0;
    float epsilon = 0;
    float l2_reg = 0;
    float relative_decay = 0;
    float absolute_decay = 0;

    float non_matrix_l2_reg = 0;
    float clipping_magnitude = 0;
    float gradient_clipping_magnitude = 0;
    float non_matrix_learning_rate_factor = 0;
    bool adabound = false;
    bool optimize_matrix_params = false;
    bool optimize_non_matrix_params = false;
    bool skip_zero_grad_non_matrix_params = false;

    float beta3 = 0;
    float beta_shampoo = 0;
    float identity = 0;
    bool cg_on_momentum = false;
    bool frobenius_normalization = false;

    float blend = 0;      ///< ExponentialDecay's `decay_base`, EMA's `decay`, Lookahead's `alpha`.
    unsigned period = 1;  ///< `decay_interval`, `n_samples`, `n_steps` or `batch_size_multiplier`.
    unsigned decay_start = 0;
    unsigned decay_end = 0;
};

constexpr int kNone = -1;

/// A bit for each output of the model. A parameter rests in a step that trains none of the outputs that depend on it.
using Outputs = unsigned long long;

constexpr Outputs kEveryOutput = ~Outputs{0};

/// One optimizer of the tree. Parents come before their children. Only the end of a step changes it.
struct Node {
    long long steps = 0;
    float rate_factor = 1;         ///< Of ExponentialDecay.
    int scheduler = kNone;         ///< The nearest ExponentialDecay or Batched above it.
    bool is_decay = false;         ///< Tells those two apart.
    bool has_long_counts = false;  ///< Adam was restored with counts above `steps`.
    bool is_batched = false;
    Outputs batch_outputs = kEveryOutput;  ///< Those that the steps of the batch under way have trained.
    Settings settings = {};
};

struct Control {
    unsigned long long applied = 0;
    unsigned long long skipped = 0;
    unsigned non_finite = 0;  ///< What this step's scan found. 0 between steps.
    unsigned finished_blocks = 0;
};

/// Values addressed by their index in the flat vector.
struct Array {
    void* data = nullptr;
    long long origin = 0;  ///< The index of `data[0]`.
};

/// Consecutive parameters that are treated alike. An item is what one thread takes: `kWide` parameters, or one.
struct Run {
    long long first_item = 0;
    long long end_item = 0;
    long long first_param = 0;
    void* mirror = nullptr;
    long long mirror_origin = 0;
    Outputs outputs = kEveryOutput;  ///< Those that depend on it.
    bool is_wide = false;
    bool is_matrix = false;
};

/// The runs are those of the first instance, and repeat for each.
struct Instances {
    int count = 1;
    long long params = 0;  ///< These two are from one to the next.
    long long mirrored = 0;
    const unsigned* has_rows = nullptr;  ///< One that has none rests, with all its state. Null stands for all.
};

/// The first argument of every pass.
struct StepArgs {
    Control* control = nullptr;
    Node* nodes = nullptr;
    int n_nodes = 0;
    int node = 0;  ///< Whose pass it is.
    const unsigned* non_finite = nullptr;
    const Outputs* outputs = nullptr;  ///< Those that the gradients come from. Null stands for all.
    bool closes_step = false;
    const Run* runs = nullptr;
    long long n_items = 0;
    Instances instances = {};
    Array params = {};
    Array gradients = {};
};

struct SetterArgs {
    Settings* destination = nullptr;
    Settings settings = {};
};

struct ScanArgs {
    unsigned* non_finite = nullptr;
};

/// Where inference weights come from: the array of a wrapper that has taken a step, else the parameters.
struct Source {
    int node = kNone;
    Array weights = {};
};

struct PublishArgs {
    Source source;
    Array inference;
};

struct RestartArgs {
    Array slots;
    long long slot_stride = 0;
    long long n_slots = 0;
};

struct SgdArgs {};

/// Adam keeps the first moments of so many parameters, and then their second ones. Each fills a sector of the cache,
/// and a sparse step finds both in one access to memory.
constexpr int kMomentRun = 8;

/// Where it keeps a parameter's first (0) or second (1) moment.
KILN_LAYOUT long long moment_index(long long param, int moment) {
    return param + (param & -kMomentRun) + static_cast<long long>(moment) * kMomentRun;
}

/// A parameter's step count is split in two arrays of 16 bits, and the upper one is left alone while it is all 0.
struct AdamArgs {
    Array moments;  ///< As `moment_index` has them.
    Array low_counts;
    Array high_counts;
    /// Otherwise the state stays in cache, and reading it all beats waiting for each gradient first.
    bool is_large = false;
    GradientMarks marks = {};  ///< If there are any, the pass has one wide run, and that is theirs.
};

struct Matrix {
    long long first_param = 0;
    long long first_factor = 0;  ///< Where Shampoo's left factor starts. The right one follows it.
    int rows = 0;
    int cols = 0;
    int group = 0;                   ///< Consecutive matrices of one shape share it.
    Outputs outputs = kEveryOutput;  ///< As in `Run`. None, if it is frozen.
};

struct NovogradArgs {
    const Matrix* matrices = nullptr;
    Array first_moments;
    float* second_moments = nullptr;
};

struct NovogradElementsArgs {
    Array first_moments;
    Array second_moments;
};

constexpr int kMatmulTile = 64;
constexpr int kMatmulDepth = 16;
constexpr int kSharedBytes = 2 * kMatmulDepth * (kMatmulTile + 1) * 4;

/// Takes the inverse root of a matrix whose eigenvalues span 1 to `kLeastEigenvalue`. Even, as two buffers alternate.
constexpr int kNewtonIterations = 20;
constexpr float kLeastEigenvalue = 2e-6F;
constexpr int kRootStages = 1 + 3 * kNewtonIterations;
constexpr int kRootBuffers = 5;

struct ShampooArgs {
    const Matrix* matrices = nullptr;
    int n_groups = 0;
    Array first_moments;
    Array second_moments;
    Array shampoo_moments;
    float* factors = nullptr;
    float* preconditioners = nullptr;

    // Scratch.
    Array directions;
    Array statistics;  ///< What the factors are made from.
    Array half_preconditioned;
    float* root_buffers = nullptr;
};

struct ShampooMomentsArgs : ShampooArgs {};
struct ShampooFactorsArgs : ShampooArgs {};
struct ShampooPreconditionArgs : ShampooArgs {};
struct ShampooUpdateArgs : ShampooArgs {};

struct ShampooRootsArgs : ShampooArgs {
    int first_stage = 0;
    int end_stage = 0;
};

struct EmaArgs {
    Source source;
    Array average;
    Array inference;  ///< Null if another pass fills it.
};

struct AverageArgs {
    Array samples;
    long long slot_stride = 0;
    Array average;
};

struct LookaheadArgs {
    Array slow_weights;
};

struct BatchedArgs {
    Array mean;
};

}  // namespace kiln::device::optimizers
