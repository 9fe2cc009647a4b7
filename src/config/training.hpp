// A config's optimizer, validated.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace kiln::detail {

struct Sgd {
    float learning_rate = 1e-3F;
    float l2_reg = 1e-8F;
};

struct Adam {
    float learning_rate = 1e-3F;
    float beta1 = 0.9F;
    float beta2 = 0.999F;
    float epsilon = 1e-8F;
    float l2_reg = 1e-8F;
    float non_matrix_l2_reg = 0;
    float relative_decay = 0;
    float absolute_decay = 0;
    float clipping_magnitude = 0;
    float gradient_clipping_magnitude = 0;
    float non_matrix_learning_rate_factor = 1;
    bool adabound = false;
    bool optimize_matrix_params = true;
    bool optimize_non_matrix_params = true;
    bool skip_zero_grad_non_matrix_params = true;
};

struct Novograd {
    float learning_rate = 1e-3F;
    float beta1 = 0.9F;
    float beta2 = 0.999F;
    float epsilon = 1e-8F;
    float relative_decay = 0;
    float absolute_decay = 0;
};

struct Shampoo {
    float learning_rate = 1e-3F;
    float beta1 = 0.9F;
    float beta2 = 0.99F;
    float beta3 = 0.9F;
    float beta_shampoo = 0.9F;
    float epsilon = 1e-8F;
    float identity = 0.01F;
    float l2_reg = 1e-5F;
    float relative_decay = 0;
    float absolute_decay = 0;
    bool cg_on_momentum = true;
    bool frobenius_normalization = true;
};

struct ExponentialDecay {
    float decay_base = 0.1F;
    std::uint32_t decay_start = 10000;
    std::uint32_t decay_interval = 10000;
    std::uint32_t decay_end = 10000000;
};

struct Ema {
    float decay = 0.99F;
};

struct Average {
    std::uint32_t n_samples = 128;
};

struct Lookahead {
    float alpha = 0.5F;
    std::uint32_t n_steps = 16;
};

struct Batched {
    std::uint32_t batch_size_multiplier = 16;
};

struct CompositeOptimizer {};

struct OptimizerSpec {
    std::variant<Adam, Sgd, Novograd, Shampoo, ExponentialDecay, Ema, Average, Lookahead, Batched, CompositeOptimizer>
        kind;
    std::int64_t first_param = 0;  ///< The slice of the flat vector that it updates. It holds only whole matrices.
    std::int64_t n_params = 0;
    std::vector<OptimizerSpec> nested = {};  ///< One for a wrapper, one or more for a composite.
};

/// What an optimizer remembers, on the host, in a tree shaped like its spec.
///
/// Names are those of tiny-cuda-nn's snapshots without `_binary`, where it has one: `current_step`, `first_moments`.
/// Learning rates are not state: they belong to the spec. Whatever is missing on loading starts afresh.
struct OptimizerState {
    std::map<std::string, double> scalars = {};
    std::map<std::string, std::vector<float>> arrays = {};
    std::map<std::string, std::vector<std::uint32_t>> counts = {};
    std::vector<OptimizerState> nested = {};
    /// Of `Batched`: a bit for each output that the batch under way has trained. Files do not hold it.
    std::uint64_t batch_outputs = ~std::uint64_t{0};
};

}  // namespace kiln::detail
