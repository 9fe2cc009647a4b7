#include "base/half.hpp"
#include "cases.hpp"
#include "reference/recipe.hpp"
#include "support/random_config.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::detail::reference;
using namespace kiln::test;

namespace {

Spec grid_and_network(const std::string& activation) {
    return parse_spec(R"({"encoding": {"otype": "HashGrid", "n_levels": 8, "log2_hashmap_size": 9},
                          "network": {"n_neurons": 32, "n_hidden_layers": 3}})",
                      {.n_input_dims = 3, .n_output_dims = 4, .overrides = {"network.activation=" + activation}});
}

bool fails_without(const Spec& spec, const CheckCase& data, std::int64_t first_param, std::int64_t count) {
    std::vector<float> params = data.params;
    std::fill_n(params.begin() + first_param, count, 0.0F);
    return relative_error(run(spec, params, data.input), data.expected) > data.tolerance;
}

}  // namespace

TEST_CASE("the recipe gives the published bits") {
    CHECK(Recipe{1}.bits(2, 0) == 17524864);
    CHECK(Recipe{1}.bits(2, 1) == 4065751359);
    CHECK(Recipe{1}.bits(2, 2) == 372511809);
}

TEST_CASE("relative error") {
    using Floats = std::vector<float>;
    using Doubles = std::vector<double>;
    CHECK(relative_error(Floats{3, 5}, Doubles{3, 4}) == doctest::Approx(0.2));
    CHECK(relative_error(Floats{3, 4}, Doubles{0, 0}) == 5);
    CHECK(relative_error({}, {}) == 0);
    CHECK(std::isinf(relative_error(Floats{std::numeric_limits<float>::quiet_NaN()}, Doubles{1})));
    CHECK_THROWS_AS(relative_error(Floats{1}, {}), Error);
}

TEST_CASE("a check case shows a lost grid level or weight row, whatever the activation") {
    for (const std::string activation : {"None", "ReLU", "LeakyReLU", "Sigmoid", "SiLU", "Tanh", "Exponential", "Sine",
                                         "Softplus", "Squareplus", "GELU", "ELU"}) {
        CAPTURE(activation);
        const Spec spec = grid_and_network(activation);
        const CheckCase data = make_check_case(spec, 32, 5);
        CHECK_FALSE(fails_without(spec, data, 0, 0));

        const auto& grid = std::get<Grid>(grids_of(spec).front()->kind);
        for (const GridLevel& level : grid.levels) {
            CHECK(fails_without(spec, data, grid.param_offset + 2 * level.first_entry, 2 * level.size));
        }
        for (const Layer& layer : spec.layers) CHECK(fails_without(spec, data, layer.param_offset, layer.inputs));
    }
}

TEST_CASE("the check case of a random config fits fp16, passes in float and tells its rows apart") {
    for (std::uint32_t seed = 0; seed < 40; ++seed) {
        const RandomConfig random = random_config(seed);
        CAPTURE(random.json);
        const Spec spec = parse_spec(random.json, random.options);
        const CheckCase data = make_check_case(spec, 31, seed);
        CHECK(std::all_of(data.params.begin(), data.params.end(), [](float p) { return from_half(to_half(p)) == p; }));
        if (spec.precision == Precision::bf16) {
            CHECK(std::ranges::all_of(data.params, [](float p) { return from_bfloat(to_bfloat(p)) == p; }));
        }
        CHECK(std::all_of(data.expected.begin(), data.expected.end(), [](double y) { return std::abs(y) < 1000; }));

        std::vector<float> output = run(spec, data.params, data.input);
        CHECK(relative_error(output, data.expected) <= 5e-5);
        std::rotate(output.begin(), output.begin() + spec.n_outputs, output.end());
        CHECK(relative_error(output, data.expected) > data.tolerance);
    }
}

TEST_CASE("stacked exponentials stay small on every row") {
    const Spec spec = parse_spec(R"({"network": {"n_neurons": 2, "n_hidden_layers": 6, "activation": "Exponential",
                                                 "output_activation": "Exponential"}})",
                                 {.n_input_dims = 16, .n_output_dims = 1, .parts = Parts::network});
    const std::vector<double> outputs = make_check_case(spec, 3000, 2).expected;
    CHECK(*std::max_element(outputs.begin(), outputs.end()) < 100);
}

TEST_CASE("a level of one entry is judged by the size of the others, as its one sum may cancel") {
    const Spec spec = parse_spec(R"({"encoding": {"otype": "TiledGrid", "n_levels": 2, "n_features_per_level": 1,
                                                  "base_resolution": 2, "per_level_scale": 1024}})",
                                 {.n_input_dims = 3, .parts = Parts::encoding});
    const std::vector<double> want = {2, 2, 2, 2, 2, 2, 2, 2, 0.001, 0, 0, 0, 0, 0, 0, 0};
    std::vector<float> got(want.begin(), want.end());
    got[8] = 0.003F;
    CHECK(param_errors(spec, got, want).at(0).error == doctest::Approx(0.002 / 4));
    got[8] = 1;
    CHECK(param_errors(spec, got, want).at(0).error > 0.2);
}
