#include "cases.hpp"
#include "support/random_config.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::detail::reference;
using namespace kiln::test;

namespace {

Spec small_model(std::vector<std::string> overrides = {}) {
    return parse_spec(
        R"({"encoding": {"otype": "HashGrid", "n_levels": 4, "base_resolution": 4, "log2_hashmap_size": 8},
                          "network": {"n_neurons": 8, "n_hidden_layers": 1, "activation": "Tanh"}})",
        {.n_input_dims = 2, .n_output_dims = 3, .overrides = std::move(overrides)});
}

/// The function whose gradients a backward pass gives.
double weighted_outputs(const Spec& spec, const GradientCase& data) {
    const ConstView input = dense_batch(spec, data.input, {}).input;
    const std::vector<double> outputs = evaluate_exactly(spec, data.params, input, kAllLevels);
    return std::inner_product(outputs.begin(), outputs.end(), data.output_gradient.begin(), 0.0);
}

/// The central difference as `value`, an element of `data`, moves.
float difference(const Spec& spec, const GradientCase& data, float& value, float step) {
    const float middle = value;
    const double high = value = middle + step;
    const double above = weighted_outputs(spec, data);
    const double low = value = middle - step;
    const double below = weighted_outputs(spec, data);
    value = middle;
    return static_cast<float>((above - below) / (high - low));
}

}  // namespace

TEST_CASE("the parameter gradients of random configs and graphs agree with finite differences") {
    std::vector<Spec> specs = differentiable_specs(80);
    for (std::uint32_t seed = 0; seed < specs.size(); ++seed) {
        Spec& spec = specs[seed];
        CAPTURE(spec.resolved_json);
        clear_in_grids(spec, &Grid::stochastic_interpolation);  // Its gradient is no derivative.
        GradientCase data = make_gradient_case(spec, 3, seed);

        std::vector<std::int64_t> starts;
        for (const Layer& layer : spec.layers) starts.push_back(layer.param_offset);
        for (const Layer& layer : spec.layers) {
            if (layer.bias) starts.push_back(layer.bias_offset);
        }
        for (const Encoding* grid : grids_of(spec)) starts.push_back(std::get<Grid>(grid->kind).param_offset);
        starts.push_back(spec.n_params);
        for (std::size_t block = 0; block + 1 < starts.size(); ++block) {
            CAPTURE(block);
            // Most of a table is untouched, so two picks in three move on to a gradient that is large enough to
            // measure.
            const auto exact =
                std::span(data.expected.params).subspan(starts[block], starts[block + 1] - starts[block]);
            const double small = std::max(-std::ranges::min(exact), std::ranges::max(exact)) / 100;
            std::vector<float> differences;
            std::vector<double> gradients;
            for (int pick = 0; pick < 6; ++pick) {
                std::int64_t i = starts[block] + Recipe{seed}.bits(9, pick) % std::ssize(exact);
                while (pick % 3 != 0 && i + 1 < starts[block + 1] && std::abs(data.expected.params[i]) <= small) ++i;
                differences.push_back(difference(spec, data, data.params[i], 0x1p-17F));
                gradients.push_back(data.expected.params[i]);
            }
            CHECK(relative_error(differences, gradients) < 1e-5);
        }
    }
}

TEST_CASE("the input gradients of random configs and graphs agree with finite differences") {
    std::vector<Spec> specs = differentiable_specs(80);
    for (std::uint32_t seed = 0; seed < specs.size(); ++seed) {
        Spec& spec = specs[seed];
        CAPTURE(spec.resolved_json);
        clear_in_grids(spec, &Grid::fixed_point_pos);
        shorten_scales(spec);
        center_ranges(spec);
        GradientCase data = make_gradient_case(spec, 1, seed);
        // An input that nothing reads holds any bits.
        std::replace_if(
            data.input.begin(), data.input.end(), [](float x) { return !(std::abs(x) < 1); }, 0.5F);
        std::vector<float> differences;
        for (float& x : data.input) differences.push_back(difference(spec, data, x, 0x1p-21F));
        CHECK(relative_error(differences, data.expected.input) < 1e-4);
    }
}

TEST_CASE("a fixed-point input's gradient is with respect to the fraction that it stands for") {
    const Spec spec = small_model({"encoding.fixed_point_pos=true", "encoding.interpolation=Smoothstep"});
    GradientCase data = make_gradient_case(spec, 8, 1);
    std::vector<float> differences;
    for (float& x : data.input) {
        const auto bits = std::bit_cast<std::uint32_t>(x);
        x = std::bit_cast<float>(bits + 16);
        const double above = weighted_outputs(spec, data);
        x = std::bit_cast<float>(bits - 16);
        differences.push_back(static_cast<float>((above - weighted_outputs(spec, data)) * 0x1p27));
        x = std::bit_cast<float>(bits);
    }
    CHECK(relative_error(differences, data.expected.input) < 1e-5);
}

TEST_CASE("a product's gradient survives a factor of zero") {
    const Spec spec = parse_spec(R"({"encoding": {"otype": "Composite", "reduction": "Product", "nested": [
        {"otype": "Identity", "n_dims_to_encode": 1}, {"otype": "Identity", "n_dims_to_encode": 1},
        {"otype": "Identity"}]}})",
                                 {.n_input_dims = 3, .parts = Parts::encoding});
    const std::vector<float> input{2, 0, 3};
    const std::vector<float> dy{5};
    CHECK(run_backward(spec, {}, dense_batch(spec, input, dy)).input == std::vector<float>{0, 30, 0});
}

TEST_CASE("Huber is quadratic within delta and linear beyond") {
    const Spec spec = parse_spec(R"({"encoding": {"otype": "Identity"}, "loss": {"otype": "Huber", "delta": 2}})",
                                 {.n_input_dims = 4, .parts = Parts::encoding});
    const std::vector<float> input{1, 2, 6, -2};
    const std::vector<float> target{1, 1, 1, 1};
    const FloatGradients got = run_backward(spec, {}, loss_batch(spec, input, target));
    CHECK(got.loss == (0 + 0.5 + 8 + 4) / 4);
    CHECK(got.input == std::vector<float>{0, 0.25, 0.5, -0.5});
}

TEST_CASE("a level limit for each row acts as it would on that row alone") {
    const Spec spec = small_model();
    const std::vector<float> limits{0, 1, 0.5, -1, 0.25};
    const GradientCase data = make_gradient_case(spec, std::ssize(limits), 2);
    Batch batch = dense_batch(spec, data.input, data.output_gradient);
    batch.row_max_level = limits.data();
    const FloatGradients together = run_backward(spec, data.params, batch);
    std::vector<float> outputs(data.output_gradient.size());
    evaluate(spec, data.params, batch.input, {outputs.data(), limits.size(), 3}, kAllLevels, limits.data());

    ExactGradients apart{0, std::vector<double>(spec.n_params), {}};
    std::vector<double> outputs_apart;
    for (std::size_t row = 0; row < limits.size(); ++row) {
        Batch one = dense_batch(spec, std::span(data.input).subspan(2 * row, 2),
                                std::span(data.output_gradient).subspan(3 * row, 3));
        one.max_level = limits[row];
        const ExactGradients alone = backward_exactly(spec, data.params, one);
        std::transform(alone.params.begin(), alone.params.end(), apart.params.begin(), apart.params.begin(),
                       std::plus());
        apart.input.insert(apart.input.end(), alone.input.begin(), alone.input.end());
        for (const double y : evaluate_exactly(spec, data.params, one.input, limits[row])) outputs_apart.push_back(y);
    }
    CHECK(relative_error(outputs, outputs_apart) < 1e-5);
    CHECK(relative_error(together.params, apart.params) < 1e-5);
    CHECK(relative_error(together.input, apart.input) < 1e-5);
    CHECK(relative_error(together.params, data.expected.params) > 0.1);
}

TEST_CASE("a batch of several chunks repeats exactly, and adds to the gradients what its halves would") {
    const Spec spec = small_model();
    constexpr std::size_t kRows = 70001;
    constexpr std::size_t kHalf = kRows / 2;
    const GradientCase data = make_gradient_case(spec, kRows, 3);
    const std::span<const float> x = data.input;
    const std::span<const float> dy = data.output_gradient;
    const FloatGradients whole = run_backward(spec, data.params, dense_batch(spec, x, dy));
    CHECK(whole.params == run_backward(spec, data.params, dense_batch(spec, x, dy)).params);

    std::vector<float> halves(spec.n_params);
    backward(spec, data.params, dense_batch(spec, x.first(2 * kHalf), dy), halves, {});
    backward(spec, data.params, dense_batch(spec, x.subspan(2 * kHalf), dy.subspan(3 * kHalf)), halves, {});
    CHECK(relative_error(halves, data.expected.params) < 5e-5);
    CHECK(relative_error(whole.params, data.expected.params) < 5e-5);

    std::vector<float> only_inputs(x.size());
    backward(spec, data.params, dense_batch(spec, x, dy), {}, {only_inputs.data(), kRows, 2});
    CHECK(only_inputs == whole.input);
    CHECK(run_backward(spec, data.params, loss_batch(spec, {}, {})).loss == 0);
}

TEST_CASE("stochastic interpolation numbers its draws over the whole batch") {
    const Spec spec = parse_spec(R"({"encoding": {"otype": "DenseGrid", "n_levels": 2, "n_features_per_level": 1,
        "base_resolution": 4, "per_level_scale": 1, "stochastic_interpolation": true}})",
                                 {.n_input_dims = 2, .parts = Parts::encoding});
    // Level 1 of 40,000 rows takes the draws that level 0 gives to the second half of 80,000.
    constexpr std::size_t kRows = 40000;
    const std::vector<float> params(spec.n_params);
    const std::vector<float> x = make_input(spec, 2 * kRows, {4});
    std::vector<float> to_level_0(4 * kRows);
    std::vector<float> to_level_1(2 * kRows);
    for (std::size_t row = 0; row < kRows; ++row) to_level_0[2 * (kRows + row)] = to_level_1[2 * row + 1] = 1;
    const std::vector<float> first = run_backward(spec, params, dense_batch(spec, x, to_level_0)).params;
    const std::vector<float> second =
        run_backward(spec, params, dense_batch(spec, std::span(x).subspan(2 * kRows), to_level_1)).params;
    CHECK(std::accumulate(first.begin(), first.end(), 0.0) == kRows);
    CHECK(std::equal(first.begin(), first.begin() + 16, second.begin() + 16, second.end()));
}
