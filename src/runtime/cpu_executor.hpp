#pragma once

#include "runtime/executor.hpp"

namespace kiln::detail {

/// Runs the reference in float, straight from the flat vectors. The arguments must outlive it.
std::unique_ptr<Executor> make_cpu_executor(const Backend& backend, const Spec& spec, Parameters& parameters);

}  // namespace kiln::detail
