// What gets compiled: the plans for a config, and the requests that the compiler takes.
#pragma once

#include <kiln/engine.hpp>

#include "config/spec.hpp"
#include "plan/plan.hpp"
#include "runtime/backend.hpp"

#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {

/// Those that the passes need: inference first.
std::vector<Operation> operations_of(const Passes& passes);

class Units {
public:
    Units(const EngineOptions& options, const PlanChoices& choices);

    [[nodiscard]] Plan plan(Operation operation, const Spec& spec, const Architecture& architecture) const;

    [[nodiscard]] std::vector<Plan> plans(const Spec& spec, const Passes& passes,
                                          const Architecture& architecture) const;

    /// A unit for each kernel of the plan, so that they can compile side by side.
    [[nodiscard]] std::vector<Unit> stages(const Spec& spec, const Plan& plan) const;
    [[nodiscard]] Unit housekeeping(const Spec& spec, const Architecture& architecture) const;
    [[nodiscard]] Unit optimizer(const Spec& spec, const Architecture& architecture) const;

    [[nodiscard]] jit::Request request(std::string_view source, const CompileOptions& options,
                                       const Architecture& architecture) const;

    /// Every unit that the passes need.
    [[nodiscard]] std::vector<jit::Request> requests(const Spec& spec, const Passes& passes,
                                                     const Architecture& architecture) const;

private:
    void add_models(jit::Request& request, const CompileOptions& options, const Architecture& architecture) const;
    /// What all units share, the user's too.
    [[nodiscard]] jit::Request unit(std::string name, std::string source, Precision precision,
                                    const Architecture& architecture) const;
    [[nodiscard]] jit::Request generated(std::string name, std::string source, const Spec& spec,
                                         const Architecture& architecture) const;

    bool debug_;
    bool line_info_;
    PlanChoices choices_;
};

}  // namespace kiln::detail
