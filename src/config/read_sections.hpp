// tiny-cuda-nn's format: an encoding and a network, which make a graph of up to two nodes.
#pragma once

#include "config/section.hpp"
#include "config/spec.hpp"

namespace kiln::detail {

void read_sections(Section& top, const ConfigOptions& options, Spec& spec);

/// Whether the options ask for some of the sections alone.
bool picks_sections(const ConfigOptions& options);

/// The caller's number wins over the config's. 0 if neither gives one.
int stated_dims(Section& top, std::string_view key, int from_caller);

}  // namespace kiln::detail
