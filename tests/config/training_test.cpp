// The loss and the optimizer of a config, and reading a config again with edits.
#include "config/reload.hpp"
#include "reading.hpp"

#include <fmt/core.h>

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::test;

namespace {

/// Matrices of 128 and 128 parameters, then a table of 32.
std::string with_members(std::string_view members) {
    return fmt::format(R"({{"encoding": {{"otype": "DenseGrid", "n_levels": 1, "base_resolution": 4}},
                           "network": {{"n_neurons": 8, "n_hidden_layers": 1}}, {}}})",
                       members);
}

const ConfigOptions two_to_two{.n_input_dims = 2, .n_output_dims = 2};

Spec read_members(std::string_view members) {
    return spec_of(Config::parse(with_members(members), two_to_two));
}

}  // namespace

TEST_CASE("without a loss or an optimizer, a config trains with RelativeL2 and Adam") {
    const Spec spec = read_members("");
    CHECK(spec.loss.kind == LossKind::relative_l2);
    CHECK(std::get<Adam>(spec.optimizer.kind).beta2 == 0.999F);
    CHECK(spec.optimizer.n_params == 288);
    CHECK(spec.training_problem.empty());
    CHECK(spec.resolved_json.find(R"("beta2": 0.999,)") != std::string::npos);
    CHECK(warnings_of(with_members(""), two_to_two).empty());
    CHECK(read_members(R"("loss": {"otype": "huber"})").loss.delta == 1);
}

TEST_CASE("wrappers pass their slice on, and a composite shares it out") {
    const Config config = Config::parse(with_members(R"("optimizer": {
        "otype": "ExponentialDecay", "decay_end": 4294967295, "nested": {"otype": "Composite", "nested": [
            {"otype": "Shampoo", "n_params_to_optimize": 128, "cg_on_momentum": false},
            {"otype": "Composite", "n_params_to_optimize": 150, "nested": [
                {"otype": "sgd", "n_params_to_optimize": 128, "learning_rate": "0.5"},
                {"otype": "Ema", "n_params_to_optimize": 20}]}]}})"),
                                        two_to_two);
    const Spec spec = spec_of(with_overrides(config, {}, {}));
    CHECK(spec.resolved_json == config.json());
    REQUIRE(spec.training_problem.empty());
    CHECK(std::get<ExponentialDecay>(spec.optimizer.kind).decay_end == 4294967295);
    const std::vector<OptimizerSpec>& entries = spec.optimizer.nested.at(0).nested;
    CHECK_FALSE(std::get<Shampoo>(entries.at(0).kind).cg_on_momentum);
    CHECK(std::get<Sgd>(entries.at(1).nested.at(0).kind).learning_rate == 0.5F);
    const OptimizerSpec& innermost = entries.at(1).nested.at(1).nested.at(0);
    CHECK(std::holds_alternative<Adam>(innermost.kind));
    CHECK(innermost.first_param == 256);
    CHECK(innermost.n_params == 20);
}

TEST_CASE("a misspelt or missing training key is a warning") {
    CHECK(warnings_of(with_members(R"("loss": {"otype": "Huber", "detla": 2},
                                      "optimizer": {"otype": "Composite", "nested": [{"learning_rat": 1}]})"),
                      two_to_two) ==
          std::vector<std::string>{
              R"(config: loss.detla: unknown key, ignored; did you mean "delta"?)",
              "config: optimizer.nested[0].n_params_to_optimize: missing, so this optimizer updates nothing",
              R"(config: optimizer.nested[0].learning_rat: unknown key, ignored; did you mean "learning_rate"?)",
          });
}

TEST_CASE("a bad training value is refused") {
    const char* const cases[][2] = {
        {R"("loss": "L2")", "loss: expected an object"},
        {R"("loss": {"otype": 2})", "loss.otype: expected one of L2"},
        {R"("loss": {"otype": "Huber", "delta": 1e-60})", "loss.delta: expected a number above 0"},
        {R"("optimizer": {"learning_rate": -1})", "learning_rate: expected a number of 0 or more, got -1"},
        {R"("optimizer": {"otype": "EMA", "nested": {"beta1": 1}})", "optimizer.nested.beta1: expected a number of 0"},
        {R"("optimizer": {"otype": "Lookahead", "alpha": 1.5})", "alpha: expected a number from 0 to 1"},
        {R"("optimizer": {"otype": "ExponentialDecay", "decay_interval": 0})", "an integer from 1 to 4294967295"},
        {R"("optimizer": {"otype": "Average", "n_samples": 65537})", "an integer from 1 to 65536"},
        {R"("optimizer": {"otype": "Composite"})", "optimizer.nested: expected an array"},
    };
    for (const auto& [members, message] : cases) check_refused(with_members(members), message, two_to_two);

    std::string entries;
    for (int i = 0; i < 128; ++i) entries += R"({"otype": "Batched"},)";
    check_refused(R"({"optimizer": {"otype": "Composite", "nested": [)" + entries + "]}}", "at most 256 optimizers");
}

TEST_CASE("a loss or an optimizer that does not suit the model stops only training, also once reloaded") {
    const char* const cases[][2] = {
        {R"("loss": {"otype": "LogL1", "private": 1})", "config: loss: expected an otype among L2, "},
        {R"("loss": {"otype": "RelativeL2Luminance"})", "needs at least 3 outputs, not 2"},
        {R"("optimizer": {"otype": "EMA", "nested": {"otype": "AdamW", "private": 1}})", R"(got "AdamW")"},
        {R"("optimizer": {"otype": "Composite", "nested": [{"n_params_to_optimize": 130}]})",
         "optimizer.nested[0]: its parameters end at 130, inside the matrix that spans 128 to 256"},
        {R"("optimizer": {"otype": "Composite", "nested": [{"n_params_to_optimize": 289}]})",
         "add up to 289, but there are 288 parameters"},
        {R"("optimizer": {"otype": "Composite", "nested": [{"n_params_to_optimize": 256},
                                                           {"otype": "Shampoo", "n_params_to_optimize": 32}]})",
         "optimizer.nested[1]: Shampoo needs at least one matrix"},
    };
    for (const auto& [members, message] : cases) {
        const Spec spec = read_members(members);
        CAPTURE(spec.training_problem);
        CHECK(spec.training_problem.find(message) != std::string::npos);
        CHECK(warnings_of(with_members(members), two_to_two) ==
              std::vector{spec.training_problem + "; the model runs, but cannot be trained"});
        CHECK(spec.resolved_json.find("private") == std::string::npos);
        CHECK(spec_of(Config::parse(spec.resolved_json)).training_problem == spec.training_problem);
    }
}

TEST_CASE("an optimizer's state has limits") {
    const auto problem_of = [](int width, std::string_view optimizer) {
        const std::string json =
            fmt::format(R"({{"network": {{"n_neurons": {}}}, "optimizer": {{{}}}}})", width, optimizer);
        return spec_of(Config::parse(json, three_to_four)).training_problem;
    };
    CHECK(problem_of(1024, R"("otype": "Shampoo")").empty());
    CHECK(problem_of(1025, R"("otype": "Shampoo")").ends_with("up to 1024 rows and columns, not 1025"));
    CHECK(problem_of(1024, R"("otype": "Average", "n_samples": 4096)").empty());
    CHECK(problem_of(1024, R"("otype": "Average", "n_samples": 8192)").ends_with("the limit is 34359738368 values"));
}

TEST_CASE("overrides keep a config's parts and alignment") {
    const Config config =
        Config::parse(with_members(""), {.n_input_dims = 2, .parts = Parts::encoding, .alignment = 8});
    const Spec spec = spec_of(with_overrides(config, {"optimizer.learning_rate=0.25"}, {}));
    CHECK(spec.layers.empty());
    CHECK(spec.n_outputs == 8);
    CHECK(std::get<Adam>(spec.optimizer.kind).learning_rate == 0.25F);
    check_fails([&] { with_overrides(config, {"optimizer.beta1=2"}, {}); }, R"(override "optimizer.beta1=2")");
}
