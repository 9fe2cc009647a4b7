// From a plan to a short translation unit. Only numbers and kiln's own names go into it, never a config's text.
#pragma once

#include "config/spec.hpp"
#include "plan/plan.hpp"

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {

/// Kernels that no config shapes: they fill the working copies, start a step, and give grids their first values.
constexpr const char* kPackKernel = "pack";
constexpr const char* kClearKernel = "clear";
constexpr const char* kRandomizeKernel = "randomize";

std::string housekeeping_source();

/// Defines the kernels of these stages, which must differ in name.
std::string generate_source(const Spec& spec, const Plan& plan, std::span<const Stage* const> stages);

/// What every unit is compiled with, as `NAME=VALUE`.
std::vector<std::string> unit_defines(Precision precision, const Architecture& architecture);

struct DeviceHeader {
    std::string_view name;
    std::string_view text;
};

/// The files of kernels/, as they were when the library was built.
std::span<const DeviceHeader> device_headers();

}  // namespace kiln::detail
