#pragma once

#include <kiln/config.hpp>

#include "reference/check_case.hpp"
#include "reference/evaluate.hpp"
#include "support/random_config.hpp"
#include "support/random_graph.hpp"
#include "support/specs.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

namespace kiln::test {

inline constexpr float kAllLevels = std::numeric_limits<float>::infinity();

inline detail::Spec parse_spec(std::string_view json, const ConfigOptions& options) {
    return spec_of(Config::parse(json, options));
}

/// So many random configs, and half as many graphs. No node is frozen, and no grid reads a node, whose value it would
/// round: either would spoil a finite difference.
inline std::vector<detail::Spec> differentiable_specs(std::uint32_t count) {
    std::vector<detail::Spec> specs;
    for (std::uint32_t seed = 0; seed < count; ++seed) {
        const RandomConfig random = random_config(seed);
        specs.push_back(parse_spec(random.json, random.options));
    }
    for (std::uint32_t seed = 0; specs.size() < count + count / 2; ++seed) {
        const detail::Spec spec = parse_spec(random_graph(seed), {});
        const auto rounds_a_node = [&](const detail::NamedBlock& block) {
            const auto is_node = [&](const detail::Slice& input) { return !spec.nodes[input.node].is_input(); };
            return spec.encoding(block.node) != nullptr && std::ranges::any_of(spec.nodes[block.node].inputs, is_node);
        };
        const auto is_frozen = [&](const detail::NamedBlock& block) { return spec.is_frozen(block.node); };
        if (std::ranges::none_of(blocks_of(spec), is_frozen) && std::ranges::none_of(blocks_of(spec), rounds_a_node))
            specs.push_back(spec);
    }
    return specs;
}

/// Dense rows through the float reference.
inline std::vector<float> run(const detail::Spec& spec, std::span<const float> params, std::span<const float> input,
                              float max_level = kAllLevels) {
    const std::size_t rows = input.size() / spec.n_inputs;
    std::vector<float> output(rows * spec.n_outputs);
    detail::reference::evaluate(spec, params, {input.data(), rows, spec.n_inputs},
                                {output.data(), rows, spec.n_outputs}, max_level);
    return output;
}

inline detail::reference::Batch dense_batch(const detail::Spec& spec, std::span<const float> input,
                                            std::span<const float> signal) {
    const std::size_t rows = input.size() / spec.n_inputs;
    return {.input = {input.data(), rows, spec.n_inputs}, .signal = {signal.data(), rows, spec.n_outputs}};
}

inline detail::reference::Batch loss_batch(const detail::Spec& spec, std::span<const float> input,
                                           std::span<const float> target) {
    detail::reference::Batch batch = dense_batch(spec, input, target);
    batch.with_loss = true;
    return batch;
}

struct FloatGradients {
    std::vector<float> params;
    std::vector<float> input;
    double loss = 0;
};

inline FloatGradients run_backward(const detail::Spec& spec, std::span<const float> params,
                                   const detail::reference::Batch& batch) {
    FloatGradients got{std::vector<float>(spec.n_params), std::vector<float>(batch.input.rows * spec.n_inputs)};
    got.loss = detail::reference::backward(spec, params, batch, got.params,
                                           {got.input.data(), batch.input.rows, spec.n_inputs});
    return got;
}

/// Clears a flag of every grid.
inline void clear_in_grids(detail::Spec& spec, bool detail::Grid::*flag) {
    change_grids(spec, [&](detail::Grid& grid) { grid.*flag = false; });
}

/// A grid rounds its position to a float, which would drown a small step. With a scale of few bits it is exact.
inline void shorten_scales(detail::Spec& spec) {
    change_grids(spec, [](detail::Grid& grid) {
        for (detail::GridLevel& level : grid.levels) level.scale = std::min(std::ceil(level.scale), 7.0F);
    });
}

/// Stands in for 16-bit arithmetic: every parameter is off by up to half a unit in the last place.
inline std::vector<float> jittered(const detail::Spec& spec, std::vector<float> params) {
    if (spec.precision == detail::Precision::fp32) return params;
    const float unit = spec.precision == detail::Precision::bf16 ? 0x1p-8F : 0x1p-11F;
    for (std::size_t i = 0; i < params.size(); ++i)
        params[i] *= 1 + detail::reference::Recipe{}.signed_value(8, i) * unit;
    return params;
}

/// These ranges double a step, which stays exact in a grid. Halved, it would not.
inline void center_ranges(detail::Spec& spec) {
    for (detail::InputRange& range : spec.input_ranges)
        range = range.is_unit() ? range : detail::InputRange{-0.25F, 0.25F};
}

/// The largest error among the blocks of the parameters.
inline double worst_param_error(const detail::Spec& spec, std::span<const float> got, std::span<const double> want) {
    double worst = 0;
    for (const auto& part : detail::reference::param_errors(spec, got, want)) worst = std::max(worst, part.error);
    return worst;
}

}  // namespace kiln::test
