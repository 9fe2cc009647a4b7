// Tuning from end to end, and what later models make of it.
#include "reference/check_case.hpp"
#include "support/failure.hpp"
#include "support/matrices.hpp"
#include "support/paths.hpp"
#include "support/temp_dir.hpp"
#include "tuning/scripted_gpu.hpp"

#include <nlohmann/json.hpp>

#include <cmath>

namespace kiln::test {
namespace {

using nlohmann::json;

constexpr std::int64_t kFew = 100;
constexpr std::int64_t kMany = 400;
constexpr std::int64_t kBetween = 200;  // By ratio.

/// Being deterministic leaves it few candidates, which is quicker.
Config tiny_config(std::vector<std::string> overrides = {}) {
    return Config::parse(R"({"n_input_dims": 3, "n_output_dims": 2, "deterministic": true,
                             "encoding": {"otype": "Identity"}, "network": {"n_neurons": 16, "n_hidden_layers": 1},
                             "loss": {"otype": "L2"}, "optimizer": {"otype": "Ema", "nested": {"otype": "Adam"}}})",
                         {.overrides = std::move(overrides)});
}

/// Few rows are quickest in blocks of 256 threads, and many in blocks of 1024.
double by_block_size(const Launched& launch) {
    return launch.threads == (launch.rows < kBetween ? 256 : 1024) ? 1e-3 : 2e-3;
}

/// The report on the first pass, with all the time that it needs.
json tune(const Engine& engine, const Config& config, TuneOptions options = {}) {
    options.rows = {kMany, kFew};
    options.seconds = 1e6;
    return json::parse(engine.tune(config, options)).at("passes").at(0);
}

json tuning_of(const Engine& engine, const Config& config) {
    json ranges = json::array();
    for (const auto& range :
         detail::Access::state(engine)->schedules(detail::Operation::inference, spec_of(config), {}))
        ranges.push_back({range.from_rows, range.candidate});
    return ranges;
}

const json untuned = json::parse("[[0, []]]");
const json tuned_by_block_size = json::parse(R"([[0, ["warpgroups=2"]], [200, ["warpgroups=8"]]])");

std::vector<float> outputs_of(const Engine& engine, const Model& model, std::int64_t rows) {
    return infer_rows(engine, model, detail::reference::make_input(spec_of(model.config()), rows, {7}));
}

TEST_CASE("later engines use the winner for each size of batch, unasked, and give the same bits") {
    const TempDir cache;
    const Config config = tiny_config();
    Script script{.seconds = by_block_size};
    std::vector<int> counts;
    const json report = tune(scripted_engine(script, {.cache_dir = cache.path()}), config,
                             {.progress = [&](const TuneProgress& now) { counts.push_back(now.candidates); }});
    CHECK(report.at("finished") == true);
    CHECK(counts.size() == report.at("candidates").size());
    CHECK(counts.back() == std::ssize(counts));
    CHECK(report.at("batches").at(0).at("rows") == kFew);
    CHECK(report.at("batches").at(0).at("default_us").get<double>() == doctest::Approx(2000));
    CHECK(report.at("batches").at(0).at("tuned_us").get<double>() == doctest::Approx(1000));

    const Engine later = scripted_engine(script, {.cache_dir = cache.path()});
    const Engine plain = scripted_engine(script, {.cache_dir = cache.path(), .untuned = true});
    CHECK(tuning_of(later, config) == tuned_by_block_size);
    CHECK(tuning_of(plain, config) == untuned);

    // Every plan has a copy of the weights, which must follow the averages of training.
    Trainer tuned_trainer{Model(later, config)};
    Trainer plain_trainer{Model(plain, config)};
    tuned_trainer.model().prepare();
    for (const auto& [engine, trainer] : {std::tie(later, tuned_trainer), std::tie(plain, plain_trainer)}) {
        const DeviceMatrix input(engine, detail::reference::make_input(spec_of(config), 64, {1}), 3);
        const DeviceMatrix target(engine, std::vector(128, 0.5F), 2);
        for (int step = 0; step < 3; ++step) trainer.step(input.view(), target.view());
    }
    for (const auto& [rows, threads] : {std::pair(kBetween - 1, 256), {kBetween, 1024}}) {
        const std::vector<float> expected = outputs_of(plain, plain_trainer.model(), rows);
        CHECK(script.launches.back().threads == 768);
        CHECK((outputs_of(later, tuned_trainer.model(), rows) == expected));
        CHECK(script.launches.back().threads == threads);
        CHECK((outputs_of(plain, Model(plain, config), rows) != expected));
    }

    SUBCASE("but not another GPU, nor a model that is not the same") {
        CHECK(tuning_of(later, tiny_config({"network.n_neurons=32"})) == untuned);
        CHECK(tuning_of(later, tiny_config({"deterministic=false"})) == untuned);
        CHECK(tuning_of(later, tiny_config({"optimizer.decay=0.5"})) == tuned_by_block_size);
        script.name = "Scripted 2";
        CHECK(tuning_of(later, config) == untuned);
    }
    SUBCASE("also from a folder that is only read") {
        const TempDir own;
        CHECK(tuning_of(scripted_engine(script, {.cache_dir = own.path(), .cache_read_dirs = {cache.path()}}),
                        config) == tuned_by_block_size);
    }
    SUBCASE("unless their kernels are gone and cannot be compiled") {
        script.needs_nvrtc = true;
        CHECK(tuning_of(scripted_engine(script, {.cache_dir = cache.path(), .cache_only = true}), config) == untuned);
        const auto broken = cache.write("libnvrtc.so.13", "not a library");
        CHECK(tuning_of(scripted_engine(script, {.cache_dir = cache.path(), .nvrtc = broken}), config) == untuned);
    }
    SUBCASE("until the entry is damaged or cleared") {
        const json entry = json::parse(list_cache({cache.path()})).at("entries").at(0);
        CHECK(entry.at("name") == "inference tuned for Scripted 1");
        std::ofstream(entry.at("file").get<std::string>(), std::ios::app) << "x";
        CHECK(tuning_of(later, config) == untuned);
        CHECK(json::parse(clear_cache({cache.path()})).at("removed") == 1);
    }
    SUBCASE("even after a second run that has no time") {
        later.tune(config, {.seconds = 1e-9, .rows = {kFew, kMany}});
        CHECK(tuning_of(later, config) == tuned_by_block_size);
    }
    SUBCASE("and a second run keeps only what still wins") {
        script.seconds = [](const Launched& launch) { return launch.threads == 768 ? 1e-3 : 0.985e-3; };
        CHECK(tune(later, config).at("candidates").at(1).at("choices") == json::array({"warpgroups=2"}));
        CHECK(tuning_of(later, config) == untuned);
    }
}

TEST_CASE("a candidate with wrong results never wins, however fast") {
    const TempDir cache;
    const Config config = tiny_config();
    Script script{.seconds = by_block_size,
                  .is_faulty = [](const Launched& launch) { return launch.threads == 1024 && launch.rows > kBetween; }};
    std::string warnings;
    const Engine engine =
        scripted_engine(script, {.cache_dir = cache.path(), .log = [&](LogLevel level, std::string_view message) {
                                     if (level == LogLevel::warning) warnings += message;
                                 }});
    tune(engine, config);
    CHECK(tuning_of(engine, config) == json::parse(R"([[0, ["warpgroups=2"]], [200, []]])"));
    CHECK(warnings.starts_with("tuning passes over warpgroups=8: at 399 rows its outputs differ"));
}

TEST_CASE("a candidate with wrong gradients never wins") {
    const TempDir cache;
    const Config config = small_config({"deterministic=true"});
    const auto is_global = [](const Launched& launch) { return launch.entry == "table_lookups"; };
    Script script{.seconds = [&](const Launched& launch) { return is_global(launch) ? 2e-3 : 1e-3; }};
    const Engine engine = scripted_engine(script, {.cache_dir = cache.path()});
    const TuneOptions backward = {.passes = {.infer = false, .backward = true}};
    CHECK(tune(engine, config, backward).at("batches").at(1).at("choices") == json::array({"tables=shared"}));

    script.is_faulty = [](const Launched& launch) { return launch.entry == "small_table_lookups"; };
    const json report = tune(engine, config, backward);
    CHECK(report.at("batches").at(1).at("choices").empty());
    CHECK(report.at("candidates").at(1).at("problem").get<std::string>().find("gradients") != std::string::npos);
}

TEST_CASE("rows of the sample are the ones that are timed, and may hold anything") {
    const TempDir cache;
    Script script;
    std::set<float> firsts;
    script.seconds = [&](const Launched& launch) {
        firsts.insert(launch.first_input);
        return 1e-3;
    };
    std::vector<float> sample(std::size_t{3} * 200, std::nanf(""));
    sample[0] = 5;
    sample[3 * kFew] = 6;
    const json report = tune(scripted_engine(script, {.cache_dir = cache.path()}), tiny_config(), {.sample = sample});
    CHECK(firsts == std::set{5.0F, 6.0F});
    for (const json& candidate : report.at("candidates")) CHECK(!candidate.contains("problem"));
}

TEST_CASE("a spent budget ends the search, and a callback that throws keeps nothing") {
    const TempDir cache;
    const Config config = tiny_config();
    Script script{.seconds = by_block_size};
    const Engine engine = scripted_engine(script, {.cache_dir = cache.path()});
    const auto stop = [](const TuneProgress& now) {
        if (now.candidates == 4) throw std::runtime_error("stop");
    };
    CHECK_THROWS_WITH(tune(engine, config, {.progress = stop}), "stop");
    CHECK(json::parse(list_cache({cache.path()})).at("entries").empty());

    const json report = json::parse(engine.tune(config, {.seconds = 1e-9, .rows = {kFew}})).at("passes").at(0);
    CHECK(report.at("finished") == false);
    CHECK(report.at("candidates").size() == 1);
}

TEST_CASE("tuning refuses what it cannot do, before any work") {
    const TempDir cache;
    const Config config = tiny_config();
    Script script;
    const auto refuses = [&](std::string_view phrase, const TuneOptions& options, EngineOptions engine = {},
                             ErrorKind kind = ErrorKind::argument) {
        if (engine.cache_dir.empty()) engine.cache_dir = cache.path();
        check_failure(kind, {phrase}, [&] { scripted_engine(script, engine).tune(config, options); });
    };
    refuses("no pass", {.passes = {.infer = false}});
    refuses("expected more than 0", {.seconds = std::nan("")});
    refuses("0 rows", {.rows = {0}});
    refuses("the limit is 4", {.rows = {1, 2, 3, 4, 5}});
    refuses("not whole rows", {.sample = std::vector(4, 0.0F)});
    refuses("debugger", {}, {.debug = true});
    refuses("cache-only", {}, {.cache_only = true});
    refuses("cannot write", {}, {.cache_dir = cache.write("file", "") / "cache"}, ErrorKind::io);
    CHECK(script.launches.empty());
    check_failure(ErrorKind::argument, {"tuning needs a GPU"}, [&] { Engine({.device = "cpu"}).tune(config); });
}

TEST_SUITE("gpu") {
    TEST_CASE("no candidate disagrees with the default, and the winners pass the check") {
        const TempDir cache;
        std::ignore = gpu_engine();  // It skips the run without one.
        const Engine engine({.cache_dir = cache.path()});
        const Passes passes = {.train = true, .backward = true, .second = true};
        for (const Config& config : {small_config(), small_config(extras)}) {
            const json report = json::parse(engine.tune(config, {.passes = passes, .seconds = 20}));
            for (const json& pass : report.at("passes")) {
                for (const json& candidate : pass.at("candidates"))
                    CHECK_MESSAGE(candidate.value("problem", "").find(" rows it") == std::string::npos,
                                  candidate.dump());
            }
            for (const std::int64_t rows : {1000, 140'000})
                CHECK(json::parse(engine.check(config, {.rows = rows, .passes = passes})).at("passed") == true);
        }
    }
}

}  // namespace
}  // namespace kiln::test
