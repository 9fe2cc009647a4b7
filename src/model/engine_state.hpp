#pragma once

#include <kiln/engine.hpp>

#include "config/spec.hpp"
#include "jit/compiler.hpp"
#include "model/backend.hpp"
#include "plan/plan.hpp"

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
    [[nodiscard]] bool is_cpu() const { return is_cpu_; }

    /// The named architecture, which touches no driver, else this engine's.
    [[nodiscard]] Architecture architecture(const TargetOptions& target) const;

    [[nodiscard]] Plan plan(const Spec& spec, const Architecture& architecture, bool training) const;

    /// Those that the passes need: inference first.
    [[nodiscard]] std::vector<Plan> plans(const Spec& spec, const TargetOptions& target) const;

    [[nodiscard]] jit::Request optimizer_request(const Spec& spec, const Architecture& architecture) const;
    [[nodiscard]] jit::Request request(const Spec& spec, const Plan& plan) const;
    [[nodiscard]] jit::Request request(std::string_view source, const CompileOptions& options,
                                       const Architecture& architecture) const;

    /// Every unit that the passes need.
    [[nodiscard]] std::vector<jit::Request> requests(const Spec& spec, const TargetOptions& target) const;

    /// Compiles through the cache without loading.
    [[nodiscard]] jit::Binary build(const jit::Request& request, const TargetOptions& target, bool must_store) const;

private:
    [[nodiscard]] jit::Request generated(std::string name, std::string source, const Spec& spec,
                                         const Architecture& architecture) const;
    jit::Compiler compiler_;
    bool is_cpu_;
    bool debug_;
    Opener open_;
    PlanChoices choices_;
    mutable std::mutex opening_;
    mutable std::unique_ptr<Backend> backend_;
};

}  // namespace kiln::detail
