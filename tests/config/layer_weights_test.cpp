#include "ops/layer_weights.hpp"

#include "reading.hpp"
#include "reference/check_case.hpp"
#include "reference/evaluate.hpp"
#include "support/random_config.hpp"

#include <numeric>

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::test;

namespace {

/// One matrix of 16 by 16, with a single true row.
Spec one_layer(const std::string& encoding, int n_inputs) {
    return spec_of(
        Config::parse(R"({"network": {"n_hidden_layers": 0}, "encoding": )" + encoding + "}", {n_inputs, 1}));
}

/// Its weights count up from 0.
LayerWeights read_counting_layer(const Spec& spec) {
    std::vector<float> matrix(n_matrix_params(spec));
    std::iota(matrix.begin(), matrix.end(), 0.0F);
    return read_layer(spec, 0, matrix);
}

}  // namespace

TEST_CASE("padding becomes a bias, wherever it lies and whatever it holds") {
    using Floats = std::vector<float>;
    const LayerWeights harmonics = read_counting_layer(one_layer(R"({"otype": "SphericalHarmonics", "degree": 2})", 3));
    CHECK(harmonics.weights == Floats{12, 13, 14, 15});
    CHECK(harmonics.bias == Floats{66});

    const LayerWeights sum = read_counting_layer(one_layer(R"({"otype": "Composite", "reduction": "Sum", "nested": [
        {"otype": "Identity", "n_dims_to_encode": 14}, {"otype": "Identity"}]})",
                                                           28));
    CHECK(sum.inputs == 14);
    CHECK(sum.bias == Floats{2 * (14 + 15)});

    const LayerWeights mixed = read_counting_layer(one_layer(R"({"otype": "Composite", "nested": [
        {"otype": "Identity", "n_dims_to_encode": 1}, {"otype": "Grid", "n_levels": 1}]})",
                                                             3));
    CHECK(mixed.weights == Floats{0, 2, 3});
    CHECK(mixed.bias == Floats{1});
    CHECK(read_counting_layer(one_layer(R"({"otype": "Grid", "n_levels": 1})", 2)).bias.empty());
}

TEST_CASE("outputs survive copying the layers of a random config to other parameters") {
    for (std::uint32_t seed = 0; seed < 60; ++seed) {
        const RandomConfig random = random_config(seed);
        CAPTURE(random.json);
        const Spec spec = spec_of(Config::parse(random.json, random.options));
        reference::CheckCase data = reference::make_check_case(spec, 8, seed);
        std::vector<float> copy = data.params;
        std::vector<float> unchanged = data.params;
        std::fill_n(copy.begin(), n_network_params(spec), 7.0F);
        for (int i = 0; i < std::ssize(spec.layers); ++i) {
            const LayerWeights weights = read_layer(spec, i, data.params);
            write_layer(spec, i, weights, copy);
            write_layer(spec, i, weights, unchanged);
        }
        std::vector<float> output(data.expected.size());
        reference::evaluate(spec, copy, {data.input.data(), 8, spec.n_inputs}, {output.data(), 8, spec.n_outputs}, 1);
        CHECK(reference::relative_error(output, data.expected) <= 5e-5);
        CHECK(unchanged == data.params);
    }
}

TEST_CASE("a layer that does not fit is refused, and nothing changes") {
    const Spec spec = one_layer(R"({"otype": "Grid", "n_levels": 1})", 2);
    std::vector<float> matrix(256, 3);
    const auto check_write = [&](int index, const LayerWeights& weights, const std::string& message) {
        check_fails([&] { write_layer(spec, index, weights, matrix); }, message, ErrorKind::argument);
    };
    check_write(1, {}, "there is no layer 1");
    check_write(-1, {}, "there is no layer -1");
    check_write(0, {2, 1, {1, 2}}, "expected 1 outputs by 2 inputs, got 2 by 1");
    check_write(0, {1, 2, {1}}, "expected 2 weights, got 1");
    check_write(0, {1, 2, {1, 2}, {0, 0}}, "expected a bias of 1 values or none, got 2");
    check_write(0, {1, 2, {1, 2}, {5}}, "layer 0 cannot hold a bias");
    CHECK(matrix == std::vector<float>(256, 3));

    write_layer(spec, 0, {1, 2, {1, 2}, {0}}, matrix);
    CHECK(read_layer(spec, 0, matrix).weights == std::vector<float>{1, 2});
}
