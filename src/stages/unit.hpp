// From a plan to short translation units.
#pragma once

#include "stages/plan.hpp"

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {

/// Kernels that no config shapes: they fill the working copies, start a step, give grids their first values, and empty
/// a trainer's queue.
constexpr const char* kPackKernel = "pack";
constexpr const char* kLentAdamKernel = "lent_adam";
constexpr const char* kClearKernel = "clear";
constexpr const char* kRandomizeKernel = "randomize";
constexpr const char* kEmptyQueueKernel = "empty_queue";

std::string housekeeping_source();
std::string lent_adam_source();

/// One more, which moves columns between the subgraphs of a schedule and the caller's views.
constexpr const char* kCopyKernel = "copy_columns";

std::string copy_source();

/// And two that sort rows by instance.
constexpr const char* kCountRowsKernel = "count_rows";
constexpr const char* kListRowsKernel = "list_rows";
std::string grouping_source();

struct PlanKernel {
    std::string entry;  ///< Its source's name, and a number if an earlier kernel of the plan has that too.
    StageSource source;
    Stage shape;
};

/// Stages whose source is the same share a kernel.
struct PlanKernels {
    std::vector<PlanKernel> distinct;
    std::vector<std::size_t> of_stages;
};

PlanKernels kernels_of(const Plan& plan);

/// Defines some of the plan's kernels.
std::string generate_source(const Plan& plan, std::span<const PlanKernel> kernels);

/// What every unit is compiled with, as `NAME=VALUE`.
std::vector<std::string> unit_defines(Precision precision, const Architecture& architecture);

struct DeviceHeader {
    std::string_view name;
    std::string_view text;
};

/// The files of kernels/, as they were when the library was built.
std::span<const DeviceHeader> device_headers();

}  // namespace kiln::detail
