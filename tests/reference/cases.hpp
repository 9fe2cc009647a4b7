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

}  // namespace kiln::test
