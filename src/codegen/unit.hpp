// From a plan to a short translation unit. Only numbers and kiln's own names go into it, never a config's text.
#pragma once

#include "config/spec.hpp"
#include "plan/plan.hpp"

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {

/// The kernel of every unit that fills the working copy.
constexpr std::string_view kPackKernel = "pack";

/// The kernel of every training unit that starts a step.
constexpr std::string_view kClearKernel = "clear";

/// Defines a kernel for each stage of the plan, and those two.
std::string generate_source(const Spec& spec, const Plan& plan);

/// What every unit is compiled with, as `NAME=VALUE`.
std::vector<std::string> unit_defines(Precision precision, const Architecture& architecture);

struct DeviceHeader {
    std::string_view name;
    std::string_view text;
};

/// The files of kernels/, as they were when the library was built.
std::span<const DeviceHeader> device_headers();

}  // namespace kiln::detail
