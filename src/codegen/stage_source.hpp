#pragma once

#include "config/spec.hpp"
#include "plan/plan.hpp"

#include <string>
#include <vector>

namespace kiln::detail {

struct StageSource {
    std::vector<std::string> includes;
    std::string declarations;  ///< They go before the kernel.
    std::string body;
};

StageSource stage_source(const Spec& spec, const Plan& plan, const Stage& stage);

}  // namespace kiln::detail
