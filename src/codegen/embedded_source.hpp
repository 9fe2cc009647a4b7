// Models as device functions, for a user's source to call.
#pragma once

#include "config/spec.hpp"
#include "plan/plan.hpp"

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {

struct EmbeddedModel {
    std::string_view name;  ///< An identifier.
    const Spec& spec;
    Plan plan;
};

/// The header that `embedded_source` is to be included as.
constexpr std::string_view kModelsHeader = "kiln/models.cuh";

/// Declares the functions. Only then does it define the macros, so that no name of the user's can disturb kiln's code.
std::string embedded_source(std::span<const EmbeddedModel> models, std::span<const std::string> defines);

/// Equal for models whose functions can read each other's parameters.
std::uint64_t embedded_layout(const Spec& spec, const Plan& plan);

/// Each precision gets a copy of the device headers, in a folder and a namespace of its own. So one kernel can mix
/// precisions, and no header of the user's is mistaken for one of kiln's.
std::string embedded_header_name(Precision precision, std::string_view name);
std::string embedded_header_text(Precision precision, std::string_view text);

}  // namespace kiln::detail
