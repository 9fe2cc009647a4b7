// Seeded data on which a wrong kernel cannot hide, with the oracle's answer for it.
#pragma once

#include "config/spec.hpp"
#include "reference/gradients.hpp"
#include "reference/recipe.hpp"
#include "reference/second_order.hpp"

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace kiln::detail::reference {

struct CheckCase {
    std::vector<float> params;     ///< Exact in the model's precision, and scaled to keep every layer lively.
    std::vector<float> input;      ///< Dense rows.
    std::vector<double> expected;  ///< Dense rows.
    double tolerance = 0;          ///< For `relative_error`.
};

CheckCase make_check_case(const Spec& spec, std::int64_t rows, std::uint32_t seed);

/// For a backward pass. The tolerance holds for each block of the parameters, and for the inputs.
struct GradientCase {
    std::vector<float> params;
    std::vector<float> input;
    std::vector<float> output_gradient;  ///< Zero on rows, half at most, that leave a ReLU near its kink.
    ExactGradients expected;
    double tolerance = 0;
};

GradientCase make_gradient_case(const Spec& spec, std::int64_t rows, std::uint32_t seed);

/// For one output's gradient by the inputs, which every row must get right.
struct NormalCase {
    std::vector<float> params;
    std::vector<float> input;
    std::vector<double> output;
    std::vector<double> input_gradient;
    double tolerance = 0;  ///< Of the gradient.
};

NormalCase make_normal_case(const Spec& spec, std::int64_t rows, std::uint32_t seed, int output_column);

/// For the backward pass of a backward pass. The three signals are zero where a `GradientCase`'s is.
struct SecondCase {
    std::vector<float> params;
    std::vector<float> input;
    std::vector<float> output_gradient;
    std::vector<float> direction;
    std::vector<float> first_order;  ///< Scaled to add about as much as the second-order term does.
    ExactSecondGradients expected;   ///< Without `first_order`.
    ExactSecondGradients expected_with_first_order;
    double tolerance = 0;
};

SecondCase make_second_case(const Spec& spec, std::int64_t rows, std::uint32_t seed);

/// For a step with the config's own loss.
struct LossCase {
    std::vector<float> params;
    std::vector<float> input;
    std::vector<float> target;
    ExactGradients expected;
    double tolerance = 0;  ///< Of each block of the gradient.
    double loss_tolerance = 0;
};

/// Nothing if the loss needs positive outputs and the model does not give them.
std::optional<LossCase> make_loss_case(const Spec& spec, std::int64_t rows, std::uint32_t seed);

/// Values within the inputs' ranges. A column that nothing reads as a float gets 32 random bits, as fixed-point grids
/// want.
std::vector<float> make_input(const Spec& spec, std::int64_t rows, Recipe recipe);

/// As in a `CheckCase` of this many rows.
std::vector<float> make_params(const Spec& spec, std::int64_t rows, Recipe recipe);
double output_tolerance(const Spec& spec);

/// How much coarser than fp16 a model rounds: bf16 has 8 significant bits in place of 11. 1 for fp32.
double coarseness(const ModelGraph& spec);

/// Rounded to bf16 for a model of that precision, and to fp16 for the others.
float exact_in_model(const Spec& spec, float value);

/// Of the matrices, the biases or the tables.
struct PartError {
    std::string part;
    std::string worst_block;  ///< A layer, or a level of a grid.
    double error = 0;
};

/// Compares each block of two flat vectors by itself, lest the large ones hide another's error. Leaves out empty parts.
std::vector<PartError> param_errors(const Spec& spec, std::span<const float> got, std::span<const double> want);

/// The same for dense rows of the outputs: the `relative_error` of the worst one.
double output_error(const Spec& spec, std::span<const float> got, std::span<const double> want);

double l2_norm(std::span<const double> values);

/// norm(got - want) / norm(want), dividing by 1 if `want` is all zero. Infinite if `got` is not finite.
double relative_error(std::span<const float> got, std::span<const double> want);

}  // namespace kiln::detail::reference
