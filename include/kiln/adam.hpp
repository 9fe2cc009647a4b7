// Adam for a framework that owns the parameters, the gradients and the optimizer's state. `Trainer` needs none of it.
#pragma once

#include <kiln/model.hpp>

#include <memory>
#include <optional>
#include <span>

namespace kiln {

namespace detail {
struct AdamState;
}

/// How one of `Config::blocks` departs from a step's options.
struct AdamBlock {
    float rate_factor = 1;
    std::optional<float> weight_decay = {};
};

/// The caller's device memory. The first four are laid out like the parameters.
struct AdamVectors {
    float* params = nullptr;
    const float* gradients = nullptr;
    float* first_moments = nullptr;
    float* second_moments = nullptr;
    float* steps = nullptr;  ///< One value, which counts the steps taken.
};

struct AdamOptions {
    Stream stream = nullptr;
    float learning_rate = 1e-3F;
    double beta1 = 0.9;
    double beta2 = 0.999;
    float epsilon = 1e-8F;
    float weight_decay = 0;
    bool decouples_decay = false;  ///< As in AdamW. Otherwise the decay joins the gradient.
    bool maximizes = false;
    // Each of these is one value in device memory, or null.
    const float* rate_factor = nullptr;  ///< Multiplies `learning_rate`.
    const float* loss_scale = nullptr;   ///< Divides the gradients.
    const float* skips = nullptr;        ///< Unless it is 0, nothing changes.
};

/// Takes the steps of PyTorch's Adam, except that a table's parameter whose gradient is 0 keeps its value and its
/// moments. So does any parameter of a model with instances. Frozen nodes are left alone.
class Adam {
public:
    /// `blocks` has one for each of the config's, or is empty. This loads the kernel.
    explicit Adam(const Model& model, std::span<const AdamBlock> blocks = {});

    /// Queues a step. If it changes the model's own parameters, call `Model::sync_params` afterwards.
    void step(const AdamVectors& vectors, const AdamOptions& options = {}) const;

private:
    std::shared_ptr<const detail::AdamState> state_;
};

}  // namespace kiln
