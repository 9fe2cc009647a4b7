// Models as device functions, for a user's source to call.
#pragma once

#include "schedule/schedule.hpp"
#include "stages/encoding_source.hpp"

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {

struct EmbeddedModel {
    std::string_view name;  ///< An identifier.
    const ModelGraph& graph;
    Schedule schedule;
};

/// One model's functions, and the device headers that they need.
EncodingSource model_source(const EmbeddedModel& model);

/// The header that `embedded_source` is to be included as.
constexpr std::string_view kModelsHeader = "kiln/models.cuh";

/// Declares the functions. Only then does it define the macros, so that no name of the user's can disturb kiln's code.
std::string embedded_source(std::span<const EmbeddedModel> models, std::span<const std::string> defines);

/// Equal for models whose functions can read each other's parameters.
std::uint64_t embedded_layout(const ModelGraph& graph, Schedule schedule);

/// The device headers go in a folder of their own, so that no header of the user's is mistaken for one of kiln's.
std::string embedded_header_name(std::string_view name);
std::string embedded_include(std::string_view name);
std::string embedded_header_text(std::string_view text);

}  // namespace kiln::detail
