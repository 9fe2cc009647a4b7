// 16-bit models compute some activations by polynomials, which must hold far outside the range that they were fitted
// to.
#include "support/matrices.hpp"
#include "support/paths.hpp"

#include <fmt/core.h>

#include <cmath>
#include <limits>
#include <numbers>

namespace kiln::test {
namespace {

/// From 2^-12 to 2^15 on both sides, each exact in fp16 and bf16.
std::vector<float> arguments() {
    std::vector<float> all = {0};
    for (int exponent = -12; exponent < 15; ++exponent) {
        for (int step = 0; step < 16; ++step) {
            all.push_back(std::ldexp(1 + static_cast<float>(step) / 16, exponent));
            all.push_back(-all.back());
        }
    }
    return all;
}

/// A model whose output is the activation of its input.
Model bare(const Engine& engine, std::string_view activation, std::string_view precision) {
    const std::string json =
        fmt::format(R"({{"precision": "{}", "network": {{"n_hidden_layers": 0, "output_activation": "{}"}}}})",
                    precision, activation);
    Model model(engine, Config::parse(json, {.n_input_dims = 1, .n_output_dims = 1, .parts = Parts::network}));
    model.set_layer(0, {.outputs = 1, .inputs = 1, .weights = {1}});
    return model;
}

struct Formula {
    std::string name;
    double (*value)(double);
};

TEST_CASE_TEMPLATE_DEFINE("GELU and Softplus follow their formulas over the whole range", On, formulas) {
    const Formula all[] = {
        {"GELU", [](double z) { return z * std::erfc(-z / std::numbers::sqrt2) / 2; }},
        {"Softplus", [](double z) { return std::max(z, 0.0) + std::log1p(std::exp(-10 * std::abs(z))) / 10; }}};
    const Engine engine = On::engine();
    const std::vector<float> input = arguments();
    for (const Formula& formula : all) {
        for (const std::string precision : {"fp16", "bf16", "fp32"}) {
            const Model model = bare(engine, formula.name, precision);
            const std::vector<float> output = infer_rows(engine, model, input);
            for (std::size_t i = 0; i < input.size(); ++i) {
                INFO(formula.name, " of ", input[i], " in ", precision);
                // A fifth of what fp16 rounds away at most, or its smallest step.
                const double want = formula.value(input[i]);
                CHECK(std::abs(output[i] - want) <= 1e-4 * std::abs(want) + 6e-8);
            }
            CHECK(std::isnan(infer_rows(engine, model, std::vector{std::numeric_limits<float>::quiet_NaN()})[0]));
        }
    }
}
TEST_CASE_TEMPLATE_INVOKE(formulas, OnEmulator);
KILN_ALSO_ON_GPU(formulas);

TEST_CASE_TEMPLATE_DEFINE("two logistics that share a reciprocal are each right, however far apart", On, paired) {
    const Formula all[] = {{"Sigmoid", [](double z) { return 1 / (1 + std::exp(-z)); }},
                           {"SiLU", [](double z) { return z / (1 + std::exp(-z)); }}};
    const Engine engine = On::engine();
    const std::vector<float> some = arguments();
    std::vector<float> input;
    for (std::size_t i = 0; i < some.size(); ++i) input.insert(input.end(), {some[i], some[i * 101 % some.size()]});
    for (const Formula& formula : all) {
        const std::string json =
            fmt::format(R"({{"network": {{"n_hidden_layers": 1, "n_neurons": 2, "activation": "{}"}}}})", formula.name);
        Model model(engine, Config::parse(json, {.n_input_dims = 2, .n_output_dims = 2, .parts = Parts::network}));
        for (const int layer : {0, 1}) model.set_layer(layer, {.outputs = 2, .inputs = 2, .weights = {1, 0, 0, 1}});
        const std::vector<float> output = infer_rows(engine, model, input);
        for (std::size_t i = 0; i < input.size(); ++i) {
            INFO(formula.name, " of ", input[i], " beside ", input[i ^ 1]);
            // A hidden value is rounded to fp16.
            const double want = formula.value(input[i]);
            CHECK(std::abs(output[i] - want) <= 5e-4 * std::abs(want) + 6e-8);
        }
    }
}
TEST_CASE_TEMPLATE_INVOKE(paired, OnEmulator);
KILN_ALSO_ON_GPU(paired);

}  // namespace
}  // namespace kiln::test
