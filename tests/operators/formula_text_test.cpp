// What a formula's text means, on the cpu device.
#include "operators/checks.hpp"
#include "support/failure.hpp"

#include <cmath>
#include <numbers>

namespace kiln::test {
namespace {

Config formula(std::string_view text) {
    return graph_of(nlohmann::json{{"name", "y"}, {"otype", "Formula"}, {"formula", text}}.dump(), R"("y")",
                    {"precision=fp32"});
}

constexpr std::array<float, 7> kFormulaRow = {0.5F, -2, 3, 0.25F, 1, 4, 7};

std::vector<float> value_of_formula(std::string_view text, std::span<const float> row = kFormulaRow) {
    const Engine cpu = OnCpu::engine();
    return infer_rows(cpu, Model(cpu, formula(text)), row);
}

std::vector<float> gradient_of_formula(std::string_view text, std::span<const float> row = kFormulaRow) {
    const Engine cpu = OnCpu::engine();
    const DeviceMatrix x(cpu, row, 7);
    const DeviceMatrix y(cpu, 1, 1);
    const DeviceMatrix dx(cpu, 1, 7);
    Model(cpu, formula(text)).infer_with_gradient(x.view(), y.view(), dx.view());
    return dx.read();
}

TEST_CASE("a formula has the values of ordinary arithmetic") {
    const std::pair<const char*, std::vector<float>> cases[] = {
        {"i - 2 - 3 * x[0] / 4 / 2", {4.8125F}},
        {"-x * -2 + .5e1", {6, 1, 11}},
        {"- - -i", {-7}},
        {"x * d + i", {7.125F, 5, 19}},
        {"[x[1:], d[:2], (x + d)[2], pi * i]", {-2, 3, 0.25F, 1, 7, 7 * std::numbers::pi_v<float>}},
        {"[x < 0.5, x <= 0.5, x[0] > d, x[0] >= 0.5, d == 1, i != 7]", {0, 1, 0, 1, 1, 0, 1, 0, 0, 1, 0, 1, 0, 0}},
        {"1 + i > 2 * 4", {0}},
        {"[sum(x), norm(x[1:3] * 2), max_abs(x - 1), dot(x, d)]", {1.5F, std::sqrt(52.0F), 3, 10.125F}},
        {"[min(x, d), max(x, 0), clamp(x, -1, d)]", {0.25F, -2, 3, 0.5F, 0, 3, 0.25F, -1, 3}},
        {"[pow(x, 3), pow(d, 0.5), pow(2, x[1]), floor(-x)]", {0.125F, -8, 27, 0.5F, 1, 2, 0.25F, -1, 2, -3}},
        {"select(x > 0, d, abs(x))", {0.25F, 2, 4}},
        {"[exp(x[0]), log(i), sqrt(i), sin(i), cos(i), tanh(x[0]), sigmoid(x[1]), i / (exp(x[0]) + 1)]",
         {std::exp(0.5F), std::log(7.0F), std::sqrt(7.0F), std::sin(7.0F), std::cos(7.0F), std::tanh(0.5F),
          1 / (1 + std::exp(2.0F)), 7 / (std::exp(0.5F) + 1)}},
        {"\n\tstop_gradient( i )\r\n", {7}}};
    for (const auto& [text, want] : cases) {
        const std::string shown = text;
        CAPTURE(shown);
        const std::vector<float> got = value_of_formula(text);
        REQUIRE(got.size() == want.size());
        for (std::size_t i = 0; i < got.size(); ++i) CHECK(got[i] == doctest::Approx(want[i]).epsilon(1e-6));
    }
}

TEST_CASE("a formula's gradient is that of finite differences") {
    for (const char* text :
         {"sum(sin(x) * exp(d / 4) / (i + cos(x)))", "norm([x, i]) * max_abs(x * d) - dot(tanh(x), sigmoid(d))",
          "sum(pow(d, x) + pow(x, 2) + sqrt(d) * log(d + i))",
          "sum(select(x > 1, x * d, abs(x)) + clamp(x, -1, d + 1))"}) {
        CAPTURE(text);
        const std::vector<float> got = gradient_of_formula(text);
        for (std::size_t i = 0; i < got.size(); ++i) {
            constexpr float kStep = 0x1p-7F;
            std::array above = kFormulaRow;
            std::array below = kFormulaRow;
            above[i] += kStep;
            below[i] -= kStep;
            const float want = (value_of_formula(text, above)[0] - value_of_formula(text, below)[0]) / (2 * kStep);
            CHECK(got[i] == doctest::Approx(want).epsilon(3e-3));
        }
    }
    CHECK(gradient_of_formula("i * stop_gradient(i) + floor(i) + (i > 2)").back() == 7);
}

TEST_CASE("a mistake in a formula is named with its column") {
    const std::string deep = std::string(70, '(') + "x" + std::string(70, ')');
    std::string many = "x";
    for (int i = 0; i < 300; ++i) many += fmt::format("+{}", i);
    std::string wide = "[x]";
    for (int i = 0; i < 6; ++i) wide = fmt::format("[{0},{0},{0}]", wide);
    const std::array<std::string, 3> cases[] = {
        {"x +", "column 4", "expected a number, a name, \"(\" or \"[\", got the end"},
        {"(x + 1", "column 7", "\")\""},
        {"x 2", "column 3", "an operator"},
        {"x ^ 2", "column 3", "pow(x, y)"},
        {"x ** 2", "column 3", "pow(x, y)"},
        {"x × 2", "column 3", "\"×\""},
        {"2 * z", "column 5", "no input or node is named \"z\""},
        {"y + x", "column 1", "cycle"},
        {"x + relu(x)", "column 5", "a function among abs, sqrt"},
        {"max(x)", "column 1", "2 arguments, got 1"},
        {"d[0:2] + x", "column 8", "got 2 and 3"},
        {"x[3]", "column 3", "from 0 to 2"},
        {"x[1:1]", "column 5", "from 2 to 3"},
        {"x[-1]", "column 3", "whole number"},
        {"0 < x < 1", "column 7", "one comparison"},
        {"x * 1e39", "column 5", "32-bit float"},
        {"x * 1.2.3", "column 5", "a number"},
        {"x; asm(\"\")", "column 2", "\";\""},
        {"2 * pi", "formula", "constant"},
        {"", "column 1", "the end"},
        {deep, "column 65", "64 deep"},
        {many, "column", "256 operations"},
        {fmt::format("{0} * 2 * 3 * 4", wide), "column", "4096 columns"},
        {std::string(5000, ' ') + "x", "formula", "4096 characters"}};
    for (const auto& one : cases)
        check_failure(ErrorKind::config, {"nodes[0].formula", one[1], one[2]}, [&] { formula(one[0]); });
}

Config with_activation(std::string_view text) {
    return encoded(2, R"({"otype": "Identity"})", {"network.activation=" + nlohmann::json{{"formula", text}}.dump()});
}

TEST_CASE("an activation that restates a built-in one becomes that, and no other does") {
    const std::pair<const char*, const char*> cases[] = {{"max(z, 0)", "ReLU"},
                                                         {"select(z > 0, z, 0)", "ReLU"},
                                                         {"z * (0 < z)", "ReLU"},
                                                         {"(z + abs(z)) / 2", "ReLU"},
                                                         {"max(0.2 * z, z)", "LeakyReLU"},
                                                         {"1 / (1 + exp(-z))", "Sigmoid"},
                                                         {"z / (exp(-z) + 1)", "SiLU"},
                                                         {"sigmoid(z) * z", "SiLU"},
                                                         {"z", "None"},
                                                         {"clamp(z, 0, 6)", "Formula"},
                                                         {"z * (z > 1e-9)", "Formula"},
                                                         {"max(z, 0) * 2", "Formula"},
                                                         {"abs(z)", "Formula"},
                                                         {"1 / (1 + exp(z))", "Formula"},
                                                         {"max(z, 0) * z", "Formula"},
                                                         {"max(stop_gradient(z), 0)", "Formula"}};
    for (const auto& [text, name] : cases) {
        const Config config = with_activation(text);
        CHECK(fmt::format("{} is {}", text, spec_of(config).layers.front().activation.traits().name) ==
              fmt::format("{} is {}", text, name));
        CHECK(Config::parse(config.json(), {.strict = true}).json() == config.json());
    }
    CHECK(spec_of(with_activation("max(0.2 * z, z)")).layers.front().activation.parameter == 0.2F);
    check_failure(ErrorKind::config, {"finite at z = 0"}, [] { with_activation("sqrt(abs(z)) / z"); });
    check_failure(ErrorKind::config, {"one value"}, [] { with_activation("[z, z]"); });
    check_failure(ErrorKind::config, {"column 5", "expected z"}, [] { with_activation("exp(x)"); });
}

TEST_CASE("a loss is the mean of its formula's columns") {
    const auto with_loss = [](std::string_view text) {
        return graph_of(R"({"name": "y", "otype": "Identity", "input": "x"})", R"("y")",
                        {"precision=fp32", "loss=" + nlohmann::json{{"otype", "Formula"}, {"formula", text}}.dump()});
    };
    const Engine cpu = OnCpu::engine();
    const DeviceMatrix x(cpu, kFormulaRow, 7);
    const DeviceMatrix target(cpu, std::array{1.0F, 0.0F, 1.0F}, 3);
    const std::tuple<const char*, double, std::vector<float>> cases[] = {
        {"pow(p - t, 2)", 2.75, {-1 / 3.0F, -4 / 3.0F, 4 / 3.0F}},
        {"dot(p, t)", 3.5, {1, 0, 1}},
        {"[1, 3] * abs(p - t)[1:]", 4, {0, -0.5F, 1.5F}}};
    for (auto [text, loss, gradient] : cases) {
        Trainer trainer(Model(cpu, with_loss(text)));
        const DeviceMatrix dx(cpu, 1, 7);
        trainer.step(x.view(), target.view(), {.input_gradient = dx.view(), .optimize = false});
        CHECK(trainer.loss() == doctest::Approx(loss));
        gradient.resize(7);
        CHECK(distance(dx.read(), gradient) < 1e-6);
    }

    Trainer trainer(Model(cpu, with_loss("dot(p, t)")));
    check_failure(ErrorKind::argument, {"pdf", "row_weights"},
                  [&] { trainer.step(x.view(), target.view(), {.pdf = target.view()}); });
    check_failure(ErrorKind::argument, {"not a hyperparameter"},
                  [&] { trainer.set_hyperparameters({"loss.formula=p - t"}); });
    check_failure(ErrorKind::config, {"column 5", "the prediction"}, [&] { with_loss("p - y"); });
}

}  // namespace
}  // namespace kiln::test
