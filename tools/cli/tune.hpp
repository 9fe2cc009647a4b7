// kiln warm --tune: finds the fastest plans for this GPU.
#pragma once

#include "configs.hpp"

namespace kiln::cli {

/// Tunes a config, shows progress meanwhile, and returns the report of `Engine::tune` with the config's name.
Json tune(const Flags& flags, const WarmArguments& arguments, const NamedConfig& named);

std::string format_tuning(const Json& report);

/// Those of one candidate.
std::string format_choices(const Json& choices);

}  // namespace kiln::cli
