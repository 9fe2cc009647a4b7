#pragma once

#include <kiln/config.hpp>

#include "base/access.hpp"
#include "reference/check_case.hpp"
#include "reference/evaluate.hpp"

#include <limits>
#include <span>
#include <vector>

namespace kiln::test {

inline constexpr float all_levels = std::numeric_limits<float>::infinity();

inline detail::Spec parse_spec(std::string_view json, const ConfigOptions& options) {
    return *detail::Access::state(Config::parse(json, options));
}

/// Dense rows through the float reference.
inline std::vector<float> run(const detail::Spec& spec, std::span<const float> params, std::span<const float> input,
                              float max_level = all_levels) {
    const std::size_t rows = input.size() / spec.n_inputs;
    std::vector<float> output(rows * spec.n_outputs);
    detail::reference::evaluate(spec, params, {input.data(), rows, spec.n_inputs},
                                {output.data(), rows, spec.n_outputs}, max_level);
    return output;
}

}  // namespace kiln::test
