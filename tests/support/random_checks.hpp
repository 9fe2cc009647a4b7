// Random configs against the reference, down every path of the planner.
#pragma once

#include "support/parallel.hpp"
#include "support/paths.hpp"
#include "support/random_config.hpp"

#include <nlohmann/json.hpp>

#include <set>

namespace kiln::test {

/// Names what a plan exercises.
inline void note_features(const detail::Plan& plan, std::set<std::string>& drawn) {
    const std::string kind(name_of(plan.kind));
    const std::string instruction(name_of(plan.instruction));
    drawn.insert({kind + " " + instruction, instruction + (plan.half_sums ? " fp16 sums" : " fp32 sums"),
                  instruction + " " + plan.architecture.name(), plan.unrolled_encoding ? "unrolled" : "rolled"});
    if (plan.source == detail::RowSource::direct) drawn.insert("direct rows");
    if (plan.find<detail::SquareStage>() != nullptr) drawn.insert("global tape");
    if (plan.find<detail::SegmentStage>() != nullptr) drawn.insert("segment " + instruction);
    const auto* chain = plan.find<detail::ChainStage>();
    if (chain != nullptr && !chain->summed.empty()) drawn.insert("shared tape " + instruction);
    for (const detail::AnyStage& stage : plan.stages) {
        std::visit(
            [&]<class Kind>(const Kind& one) {
                if constexpr (std::is_base_of_v<detail::LevelStage, Kind> || std::is_same_v<Kind, detail::FactorStage>)
                    drawn.insert(one.source(plan).name);
            },
            stage);
    }
}

inline void note_features(const detail::Schedule& schedule, std::set<std::string>& drawn) {
    for (const detail::Plan& plan : schedule.plans) note_features(plan, drawn);
}

/// The reference takes minutes over the rows that fill a large GPU with a wide network. That one uses only a part of
/// the GPU, so that fewer rows go past one wave of blocks.
template <class On>
Engine engine_for(const Config& config, const Path& path) {
    constexpr std::int64_t kWeightsTimesSms = 1'000'000;
    constexpr std::int64_t kManyWeights = 20'000;
    const std::int64_t weights = n_network_params(spec_of(config));
    if (!On::kIsGpu || weights < kManyWeights) return On::engine(path.compute_capability, path.choices);
    return gpu_engine(path.compute_capability, path.choices,
                      static_cast<int>(std::max<std::int64_t>(kWeightsTimesSms / weights, 3)));
}

/// Checks the configs of seeds 0 to `count`, and if it `goes_on`, those of later seeds that add a feature.
/// Returns the features drawn.
template <class On>
std::set<std::string> check_random_configs(std::uint32_t count, const Passes& passes, bool goes_on = true) {
    constexpr std::uint32_t kSeeds = 400;
    struct Case {
        std::uint32_t seed;
        RandomConfig random;
        Path path;
        Config config;
        Engine engine;
    };
    std::vector<Case> cases;
    std::set<std::string> drawn;
    for (std::uint32_t seed = 0; seed < (goes_on ? kSeeds : count); ++seed) {
        const std::size_t known = drawn.size();
        const RandomConfig random = random_config(seed);
        const Config config = Config::parse(random.json, random.options);
        const Path path = path_number(seed).suited_to(config);
        const Case& added = cases.emplace_back(Case{seed, random, path, config, engine_for<On>(config, path)});
        for (const auto& schedule :
             detail::Access::state(added.engine)->schedules(spec_of(added.config), {.passes = passes})) {
            note_features(schedule, drawn);
        }
        if (passes.train) drawn.insert(nlohmann::json::parse(config.json()).at("loss").at("otype").get<std::string>());
        if (!spec_of(config).input_ranges.empty()) drawn.insert("input_range");
        if (seed >= count && drawn.size() == known) cases.pop_back();
    }

    in_parallel(cases.size(), [&](std::size_t number) {
        const Case& drawn_case = cases[number];
        const std::uint32_t seed = drawn_case.seed;
        // The emulator is slow, so only some of its batches go past one wave of blocks.
        const auto rows = static_cast<std::int64_t>(On::kIsGpu || seed % 6 == 1 ? 0 : 129 + 7 * (seed % 32));
        const std::string report =
            drawn_case.engine.check(drawn_case.config, {.seed = seed, .rows = rows, .passes = passes});
        INFO("seed ", seed, " on ", drawn_case.path.name(), ": ", drawn_case.random.json, " gave ", report);
        CHECK(nlohmann::json::parse(report).at("passed") == true);
    });
    return drawn;
}

inline void check_every_path_drawn(const std::set<std::string>& drawn) {
    for (const char* feature :
         {"encoding none", "resident wgmma", "streamed wgmma", "layered wgmma", "resident mma.sync",
          "streamed mma.sync", "layered mma.sync", "resident fma", "streamed fma", "layered fma", "wgmma fp16 sums",
          "wgmma fp32 sums", "mma.sync fp16 sums", "mma.sync fp32 sums", "mma.sync sm_75", "mma.sync sm_100",
          "mma.sync sm_120", "unrolled", "input_range"}) {
        CHECK_MESSAGE(drawn.contains(feature), std::string(feature));
    }
}

}  // namespace kiln::test
