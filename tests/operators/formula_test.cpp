// Formulas in kernels.
#include "operators/checks.hpp"
#include "stages/unit.hpp"

#include <cmath>

namespace kiln::test {
namespace {

/// Formulas ahead of a grid and of harmonics, among an MLP's inputs, between two MLPs, and after the last.
Config formulas_everywhere(std::vector<std::string> overrides = {}) {
    return graph_of(R"json(
        {"name": "reach", "otype": "Formula", "formula": "max(max_abs(3 * x - 1), 1)"},
        {"name": "inside", "otype": "Formula", "formula": "(3 * x - 1) * ((2 - 1 / reach) / reach) / 4 + 0.5"},
        {"name": "grid", "otype": "HashGrid", "input": "inside", "n_levels": 3, "base_resolution": 4, "log2_hashmap_size": 9},
        {"name": "trunk", "otype": "MLP", "input": "grid", "n_output_dims": 12, "n_neurons": 32, "n_hidden_layers": 1,
         "activation": {"formula": "sin(2 * z) * exp(-z * z)"}},
        {"name": "normal", "otype": "Formula", "formula": "[trunk[1:4] / (norm(trunk[1:4]) + 1), sigmoid(trunk[9:]) * trunk[0]]"},
        {"name": "heading", "otype": "Formula", "formula": "(d + 1) / norm(d + 1) / 2 + 0.5"},
        {"name": "view", "otype": "SphericalHarmonics", "input": "heading", "degree": 3},
        {"name": "terms", "otype": "Formula", "formula": "[dot(x, d), log(1 + d), pow(1 + x[0], i), cos(3 * i)]"},
        {"name": "head", "otype": "MLP", "input": ["normal", "view", "terms"], "n_output_dims": 4, "n_neurons": 16,
         "n_hidden_layers": 1, "activation": "Tanh"},
        {"name": "color", "otype": "Formula", "formula": "tanh(head[:3]) * sqrt(1 + head[3] * head[3]) + normal[0]"})json",
                    R"("color", "trunk[0]")", std::move(overrides));
}

std::string formula_loss(std::string_view text) {
    return "loss=" + nlohmann::json{{"otype", "Formula"}, {"formula", text}}.dump();
}

TEST_CASE("formulas fuse into the kernels beside them, and no text of theirs reaches the source") {
    const Config config = formulas_everywhere({formula_loss("abs(p - t)")});
    for (const auto operation : {detail::Operation::inference, detail::Operation::training}) {
        const auto schedule = make_schedule(operation, spec_of(config), detail::architecture_of(90));
        REQUIRE(schedule.plans.size() == 1);
        const detail::Plan& plan = schedule.plans.front();
        CHECK(plan.subgraph.nodes.size() == 10);
        const std::string source = generate_source(plan, kernels_of(plan).distinct);
        for (const char* text : {"reach", "trunk", "max_abs", "p - t"}) CHECK(source.find(text) == std::string::npos);
    }
}

TEST_CASE_TEMPLATE_DEFINE("formulas agree with the reference in every pass", On, formula_passes) {
    const std::string of_rows = formula_loss("[norm(p - t), [1, 2] * pow(p - t, 2)[1:3]]");
    const std::string of_elements = formula_loss("log(1 + pow(p - t, 2)) / (1 + stop_gradient(p * p))");
    const std::string kinked =
        R"json(network.activation={"formula": "select(z > 0.3, log(0.7 + z) + 0.3, max(z, -1))"})json";
    const char* wide =
        R"json({"name": "y", "otype": "MLP", "input": ["x", "d"], "n_output_dims": 100, "n_neurons": 16, "n_hidden_layers": 1},
        {"name": "unit", "otype": "Formula", "formula": "y / norm(y) + i"})json";
    const char* deformed =
        R"json({"name": "shift", "otype": "MLP", "input": ["x", "i"], "n_output_dims": 3, "n_neurons": 16, "n_hidden_layers": 1, "activation": "Tanh"},
        {"name": "moved", "otype": "Formula", "formula": "x + shift / 16"},
        {"name": "waves", "otype": "Composite", "input": ["moved", "d[0]"], "nested": [{"otype": "Frequency", "n_frequencies": 2, "n_dims_to_encode": 2}, {"otype": "OneBlob", "n_bins": 4}]},
        {"name": "y", "otype": "MLP", "input": "waves", "n_output_dims": 2, "n_neurons": 16, "n_hidden_layers": 1, "activation": "Tanh"})json";
    const char* waves = R"({"otype": "Frequency", "n_frequencies": 2})";
    check_cases<On>(
        {{formulas_everywhere({of_rows}), {}, true},
         {formulas_everywhere({of_elements, "precision=fp32"}), {86}},
         {formulas_everywhere({"precision=bf16", "input_range=[[0,2],[-1,1],[0,1],[3,4],[0,1],[0,1],[0,9]]"}),
          {80, {.gather = true, .bin_rows = true, .tiles = 1}}},
         {formulas_everywhere({"deterministic=true", of_rows}), {75, {.mlps_apart = true}}},
         {formulas_everywhere(), {90, {.gather = true, .sort_updates = true, .bin_rows = true, .tiles = 1}}},
         {encoded(2, waves, {kinked, of_elements})},
         {encoded(2, waves,
                  {kinked, of_rows, R"json(network.output_activation={"formula": "z / sqrt(1 + z * z)"})json"}),
          {90, {.at_least = detail::PlanKind::layered}}},
         {graph_of(wide, R"("unit")", {of_elements})},
         {graph_of(deformed, R"("y")")}});
}
TEST_CASE_TEMPLATE_INVOKE(formula_passes, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(formula_passes);

TEST_CASE_TEMPLATE_DEFINE("the branch that select does not take gives no NaN, but a NaN input does", On, untaken) {
    const Config config = graph_of(
        R"json({"name": "y", "otype": "Formula", "formula": "sum(select(x > 0, log(x) + sqrt(x) + 1 / x, x * x)) + norm(d) + max(i, 0)"})json",
        R"("y")");
    const Engine engine = On::engine();
    Model model(engine, config);
    const float nan = std::nanf("");
    const DeviceMatrix x(engine,
                         std::vector<float>{0, -3, 1, 0, 0, 0, -1, nan, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, nan}, 7);
    const DeviceMatrix y(engine, 3, 1);
    const DeviceMatrix dx(engine, 3, 7);
    model.infer_with_gradient(x.view(), y.view(), dx.view());
    const std::vector<float> values = y.read();
    CHECK(values[0] == 11);
    CHECK((std::isnan(values[1]) && std::isnan(values[2])));
    CHECK(distance(std::span<const float>(dx.read()).first(7), std::array<float, 7>{0, -6, 0.5F}) < 1e-6);

    if (std::is_same_v<On, OnEmulator> && !full_run()) return;
    const DeviceMatrix ones(engine, std::vector<float>(7, 1), 7);
    const DeviceMatrix one(engine, std::array{1.0F}, 1);
    model.backward_backward(x.rows(0, 1), one.view(), ones.view(), {.input_gradient = dx.rows(0, 1)});
    CHECK(distance(std::span<const float>(dx.read()).first(7), std::array<float, 7>{2, 2, 0.75F}) < 1e-6);
}
TEST_CASE_TEMPLATE_INVOKE(untaken, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(untaken);

}  // namespace
}  // namespace kiln::test
