// A formula is refused with a message, or it is sound: as a node, as an activation and as a loss.
#include "base/access.hpp"
#include "config/spec.hpp"
#include "fuzz/target.hpp"
#include "ops/formula_node.hpp"
#include "ops/limits.hpp"

#include <nlohmann/json.hpp>

namespace kiln::fuzz {
namespace {

std::vector<std::string> formula_seeds() {
    return {"z * ((2 - 1 / max(max_abs(z), 1)) / norm(z)) / 4 + .5e0",
            "[p[1:], t[:2], (p + t)[2], pi * sum(p), dot(p, t)]",
            "select(z > 0, log(1 + z), -sqrt(abs(z)) * floor(z))",
            "pow(p - t, 2) / (stop_gradient(p * p) + 1e-2)",
            "clamp(sin(z) * cos(z), -tanh(z), sigmoid(z)) + (z <= 1) * (z != 2)",
            "z / (1 + exp(-z))",
            "max(z, 0.01 * z)"};
}

/// Bytes alone seldom make a deep formula that is valid.
std::string mutate_formula(const std::string& input, Random& random) {
    constexpr const char* kAround[] = {"[{0},{0}]", "({0})[1:]",  "({0})*({0})",     "pow({0},3)", "pow(z,{0})",
                                       "norm({0})", "1/({0})+p",  "exp(-({0}))",     "-{0}",       "({0})>=t",
                                       "sum({0})",  "min({0},2)", "select({0},z,0)", "1e38*({0})"};
    if (one_in(2, random)) return mutate_bytes(input);
    return fmt::format(fmt::runtime(kAround[random() % std::size(kAround)]), input);
}

void check_formula(const detail::Formula& formula) {
    expect(std::ssize(formula.steps) <= 2 * detail::limits::kFormulaSteps, "a formula has few steps");
    const auto lies_before = [&](const detail::Slice& slice, std::size_t end) {
        return slice.node < end && slice.count > 0 && slice.first + slice.count <= formula.steps[slice.node].width;
    };
    for (std::size_t step = 0; step < formula.steps.size(); ++step) {
        for (const detail::Slice& operand : formula.steps[step].operands)
            expect(lies_before(operand, step), "a step reads earlier values");
    }
    expect(lies_before(formula.result, formula.steps.size()), "the result is a step's value");
    expect(formula.device_type().find_first_of("\";#\\") == std::string::npos, "its device code is a type");

    detail::FormulaValues<float> values(formula);
    const std::vector<float> inputs(formula.n_inputs, 0.75F);
    std::vector<float> gradient(inputs.size());
    values.add_input_gradient(std::vector<float>(values.evaluate(inputs.data()).size(), 1).data(), gradient.data());
}

bool accepts(const char* config_text, const char* place, std::string_view text) {
    nlohmann::json edited = nlohmann::json::parse(config_text);
    edited[nlohmann::json::json_pointer(place)] = text;
    const std::string json = edited.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    std::optional<Config> config;
    if (!succeeds([&] { config = Config::parse(json, {.n_input_dims = 3}); })) return false;
    expect(Config::parse(config->json()).json() == config->json(), "resolving again changes nothing");

    const detail::Spec& spec = *detail::Access::state(*config);
    detail::for_each_part_in<detail::FormulaNode>(
        spec, [](const detail::FormulaNode& node) { check_formula(*node.formula); });
    for (const detail::Layer& layer : spec.layers) {
        if (layer.activation.formula) check_formula(*layer.activation.formula);
    }
    if (spec.loss.formula) check_formula(*spec.loss.formula);
    return true;
}

bool run_formula(std::string_view text) {
    const bool as_node = accepts(R"({"inputs": [{"name": "z", "n_dims": 3}], "outputs": "y", "nodes": [
        {"name": "p", "otype": "Tanh", "input": "z"}, {"name": "t", "otype": "Formula", "formula": "p * z"},
        {"name": "f", "otype": "Formula"}, {"name": "y", "otype": "Formula", "formula": "[t, f]"}]})",
                                 "/nodes/2/formula", text);
    const char* plain = R"({"n_output_dims": 3, "encoding": {}, "network": {"n_hidden_layers": 1}})";
    const char* with_loss = R"({"n_output_dims": 3, "encoding": {}, "network": {}, "loss": {"otype": "Formula"}})";
    const bool as_activation = accepts(plain, "/network/activation/formula", text);
    return accepts(with_loss, "/loss/formula", text) || as_node || as_activation;
}

}  // namespace

const Target formula_target = {formula_seeds, mutate_formula, run_formula};

}  // namespace kiln::fuzz
