#pragma once

#include "config/spec.hpp"
#include "plan/plan.hpp"

#include <array>
#include <string>
#include <string_view>

namespace kiln::detail {

/// Declares `Encoding`, after the tables and constants that it refers to. Grid N is `Grid<TableN>`.
std::string encoding_source(const Spec& spec, const Plan& plan);

/// The headers that it needs.
constexpr std::array<std::string_view, 4> kEncodingHeaders = {"encodings/composite.cuh", "encodings/elementwise.cuh",
                                                              "encodings/grid.cuh", "encodings/harmonics.cuh"};

}  // namespace kiln::detail
