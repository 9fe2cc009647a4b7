#include "base/half.hpp"
#include "cases.hpp"
#include "ops/layer_weights.hpp"

#include <doctest/doctest.h>

#include <cmath>

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::detail::reference;
using namespace kiln::test;

namespace {

float activated(const std::string& name, const std::string& setting, float z) {
    const Spec spec =
        parse_spec(R"({"network": {"n_neurons": [], "output_activation": ")" + name + "\"," + setting + "}}",
                   {.n_input_dims = 1, .n_output_dims = 1, .parts = Parts::network});
    std::vector<float> params(spec.n_params);
    params[0] = 1;
    return run(spec, params, std::vector{z}).front();
}

}  // namespace

TEST_CASE("activations follow their keys") {
    using doctest::Approx;
    CHECK(activated("Sine", R"("frequency": 30)", 0.1F) == Approx(std::sin(3.0)));
    CHECK(activated("Softplus", R"("sharpness": 1)", -1) == Approx(0.31326169));
    CHECK(activated("LeakyReLU", R"("slope": 0.25)", -2) == -0.5F);
    CHECK(activated("GELU", "", -1) == Approx(-0.15865525));
    CHECK(activated("ELU", "", -1) == Approx(-0.63212056));
    CHECK(activated("ELU", "", 3) == 3);
}

TEST_CASE("a skip connection takes the encoded input first, and the raw input leads that") {
    const Spec spec = parse_spec(R"({"encoding": {"otype": "Identity", "scale": 3, "include_input": true},
        "network": {"n_neurons": [2], "bias": true, "skip_connections": [1]}})",
                                 {1, 1});
    std::vector<float> params(spec.n_params, 9);
    write_layer(spec, 0, {2, 2, {1, 1, 0, -1}, {0.5, 1}}, params);
    write_layer(spec, 1, {1, 4, {1000, 100, 10, 1}, {0.25}}, params);
    // The features are 2 and 6, and the hidden values 8.5 and 0.
    CHECK(run(spec, params, std::vector{2.0F}).front() == 2000 + 600 + 85 + 0.25);
    CHECK(read_layer(spec, 1, params).bias == std::vector{0.25F});
}

TEST_CASE("views may hold bf16, which rounds to the nearest, ties to even") {
    const Spec spec = parse_spec(R"({"encoding": {"otype": "Identity", "offset": 1}})",
                                 {.n_input_dims = 5, .parts = Parts::encoding});
    // 2^-8, 3 * 2^-8, just above 2^-8, 2^127 and NaN.
    const std::vector<std::uint16_t> input{0x3B80, 0x3C40, 0x3B81, 0x7F00, 0x7F81};
    std::vector<std::uint16_t> output(5);
    evaluate(spec, {}, {input.data(), DType::bf16, 1, 5}, {output.data(), DType::bf16, 1, 5}, kAllLevels);
    CHECK(std::isnan(from_bfloat(output.back())));
    output.pop_back();
    CHECK(output == std::vector<std::uint16_t>{0x3F80, 0x3F82, 0x3F81, 0x7F00});
}

TEST_CASE("a deterministic model's sums have one order, whatever the machine") {
    const Spec spec = parse_spec(R"({"deterministic": true, "network": {"n_neurons": [8], "bias": true}})", {2, 3});
    constexpr std::size_t kTaskRows = 256;
    constexpr std::size_t kTasks = 13;
    const GradientCase data = make_gradient_case(spec, kTasks * kTaskRows, 1);
    // Calls this small start no thread.
    std::vector<float> in_turn(spec.n_params);
    for (std::size_t first = 0; first < kTasks * kTaskRows; first += kTaskRows) {
        backward(spec, data.params,
                 dense_batch(spec, std::span(data.input).subspan(2 * first, 2 * kTaskRows),
                             std::span(data.output_gradient).subspan(3 * first)),
                 in_turn, {});
    }
    CHECK(run_backward(spec, data.params, dense_batch(spec, data.input, data.output_gradient)).params == in_turn);
}
