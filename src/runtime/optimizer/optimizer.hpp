// An optimizer tree on a device, with its counters, schedules and hyperparameters in that device's memory.
#pragma once

#include "arguments.cuh"
#include "config/spec.hpp"
#include "runtime/backend.hpp"

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace kiln::detail {

/// A run of the flat vector that is also kept, in the model's precision, where kernels read it.
struct TableMirror {
    std::int64_t first_param = 0;
    std::int64_t n_params = 0;
    void* copy = nullptr;  ///< On a 128-byte boundary.
};

/// Device memory that outlives the optimizer.
struct OptimizerTargets {
    float* params = nullptr;
    const float* gradients = nullptr;  ///< True values, with no loss scale. A step leaves them as they are.
    float* inference_params =
        nullptr;  ///< The whole flat vector, if `averages_weights`. Each applied step refreshes it.
    const unsigned long long* gradient_outputs = nullptr;  ///< As in `ClearArgs`. Null stands for all.
    device::GradientMarks marks = {};
    std::vector<TableMirror> mirrors = {};  ///< Each applied step refreshes them from `params`.
    const unsigned* has_rows = nullptr;     ///< As in `ClearArgs`. Null stands for all.
};

/// Which outputs and instances the gradients come from. Parameters that none of those depends on rest, and so does
/// their state.
enum class Origin { recorded, unknown };

struct StepCounts {
    std::int64_t applied = 0;
    std::int64_t skipped = 0;
};

class Optimizer {
public:
    virtual ~Optimizer() = default;

    /// Only launches. It scans the gradients, and if any is not finite, it counts a skipped step and changes nothing
    /// else.
    virtual void step(Origin origin, Stream stream) = 0;

    /// The same for the sums of one backward pass, whose record spares the scan. They need not be the targets' own.
    virtual void step_on(const device::StepSums& sums, Stream stream) = 0;

    /// In the device's memory. If a kernel sets it, the next `step` is skipped. Null on the CPU.
    [[nodiscard]] virtual unsigned* skip_flag() const { return nullptr; }

    /// Only launches. Throws unless `spec` is a tree of the same shape, with the same sizes of state.
    virtual void set_hyperparameters(const OptimizerSpec& spec, Stream stream) = 0;

    /// Only launches. Every average goes on as if the weights had always been what they are now.
    virtual void restart_averages(Stream stream) = 0;

    /// These wait for the stream. `restore` throws if a size is wrong, and also refreshes `inference_params`.
    [[nodiscard]] virtual StepCounts counts(Stream stream) const = 0;
    [[nodiscard]] virtual OptimizerState state(Stream stream) const = 0;
    virtual void restore(const OptimizerState& state, StepCounts counts, Stream stream) = 0;
};

/// Whether inference uses other weights than training.
bool averages_weights(const OptimizerSpec& spec);

/// The unit that holds the optimizer's kernels. No hyperparameter shapes it.
std::string optimizer_source(const Spec& spec);
std::vector<std::string> optimizer_entries(const Spec& spec);

/// Runs the reference.
std::unique_ptr<Optimizer> make_cpu_optimizer(const Spec& spec, const OptimizerTargets& targets);

/// `kernels` must hold those entries. It waits for the stream.
std::unique_ptr<Optimizer> make_gpu_optimizer(const Backend& backend, const Kernels& kernels, const Spec& spec,
                                              const OptimizerTargets& targets, Stream stream);

}  // namespace kiln::detail
