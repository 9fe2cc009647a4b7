#pragma once

#include <nlohmann/json.hpp>

#include <string>

namespace kiln::detail {

/// A report as the public API gives it. Paths and messages from the system need not be UTF-8.
inline std::string report_text(const nlohmann::ordered_json& report) {
    return report.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace kiln::detail
