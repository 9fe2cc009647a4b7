// Weights do not say which of tiny-cuda-nn's kernels trained them, yet mean something else under each.
#pragma once

#include <kiln/config.hpp>

#include <string>

namespace kiln::detail::io {

/// The config under which a snapshot's weights give the outputs that they gave in tiny-cuda-nn.
Config as_trained(const Config& config, const std::string& file, const Log& log);

/// For a snapshot that is being written, tells the user which kernels to pick there. Fails if none would do.
void name_kernels_to_use(const Config& config, const std::string& file, const Log& log);

/// Empty unless the age of such weights matters, and the config does not state it.
std::string indexing_problem(const Config& config);

/// The same for every key that such weights may need.
std::string foreign_weights_problem(const Config& config);

}  // namespace kiln::detail::io
