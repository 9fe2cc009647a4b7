#include "io/training.hpp"
#include "reference/check_case.hpp"
#include "support/failure.hpp"
#include "support/temp_dir.hpp"

#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <cstring>

namespace kiln::test {
namespace {

using nlohmann::json;

constexpr detail::reference::Recipe kRecipe{5};

Config config_with(const std::string& optimizer) {
    return Config::parse(R"({"encoding": {"otype": "Grid", "n_levels": 2, "base_resolution": 4},
                             "network": {"n_neurons": 16, "n_hidden_layers": 1}, "loss": {"otype": "L2"}})",
                         {.n_input_dims = 2, .n_output_dims = 3, .overrides = {"optimizer=" + optimizer}});
}

/// Five steps of training, and their snapshot.
struct Exported {
    explicit Exported(const std::string& optimizer) : trainer(Model(engine, config_with(optimizer))) {
        train(engine, trainer, kRecipe, 0, 5);
        trainer.save(checkpoint);
        export_snapshot(checkpoint, snapshot,
                        {.float_params = true, .log = [&](LogLevel, std::string_view text) { warnings += text; }});
        map = json::from_msgpack(std::ifstream(snapshot, std::ios::binary));
    }

    TempDir folder;
    std::filesystem::path checkpoint = folder.path() / "checkpoint";
    std::filesystem::path snapshot = folder.path() / "snapshot";
    Engine engine{{.device = "cpu"}};
    Trainer trainer;
    std::string warnings;
    json map;
};

/// Each key, with the size of its array if it has one.
std::string outline(const json& map) {
    std::string text;
    for (const auto& item : map.items()) {
        text += (text.empty() ? "" : " ") + item.key();
        if (item.value().is_binary()) text += ":" + std::to_string(item.value().get_binary().size());
    }
    return text;
}

}  // namespace

TEST_CASE("every optimizer's state has tiny-cuda-nn's keys, and survives the way there and back") {
    // The model has 672 parameters and two matrices.
    const std::pair<std::string, std::string> cases[] = {
        {R"({"otype":"SGD"})", "current_step learning_rate"},
        {R"({"otype":"Adam"})",
         "base_learning_rate current_step first_moments_binary:2688 param_steps_binary:2688 "
         "second_moments_binary:2688"},
        {R"({"otype":"Novograd"})",
         "base_learning_rate current_step first_moments_binary:2688 per_layer_second_moments_binary:8"},
        {R"({"otype":"ExponentialDecay","decay_start":1,"decay_interval":3})",
         "learning_rate learning_rate_factor nested"},
        {R"({"otype":"Ema"})", "nested weights_ema_binary:1344"},
        {R"({"otype":"Average","n_samples":3})", "nested weights_average_binary:1344 weights_samples_binary:4032"},
        {R"({"otype":"Lookahead"})", "nested weights_lookahead_binary:1344"},
        {R"({"otype":"Batched","batch_size_multiplier":3})",
         "averaged_gradients_binary:2688 averaged_gradients_half_binary:1344 current_step nested"},
        {R"({"otype":"Composite","nested":[{"otype":"Novograd","n_params_to_optimize":256},
                                           {"n_params_to_optimize":416}]})",
         "base_learning_rates learning_rate_factor nested"},
    };
    for (const auto& one : cases) {
        CAPTURE(one.first);
        Exported run(one.first);
        CHECK(outline(run.map.at("optimizer")) == one.second);

        import_snapshot(run.snapshot, run.checkpoint, {.config = config_with(one.first)});
        Trainer resumed = Trainer::load(run.engine, run.checkpoint);
        CHECK(resumed.status().steps == 5);
        // A snapshot holds averaged weights in place of the master ones.
        resumed.model().set_params(run.trainer.model().params());
        run.trainer.model().set_params(run.trainer.model().params());
        // Nor has it room for Novograd's second moments of a grid, which start again.
        if (one.first == R"({"otype":"Novograd"})") {
            CHECK(train(run.engine, resumed, kRecipe, 5, 2).front() ==
                  train(run.engine, run.trainer, kRecipe, 5, 2).front());
            continue;
        }
        CHECK(train(run.engine, resumed, kRecipe, 5, 3) == train(run.engine, run.trainer, kRecipe, 5, 3));
        CHECK(resumed.model().params() == run.trainer.model().params());
    }
}

TEST_CASE("a snapshot's learning rates carry their decays, and override the config's") {
    const auto tree = [](const std::string& first, const std::string& second) {
        return R"({"otype":"ExponentialDecay","decay_start":2,"decay_base":0.5,"nested":{"otype":"Composite","nested":[
            {"otype":"SGD","n_params_to_optimize":512,"learning_rate":)" +
               first + R"(},{"otype":"ExponentialDecay","n_params_to_optimize":160,"decay_start":0,"decay_base":0.25,
            "nested":{"learning_rate":)" +
               second + "}}]}}";
    };
    const Exported run(tree("0.125", "0.03125"));
    const json& composite = run.map.at("optimizer").at("nested");
    CHECK(composite.at("learning_rate_factor") == 0.5);
    CHECK(composite.at("base_learning_rates") == json::array({0.125, 0.03125}));
    CHECK(composite.at("nested").at(0).at("learning_rate") == 0.125 * 0.5);
    CHECK(composite.at("nested").at(1).at("nested").at("base_learning_rate") == 0.03125 * 0.5 * 0.25);

    import_snapshot(run.snapshot, run.checkpoint, {.config = config_with(tree("1", "1"))});
    CHECK(checkpoint_config(run.checkpoint).json() == run.trainer.model().config().json());
}

TEST_CASE("a snapshot's pooled gradients carry the loss scale") {
    const Exported run(R"({"otype":"Batched","batch_size_multiplier":4})");
    std::vector<float> pool(672);
    const auto& bytes = run.map.at("optimizer").at("averaged_gradients_binary").get_binary();
    std::memcpy(pool.data(), bytes.data(), bytes.size());
    // The fifth step is the only one in the pool.
    std::vector<double> want;
    for (const float gradient : run.trainer.model().gradients()) want.push_back(gradient * 128.0 / 4);
    CHECK(detail::reference::relative_error(pool, want) < 1e-6);
}

TEST_CASE("Shampoo's state is left out with a warning, and another optimizer's state is refused") {
    const Exported shampoo(R"({"otype":"Shampoo"})");
    CHECK_FALSE(shampoo.map.contains("optimizer"));
    CHECK(shampoo.warnings.find("Shampoo") != std::string::npos);

    const Exported sgd(R"({"otype":"SGD"})");
    check_failure(ErrorKind::io, {"optimizer/first_moments_binary: expected", "found none"},
                  [&] { import_snapshot(sgd.snapshot, sgd.checkpoint, {.config = config_with("{}")}); });
    import_snapshot(sgd.snapshot, sgd.checkpoint, {.config = config_with("{}"), .optimizer_state = false});
    CHECK(Trainer::load(sgd.engine, sgd.checkpoint).model().params() == sgd.trainer.model().params());
}

}  // namespace kiln::test
