// What gets compiled: the schedules for a config, and the requests that the compiler takes.
#pragma once

#include <kiln/engine.hpp>

#include "config/spec.hpp"
#include "runtime/backend.hpp"
#include "schedule/candidates.hpp"
#include "schedule/embedded_source.hpp"

#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {

/// Those that the passes need: inference first.
std::vector<Operation> operations_of(const Passes& passes);

class Units {
public:
    Units(const EngineOptions& options, const PlanChoices& choices);

    [[nodiscard]] bool is_debug() const { return debug_; }
    [[nodiscard]] const PlanChoices& choices() const { return choices_; }

    [[nodiscard]] Schedule schedule(Operation operation, const Spec& spec, const Architecture& architecture,
                                    const Candidate& candidate = {}) const;

    /// For each plan, a unit for each kernel, so that they can compile side by side. Then those that the plans share,
    /// if any.
    [[nodiscard]] std::vector<std::vector<Unit>> stages(const Schedule& schedule) const;
    [[nodiscard]] Unit housekeeping(const Spec& spec, const Architecture& architecture) const;
    [[nodiscard]] Unit optimizer(const Spec& spec, const Architecture& architecture) const;
    [[nodiscard]] Unit lent_adam(const Architecture& architecture) const;

    [[nodiscard]] jit::Request request(std::string_view source, const CompileOptions& options,
                                       const Architecture& architecture) const;

    /// The units of their stages, each once.
    [[nodiscard]] std::vector<jit::Request> requests(std::span<const Schedule> schedules) const;

    [[nodiscard]] Code code(const Schedule& schedule) const;

    /// A model's functions, for programs that compile their kernels themselves.
    [[nodiscard]] std::string header(const NamedModel& model, const Architecture& architecture) const;

private:
    /// It refers to the model.
    [[nodiscard]] EmbeddedModel embedded(const NamedModel& model, const Architecture& architecture) const;
    void add_models(jit::Request& request, const CompileOptions& options, const Architecture& architecture) const;
    /// What all units share, the user's too.
    [[nodiscard]] jit::Request unit(std::string name, std::string source, Precision precision,
                                    const Architecture& architecture) const;
    [[nodiscard]] jit::Request generated(std::string name, std::string source, Precision precision,
                                         const Architecture& architecture) const;

    bool debug_;
    bool line_info_;
    PlanChoices choices_;
};

}  // namespace kiln::detail
