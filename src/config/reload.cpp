#include "config/reload.hpp"

#include "base/access.hpp"
#include "config/spec.hpp"

namespace kiln::detail {

Config with_overrides(const Config& config, const std::vector<std::string>& overrides, const Log& log) {
    const Spec& spec = *Access::state(config);
    return Config::parse(spec.resolved_json, {.parts = spec.parts,
                                              .alignment = spec.alignment,
                                              .overrides = overrides,
                                              .log = log,
                                              .outputs = spec.picked_outputs});
}

}  // namespace kiln::detail
