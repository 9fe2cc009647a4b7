// Adam on vectors that a framework lends. The host includes this file too.
#pragma once

namespace kiln::device {

/// Parameters of the first instance that are treated alike.
struct LentRun {
    long long first = 0;
    long long end = 0;
    float rate = 0;
    float weight_decay = 0;
    bool is_sparse = false;
};

constexpr int kLentThreads = 256;
constexpr int kMostLentRuns = 8;

struct LentAdamArgs {
    float* params = nullptr;
    const float* gradients = nullptr;
    float* first_moments = nullptr;
    float* second_moments = nullptr;
    float* steps = nullptr;
    const float* rate_factor = nullptr;
    const float* loss_scale = nullptr;
    const float* skips = nullptr;
    float first_share = 0;  ///< 1 - beta, worked out before it is rounded.
    float second_share = 0;
    float epsilon = 0;
    bool decouples_decay = false;
    bool maximizes = false;
    bool is_aligned = false;  ///< All four vectors are, to 16 bytes.
    int n_instances = 1;
    long long instance_params = 0;
    int n_runs = 0;  ///< A launch with none counts the step, after those that have read the count.
    LentRun runs[kMostLentRuns] = {};
};

}  // namespace kiln::device
