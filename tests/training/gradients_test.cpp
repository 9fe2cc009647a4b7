// Backward passes against tiny-cuda-nn's gradients and against the reference.
#include "support/matrices.hpp"
#include "support/random_checks.hpp"
#include "support/training_vectors.hpp"

namespace kiln::test {
namespace {

constexpr Passes kTraining = {.infer = false, .train = true, .backward = true};

TEST_CASE_TEMPLATE_DEFINE("every gradient vector passes, whatever the size of the output gradient", On, vectors) {
    const std::vector<std::string> names = gradient_vector_names();
    in_parallel(names.size(), [&](std::size_t number) {
        const std::string& name = names[number];
        std::vector<Path> paths = {path_number(number)};
        if (On::kIsGpu) paths.emplace_back();
        for (const Path& path : paths) {
            const Engine engine = On::engine(path.compute_capability, path.choices);
            constexpr float kFactors[] = {1, 1e-8F, 1e3F};
            for (std::size_t i = 0; i < (On::kIsGpu || full_run() ? 3 : 1); ++i) {
                const float factor = kFactors[(number + i) % 3];
                INFO(name, " times ", factor, " on ", path.name());
                check_gradient_vector(engine, name, factor);
            }
        }
    });
    CHECK(names.size() == 53);
}
TEST_CASE_TEMPLATE_INVOKE(vectors, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(vectors);

TEST_CASE_TEMPLATE_DEFINE("every loss vector passes", On, losses) {
    const std::vector<std::string> names = loss_vector_names();
    in_parallel(names.size(), [&](std::size_t number) {
        INFO(names[number]);
        check_loss_vector(On::engine(), names[number]);
    });
    CHECK(names.size() == 10);
}
TEST_CASE_TEMPLATE_INVOKE(losses, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(losses);

TEST_CASE_TEMPLATE_DEFINE("random configs have the reference's gradients", On, random) {
    const std::set<std::string> drawn = check_random_configs<On>(On::kIsGpu ? 112 : full_run() ? 42 : 10, kTraining);
    check_every_path_drawn(drawn);
    for (const char* feature : {"shared tape wgmma",
                                "shared tape mma.sync",
                                "shared tape fma",
                                "segment wgmma",
                                "segment mma.sync",
                                "segment fma",
                                "global tape",
                                "factor_gradients",
                                "small_table_lookups",
                                "table_lookups",
                                "small_table_gradients",
                                "table_gradients",
                                "sort_updates",
                                "settle_levels",
                                "L2",
                                "RelativeL2",
                                "RelativeL2Luminance",
                                "L1",
                                "RelativeL1",
                                "MAPE",
                                "SMAPE",
                                "Huber",
                                "CrossEntropy",
                                "Variance"}) {
        CHECK_MESSAGE(drawn.contains(feature), std::string(feature));
    }
}
TEST_CASE_TEMPLATE_INVOKE(random, OnEmulator);
KILN_ALSO_ON_GPU(random);

TEST_CASE_TEMPLATE_DEFINE("losses that couple or clip outputs work behind a network", On, coupled) {
    for (const char* loss : {"RelativeL2Luminance", "Huber"}) {
        const Config config = small_config({std::string("loss.otype=") + loss, "network.output_activation=Sigmoid"});
        const std::string report = On::engine().check(config, {.rows = 300, .passes = kTraining});
        INFO(report);
        CHECK(nlohmann::json::parse(report).at("passed") == true);
    }
}
TEST_CASE_TEMPLATE_INVOKE(coupled, OnEmulator);
KILN_ALSO_ON_GPU(coupled);

TEST_CASE_TEMPLATE_DEFINE("shapes that random configs seldom reach have the reference's outputs and gradients", On,
                          rare) {
    struct Shape {
        Path path;
        std::vector<std::string> edits;
    };
    const std::string identity = R"(encoding={"otype": "Identity"})";
    const Shape shapes[] = {
        {{90}, {identity, "n_input_dims=33", "network.n_neurons=64", "network.n_hidden_layers=2"}},
        {{86}, {identity, "n_input_dims=70"}},
        {{90, {.gather = true, .level_bytes = 600}}, {}},
        {{90}, {identity, "network.n_neurons=300", "network.n_hidden_layers=2", "network.bias=true"}},
        {{90}, {identity, "network.n_neurons=128", "network.bias=true", "deterministic=true"}},
        {{90, {.global_tape = true, .longest_segment = 3}}, {identity, "network.n_hidden_layers=40"}}};
    in_parallel(std::size(shapes), [&](std::size_t number) {
        const auto& [path, edits] = shapes[number];
        const std::string report =
            On::engine(path.compute_capability, path.choices)
                .check(small_config(edits), {.rows = On::kIsGpu ? 0 : 140, .passes = {.train = true}});
        INFO("shape ", number, " gave ", report);
        CHECK(nlohmann::json::parse(report).at("passed") == true);
    });
}
TEST_CASE_TEMPLATE_INVOKE(rare, OnEmulator);
KILN_ALSO_ON_GPU(rare);

TEST_CASE("planted faults in the backward pass fail the check") {
    const std::pair<Path, emulator::Fault> faults[] = {
        {{86}, {"training/block_gradients.cuh", "pass.tape.sync_team();", ""}},
        {{90, {.global_tape = true}}, {"training/slopes.cuh", "kBothHalves << pair % 16", "kBothHalves << pair % 4"}},
        {{90, {.global_tape = true}},
         {"training/segment.cuh", "ends.team_units, ends.own_units", "Units({1, 1}, 1), {Units({1, 1}, 1)}"}},
        {{86}, {"training/outer_product.cuh", "loaded[i % 2 * 2 + i / 2]", "loaded[i]"}},
        {{90, {.global_tape = true, .longest_segment = 0}},
         {"training/tape_gradients.cuh", "<kBuffers - 2>", "<kBuffers - 1>"}}};
    for (const auto& entry : faults) {
        INFO(entry.second.header, ": ", entry.second.right);
        const auto passes = [&](const std::optional<emulator::Fault>& fault) {
            const Engine engine = emulated_engine(entry.first.compute_capability, entry.first.choices, fault);
            return nlohmann::json::parse(engine.check(small_config(), {.rows = 300, .passes = kTraining}))
                       .at("passed") == true;
        };
        CHECK(passes({}));
        CHECK_FALSE(passes(entry.second));
    }
}

TEST_CASE("a fault in one small layer fails the check, even in bf16") {
    // The last layer has few weights, so a norm over all the matrices would hardly move.
    const Config config = small_config({"precision=bf16", "n_output_dims=1", "network.n_neurons=64"});
    const emulator::Fault fault{"training/block_gradients.cuh", "pass.tape.unit.value *",
                                "pass.tape.unit.value * (Matrix.outputs == 1 ? 0.6F : 1.0F) *"};
    const auto step = [&](const std::optional<emulator::Fault>& planted) {
        const Engine engine = emulated_engine(90, {}, planted);
        return nlohmann::json::parse(engine.check(config, {.rows = 300, .passes = {.infer = false, .train = true}}));
    };
    CHECK(step({}).at("passed") == true);
    const nlohmann::json report = step(fault);
    CHECK(report.at("passed") == false);
    CHECK(report.at("gradients").at(1).at("worst_block") == "layer 3");
}

TEST_CASE("a fault in a loss fails the check") {
    const Config config = small_config({"loss.otype=CrossEntropy", "network.output_activation=Sigmoid"});
    const auto passes = [&](const std::optional<emulator::Fault>& planted) {
        const std::string report =
            emulated_engine(90, {}, planted).check(config, {.rows = 100, .passes = {.infer = false, .train = true}});
        return nlohmann::json::parse(report).at("passed") == true;
    };
    CHECK(passes({}));
    CHECK_FALSE(passes({{"training/losses.cuh", "-target * reciprocal", "-reciprocal"}}));
}

TEST_CASE("a loss that is a tenth too large fails the check, even in bf16") {
    const emulator::Fault fault{"training/seed.cuh", "double{loss_}", "1.1 * loss_"};
    const auto passes = [&](const std::optional<emulator::Fault>& planted) {
        const Config config = small_config({"precision=bf16", "n_output_dims=1", "network.n_neurons=64"});
        const std::string report =
            emulated_engine(90, {}, planted).check(config, {.rows = 100, .passes = {.infer = false, .train = true}});
        return nlohmann::json::parse(report).at("passed") == true;
    };
    CHECK(passes({}));
    CHECK_FALSE(passes(fault));
}

TEST_CASE("a check that can compare nothing fails, and says why") {
    const Config config = small_config({"loss.otype=CrossEntropy", "n_output_dims=24"});
    const auto report =
        nlohmann::json::parse(OnCpu::engine().check(config, {.passes = {.infer = false, .train = true}}));
    CHECK(report.at("passed") == false);
    CHECK(report.at("problem").get<std::string>().find("output_activation") != std::string::npos);
}

}  // namespace
}  // namespace kiln::test
