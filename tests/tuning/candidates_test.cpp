// The tuner's candidates against the reference.
#include "schedule/candidates.hpp"
#include "support/random_checks.hpp"
#include "support/small_nerf.hpp"

#include <fmt/ranges.h>

#include <random>

namespace kiln::test {
namespace {

using detail::Candidate;

struct Trial {
    Config config;
    Candidate candidate;
    Passes passes;
    int compute_capability = 90;
};

template <class On>
void check_trials(const std::vector<Trial>& trials, std::int64_t emulated_rows) {
    in_parallel(trials.size(), [&](std::size_t number) {
        const auto& [config, candidate, passes, compute_capability] = trials[number];
        const Path path = Path{compute_capability, detail::choices_of(candidate).value()}.suited_to(config);
        const std::string report =
            engine_for<On>(config, path).check(config, {.rows = On::kIsGpu ? 0 : emulated_rows, .passes = passes});
        const std::string story = fmt::format("sm_{} with {}: {} gave {}", path.compute_capability,
                                              fmt::join(candidate, " "), config.json(), report);
        INFO(story);
        CHECK(nlohmann::json::parse(report).at("passed") == true);
    });
}

std::string fingerprint_with(const Trial& trial, const Candidate& candidate) {
    return fingerprint_of(make_schedule(detail::operations_of(trial.passes).front(), spec_of(trial.config),
                                        detail::architecture_of(trial.compute_capability),
                                        detail::choices_of(candidate).value()));
}

constexpr Passes kTraining = {.infer = false, .train = true, .backward = true};

TEST_CASE_TEMPLATE_DEFINE("the choices that only the tuner makes give right results", On, tuners_choices) {
    const Config narrow = Config::parse(R"({"n_input_dims": 3, "n_output_dims": 2, "encoding": {"otype": "Identity"},
                                           "network": {"n_neurons": 16, "n_hidden_layers": 1}})");
    const std::vector<Trial> trials = {
        {narrow, {"tiles=1", "warpgroups=12"}, {}},
        {narrow, {"warpgroups=8", "plan=streamed"}, {}},
        {narrow, {"warpgroups=5"}, kTraining},
        {small_config(), {"mma=sync", "plan=streamed", "lookups=apart", "tables=global"}, {}},
        {small_config(), {"mma=sync", "lookups=fused", "warpgroups=1"}, kTraining}};
    for (const Trial& trial : trials) {
        for (const std::string& choice : trial.candidate) {
            Candidate without = trial.candidate;
            without.erase(choice);
            CHECK_MESSAGE(fingerprint_with(trial, without) != fingerprint_with(trial, trial.candidate), choice,
                          " is idle");
        }
    }
    check_trials<On>(trials, 0);
}

TEST_CASE_TEMPLATE_INVOKE(tuners_choices, OnEmulator);
KILN_ALSO_ON_GPU(tuners_choices);

TEST_CASE_TEMPLATE_DEFINE("random candidates give right results on random configs", On, random_candidates) {
    std::vector<Trial> trials;
    for (std::uint32_t seed = 0; seed < (full_run() ? 24U : 2U); ++seed) {
        const RandomConfig drawn = random_config(seed + 1000);
        const Config config = seed % 6 == 5 ? small_nerf() : Config::parse(drawn.json, drawn.options);
        std::mt19937 random(seed);
        Candidate candidate;
        for (int step = 0; step < 4; ++step) {
            const std::vector<Candidate> near = detail::neighbours_of(candidate, detail::Operation::training, false);
            candidate = near[random() % near.size()];
        }
        const Passes passes =
            seed % 2 == 0 ? Passes{} : Passes{.infer = false, .backward = true, .second = seed % 8 == 3};
        trials.push_back({config, candidate, passes, path_number(seed / 2).compute_capability});
    }
    check_trials<On>(trials, 700);
}

TEST_CASE_TEMPLATE_INVOKE(random_candidates, OnEmulator);
KILN_ALSO_ON_GPU(random_candidates);

}  // namespace
}  // namespace kiln::test
