// What kiln bench calls its figures, and how it prints them.
#pragma once

#include "console.hpp"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::cli {

/// What a pass's figures are called.
struct Pass {
    std::string_view title;
    std::string_view time;
    std::string_view baseline;
    std::string_view speedup;
    std::string_view floor;
    std::string_view start_up;
    std::string_view scratch;
    std::vector<std::string_view> evidence;  ///< That the timed calls did their work.
};

extern const Pass inference;
extern const Pass training;

/// The name of a figure at some row count, as in `infer_20_us` for 2^20 rows.
std::string key(std::string_view name, std::int64_t rows, std::string_view unit = "");

std::string format_times(const Json& results, const Pass& pass, std::int64_t rows, const std::string& device);

/// Start-up and scratch memory.
std::string format_costs(const Json& results, const Pass& pass);

}  // namespace kiln::cli
