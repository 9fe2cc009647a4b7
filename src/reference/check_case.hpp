// Seeded data on which a wrong kernel cannot hide, with the oracle's answer for it.
#pragma once

#include "config/spec.hpp"
#include "reference/gradients.hpp"
#include "reference/recipe.hpp"

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace kiln::detail::reference {

struct CheckCase {
    std::vector<float> params;     ///< Exact in fp16, and scaled so that every layer's values are of order one.
    std::vector<float> input;      ///< Dense rows.
    std::vector<double> expected;  ///< Dense rows.
    double tolerance = 0;          ///< For `relative_error`.
};

CheckCase make_check_case(const Spec& spec, std::int64_t rows, std::uint32_t seed);

/// For a backward pass. The tolerance holds for the matrices, the tables and the input gradient, each apart.
struct GradientCase {
    std::vector<float> params;
    std::vector<float> input;
    std::vector<float> output_gradient;  ///< Zero on rows, half at most, that leave a ReLU near its kink.
    ExactGradients expected;
    double tolerance = 0;
};

GradientCase make_gradient_case(const Spec& spec, std::int64_t rows, std::uint32_t seed);

/// For a step with the config's own loss. The tolerance holds for the loss too.
struct LossCase {
    std::vector<float> params;
    std::vector<float> input;
    std::vector<float> target;
    ExactGradients expected;
    double tolerance = 0;
};

/// Nothing if the loss needs positive outputs and the model does not give them.
std::optional<LossCase> make_loss_case(const Spec& spec, std::int64_t rows, std::uint32_t seed);

/// Values in (0, 1). A column that nothing reads as a float gets 32 random bits, as fixed-point grids want.
std::vector<float> make_input(const Spec& spec, std::int64_t rows, Recipe recipe);

/// As in a `CheckCase` of this many rows.
std::vector<float> make_params(const Spec& spec, std::int64_t rows, Recipe recipe);
double output_tolerance(const Spec& spec);

/// norm(got - want) / norm(want), dividing by 1 if `want` is all zero. Infinite if `got` is not finite.
double relative_error(std::span<const float> got, std::span<const double> want);

}  // namespace kiln::detail::reference
