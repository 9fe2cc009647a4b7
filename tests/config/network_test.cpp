#include "ops/initial_params.hpp"
#include "ops/layer_weights.hpp"
#include "reading.hpp"
#include "support/failure.hpp"

#include <algorithm>
#include <cmath>

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::test;

namespace {

float largest(std::span<const float> values) {
    return std::max(std::ranges::max(values), -std::ranges::min(values));
}

}  // namespace

TEST_CASE("biases lie between the matrices and the grids, and start at zero") {
    const Spec spec = spec_of(Config::parse(R"({"encoding": {"otype": "Grid", "n_levels": 1, "base_resolution": 2},
        "network": {"n_neurons": [5, "7"], "bias": true, "skip_connections": [2, 1, 2]}})",
                                            three_to_four));
    std::vector<std::int64_t> layout;
    for (const Layer& layer : spec.layers) {
        layout.insert(layout.end(), {layer.inputs, layer.skip_inputs, layer.param_offset, layer.bias_offset});
    }
    CHECK(layout == std::vector<std::int64_t>{16, 0, 0, 595, 21, 16, 80, 600, 23, 16, 227, 607});
    CHECK(std::get<Grid>(encoding_in(spec).kind).param_offset == 623);
    CHECK(largest(std::span<const float>(initial_params(spec, 1)).subspan(595, 28)) == 0);
}

TEST_CASE("the layers of NeRF's trunk have PyTorch's shapes") {
    const Spec spec =
        spec_of(Config::parse(R"({"encoding": {"otype": "Frequency", "n_frequencies": 10, "include_input": true},
        "network": {"n_neurons": 256, "n_hidden_layers": 8, "bias": true, "skip_connections": [5]}})",
                              three_to_four));
    const std::vector<float> params(spec.n_params);
    std::vector<int> inputs;
    for (int i = 0; i < 9; ++i) inputs.push_back(read_layer(spec, i, params).inputs);
    CHECK(inputs == std::vector{63, 256, 256, 256, 256, 319, 256, 256, 256});
}

// The tests of the Python package measure the sphere.
TEST_CASE("a network that cannot start as a sphere says why") {
    const std::pair<std::string, std::string_view> cases[] = {{"network.bias=false", "bias"},
                                                              {"network.n_hidden_layers=0", "hidden layer"},
                                                              {"network.activation=Tanh", "ReLU or Softplus"},
                                                              {"network.output_activation=Tanh", "output_activation"},
                                                              {"encoding.include_input=false", "include_input"}};
    for (const auto& one : cases) {
        check_failure(ErrorKind::config, {"network.initialization", one.second}, [&] {
            Config::parse(R"({"encoding": {"otype": "Frequency", "include_input": true},
                              "network": {"initialization": "geometric", "bias": true}})",
                          {.n_input_dims = 3, .n_output_dims = 1, .overrides = {one.first}});
        });
    }
}

TEST_CASE("a Sine with a frequency starts as a SIREN does") {
    const Spec spec = spec_of(Config::parse(
        R"({"network": {"n_neurons": 256, "n_hidden_layers": 2, "activation": "Sine", "frequency": 30, "bias": true}})",
        {.n_input_dims = 2, .n_output_dims = 200, .parts = Parts::network}));
    const std::vector<float> params = initial_params(spec, 1);
    for (int i = 0; i < 3; ++i) {
        const LayerWeights layer = read_layer(spec, i, params);
        const double weight_bound = i == 0 ? 0.5 : std::sqrt(6.0 / 256) / 30;
        CHECK(std::abs(largest(layer.weights) / weight_bound - 0.98) <= 0.0201);
        CHECK(std::abs(largest(layer.bias) * std::sqrt(layer.inputs) - 0.98) <= 0.0201);
    }
}

TEST_CASE("a key that is off stays out of the resolved config") {
    const std::string json =
        Config::parse(R"({"network": {"activation": "Sine", "output_activation": "Softplus"}})", three_to_four).json();
    for (const char* key : {"bias", "skip_connections", "include_input", "frequency", "sharpness", "deterministic"}) {
        CHECK(json.find(key) == std::string::npos);
    }
    CHECK(warnings_of(R"({"encoding": {}, "network": {"slope": 0.2}})").size() == 1);
}

TEST_CASE("a network that cannot be built is refused with the cause") {
    const char* const cases[][2] = {
        {R"("n_neurons": [64, 0])", "n_neurons: expected an array of at most 256 integers from 1 to 16384, got [64,0]"},
        {R"("n_neurons": [[64]])", "n_neurons: expected an array"},
        {R"("n_neurons": [64, 32], "n_hidden_layers": 3)", "n_hidden_layers: expected 2 or null"},
        {R"("skip_connections": 4)", "skip_connections: expected an array"},
        {R"("skip_connections": [0])", "expected layers from 1 to 5"},
        {R"("skip_connections": [6])", "expected layers from 1 to 5"},
        {R"("skip_connections": [1], "n_hidden_layers": 0)", "no hidden layer"},
        {R"("bias": 1)", "bias: expected true or false"},
        {R"("activation": "Sine", "frequency": 0)", "frequency: expected a number above 0"},
        {R"("output_activation": "Softplus", "sharpness": -1)", "sharpness: expected a number above 0"},
        {R"("activation": "LeakyReLU", "slope": 2)", "slope: expected a number from 0 to 1"},
    };
    for (const auto& [members, message] : cases)
        check_refused(R"({"network": {)" + std::string(members) + "}}", message);
    check_refused(R"({"encoding": {"otype": "Grid", "fixed_point_pos": true, "include_input": true}})",
                  "include_input: expected false");
    check_refused(R"({"precision": "bf16", "accumulate": "fp16"})", "as the precision is bf16");
}
