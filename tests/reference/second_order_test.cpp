#include "cases.hpp"
#include "support/digest.hpp"
#include "support/random_config.hpp"
#include "support/vectors.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::detail::reference;
using namespace kiln::test;

namespace {

SecondBatch batch_of(const Spec& spec, const SecondCase& data) {
    const Batch first = dense_batch(spec, data.input, data.output_gradient);
    SecondBatch batch{first.input, first.signal, {data.direction.data(), first.input.rows, spec.n_inputs}};
    if (!data.first_order.empty()) batch.first_order = dense_batch(spec, data.input, data.first_order).signal;
    return batch;
}

struct SecondResults {
    std::vector<float> params;
    std::vector<float> input;
    std::vector<float> output_tangent;
};

SecondResults run_second(const Spec& spec, std::span<const float> params, const SecondBatch& batch) {
    const std::int64_t rows = batch.input.rows;
    SecondResults got{std::vector<float>(spec.n_params), std::vector<float>(rows * spec.n_inputs),
                      std::vector<float>(rows * spec.n_outputs)};
    backward_backward(spec, params, batch, got.params, {got.input.data(), rows, spec.n_inputs},
                      {got.output_tangent.data(), rows, spec.n_outputs});
    return got;
}

double worst_error(const Spec& spec, const SecondResults& got, const ExactSecondGradients& want) {
    return std::max({worst_param_error(spec, got.params, want.params), relative_error(got.input, want.input),
                     relative_error(got.output_tangent, want.output_tangent)});
}

/// How the outputs and the gradients of a plain backward pass change as the inputs move along the direction.
SecondResults central_differences(const Spec& spec, const SecondCase& data, float step) {
    const auto moved_by = [&](float distance) {
        std::vector<float> input = data.input;
        for (std::size_t i = 0; i < input.size(); ++i) input[i] += distance * data.direction[i];
        const Batch batch = dense_batch(spec, input, data.output_gradient);
        const ExactGradients gradients = backward_exactly(spec, data.params, batch);
        return ExactSecondGradients{gradients.params, gradients.input,
                                    evaluate_exactly(spec, data.params, batch.input, kAllLevels)};
    };
    const ExactSecondGradients above = moved_by(step);
    const ExactSecondGradients below = moved_by(-step);
    const auto slopes = [&](std::vector<double> ExactSecondGradients::*member) {
        std::vector<float> result;
        for (std::size_t i = 0; i < (above.*member).size(); ++i) {
            result.push_back(static_cast<float>(((above.*member)[i] - (below.*member)[i]) / (2 * step)));
        }
        return result;
    };
    return {slopes(&ExactSecondGradients::params), slopes(&ExactSecondGradients::input),
            slopes(&ExactSecondGradients::output_tangent)};
}

}  // namespace

TEST_CASE("the second derivatives of random configs and graphs agree with finite differences") {
    std::vector<Spec> specs = differentiable_specs(120);
    for (std::uint32_t seed = 0; seed < specs.size(); ++seed) {
        Spec& spec = specs[seed];
        CAPTURE(spec.resolved_json);
        clear_in_grids(spec, &Grid::stochastic_interpolation);
        clear_in_grids(spec, &Grid::fixed_point_pos);
        shorten_scales(spec);
        center_ranges(spec);
        SecondCase data = make_second_case(spec, 1, seed);
        // With whole multiples of the step, the moved inputs and the grid positions are exact.
        for (float& component : data.direction) component = component < -0.5F ? -2.0F : component < 0.5F ? 1.0F : -1.0F;
        for (float& x : data.input) x = std::abs(x) < 1 ? x : 0.5F;
        data.first_order.clear();
        const ExactSecondGradients exact = backward_backward_exactly(spec, data.params, batch_of(spec, data));
        CHECK(worst_error(spec, central_differences(spec, data, 0x1p-21F), exact) < 1e-4);
    }
}

TEST_CASE("the second case of a random config passes in float, bears rounding and shows either term's loss") {
    for (std::uint32_t seed = 0; seed < 40; ++seed) {
        const RandomConfig random = random_config(seed);
        CAPTURE(random.json);
        const Spec spec = parse_spec(random.json, random.options);
        SecondCase data = make_second_case(spec, 16, seed);
        const ExactSecondGradients& both = data.expected_with_first_order;
        const SecondResults got = run_second(spec, data.params, batch_of(spec, data));
        CHECK(worst_error(spec, got, both) <= 1e-4);
        CHECK(worst_error(spec, got, data.expected) > data.tolerance);
        CHECK(worst_error(spec, run_second(spec, jittered(spec, data.params), batch_of(spec, data)), both) <=
              data.tolerance);
        std::ranges::fill(data.output_gradient, 0.0F);
        const SecondResults first_only = run_second(spec, data.params, batch_of(spec, data));
        const auto is_zero = [](double value) { return value == 0; };
        if (std::ranges::all_of(data.expected.params, is_zero) && std::ranges::all_of(data.expected.input, is_zero))
            continue;
        CHECK(worst_error(spec, first_only, both) > data.tolerance);
    }
}

TEST_CASE("the first-order term is a backward pass, with every vertex given its share") {
    Spec spec = parse_spec(R"({"encoding": {"otype": "Grid", "n_levels": 4, "log2_hashmap_size": 8,
        "stochastic_interpolation": true}, "network": {"n_neurons": [8, 5], "activation": "GELU", "bias": true}})",
                           {2, 3});
    SecondCase data = make_second_case(spec, 40, 1);
    std::ranges::fill(data.direction, 0.0F);
    const SecondResults got = run_second(spec, data.params, batch_of(spec, data));
    clear_in_grids(spec, &Grid::stochastic_interpolation);
    const ExactGradients want = backward_exactly(spec, data.params, dense_batch(spec, data.input, data.first_order));
    CHECK(worst_error(spec, got, {want.params, want.input, std::vector<double>(40 * 3)}) < 1e-5);
}

TEST_CASE("a grid's second derivatives match tiny-cuda-nn's") {
    const std::string name = "enc_hashgrid_3d_second_order";
    const nlohmann::json vector = read_vector(name);
    const ForwardVector forward = load_forward_vector(name);
    const Spec& spec = *Access::state(forward.config);
    const auto draw = [&](std::uint32_t stream, std::size_t count, const char* exponent) {
        const Recipe recipe{vector.at("seed").get<std::uint32_t>()};
        std::vector<float> values(count);
        for (std::size_t i = 0; i < count; ++i) {
            values[i] = std::ldexp(recipe.signed_value(stream, i), vector.at(exponent).get<int>());
        }
        return values;
    };
    SecondCase data;
    data.input = forward.input;
    data.output_gradient = draw(Recipe::kSignalStream, forward.rows * spec.n_outputs, "dy_exponent");
    data.direction = draw(Recipe::kDirectionStream, data.input.size(), "v_exponent");
    const SecondResults got = run_second(spec, forward.params, batch_of(spec, data));
    constexpr std::size_t kRecordedRows = 32;
    check_field(std::span(got.output_tangent).first(kRecordedRows * spec.n_outputs), vector, "second_dy");
    check_field(std::span(got.input).first(kRecordedRows * spec.n_inputs), vector, "second_input");
    check_field(got.params, vector, "second_params");
}
