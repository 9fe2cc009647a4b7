#pragma once

#include <kiln/engine.hpp>

#include "jit/compiler.hpp"
#include "runtime/backend.hpp"
#include "runtime/gpu_executor.hpp"
#include "runtime/scratch_pool.hpp"
#include "runtime/tunings.hpp"

#include <functional>
#include <memory>
#include <mutex>

namespace kiln::detail {

class EngineState {
public:
    using Opener = std::function<std::unique_ptr<Backend>(const jit::Compiler&)>;

    /// Without `open`, the backend is the one that `options.device` names.
    explicit EngineState(const EngineOptions& options, Opener open = {}, const PlanChoices& choices = {});

    /// Opens the device on first use.
    [[nodiscard]] const Backend& backend() const;

    /// Throws for the `cpu` device, saying that `purpose` needs a GPU.
    [[nodiscard]] const Processor& processor(std::string_view purpose) const;

    [[nodiscard]] const jit::Compiler& compiler() const { return compiler_; }
    [[nodiscard]] const Units& units() const { return units_; }
    [[nodiscard]] bool is_cpu() const { return is_cpu_; }
    [[nodiscard]] const Log& log() const { return log_; }
    [[nodiscard]] Tunings tunings() const { return {compiler_, units_, backend()}; }

    /// The named architecture, which touches no driver, else this engine's.
    [[nodiscard]] Architecture architecture(const TargetOptions& target) const;

    /// What runs a pass there, for each size of batch. Only this engine's own GPU has more than the planner's choice.
    [[nodiscard]] std::vector<BatchSchedule> schedules(Operation operation, const Spec& spec,
                                                       const TargetOptions& target) const;

    /// One for each of the target's passes: that for so many rows.
    [[nodiscard]] std::vector<Schedule> schedules(const Spec& spec, const TargetOptions& target,
                                                  std::int64_t rows = kMostRowsPerLaunch) const;

    /// Every unit that the target's passes need, tuned or not.
    [[nodiscard]] std::vector<jit::Request> requests(const Spec& spec, const TargetOptions& target) const;

    /// Gives the target's bundle, if it has one, what tuning has kept for its passes.
    void bundle_tunings(const Spec& spec, const TargetOptions& target) const;

    /// Names the architecture whose code this engine's GPU would run, if that is not its own. Returns the advice for
    /// its requests.
    jit::Request::Advice name_stand_in(TargetOptions& target, const CodeFor& code_for) const;

    /// For this engine's device, and with its schedules unless there is a `scheduler`. The engine, the spec and the
    /// parameters must outlive it.
    [[nodiscard]] std::unique_ptr<Executor> make_executor(const Spec& spec, Parameters& parameters,
                                                          Scheduler scheduler) const;

    /// Compiles through the cache without loading.
    [[nodiscard]] std::vector<jit::Binary> build(std::span<const jit::Request> requests, const TargetOptions& target,
                                                 bool is_warming) const;

private:
    jit::Compiler compiler_;
    Log log_;
    bool is_cpu_;
    bool is_untuned_;
    Opener open_;
    Units units_;
    mutable ScratchPool scratch_;
    mutable std::mutex opening_;
    mutable std::unique_ptr<Backend> backend_;
};

}  // namespace kiln::detail
