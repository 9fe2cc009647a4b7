// Which candidates the tuner lists, and where its search ends. Times are made up.
#include "schedule/search.hpp"

#include "schedule/workspace.hpp"
#include "support/paths.hpp"
#include "support/small_nerf.hpp"

#include <functional>

namespace kiln::test {
namespace {

using detail::Candidate;
using detail::Operation;
using detail::Search;

using Times = std::function<std::vector<double>(const Candidate&)>;

std::vector<Search::Entrant> run_search(Search& search, const Times& times, std::size_t at_once = 1) {
    std::vector<Search::Entrant> all;
    for (auto entrants = search.opening(); !entrants.empty(); entrants = search.next(at_once)) {
        if (!all.empty()) REQUIRE(entrants.size() <= at_once);
        for (const Search::Entrant& entrant : entrants) search.record(entrant.candidate, times(entrant.candidate));
        std::ranges::move(entrants, std::back_inserter(all));
    }
    return all;
}

/// All that lie one choice from the planner's own.
std::vector<Search::Entrant> first_round(const Config& config, Operation operation, int compute_capability = 90) {
    Search search({operation, spec_of(config), detail::architecture_of(compute_capability)});
    return run_search(search, [](const Candidate&) { return std::vector{1.0}; });
}

std::set<std::string> choices_in(std::span<const Search::Entrant> entrants) {
    std::set<std::string> choices;
    for (const Search::Entrant& entrant : entrants) choices.insert(entrant.candidate.begin(), entrant.candidate.end());
    return choices;
}

TEST_CASE("the search combines choices, for each size of batch by itself, and times no schedule twice") {
    const Config config = small_config();
    const auto times = [](const Candidate& candidate) {
        const auto gain = [&](const char* choice) { return candidate.contains(choice) ? 0.8 : 1; };
        const double drag = 1 + 0.02 * static_cast<double>(candidate.size());
        return std::vector{drag * gain("warpgroups=2") * gain("mma=sync"),
                           drag * gain("lookups=apart") * gain("tables=global") * gain("tiles=1")};
    };
    for (const std::size_t at_once : {1, 8}) {
        Search search({Operation::inference, spec_of(config), detail::architecture_of(90), {}, 2});
        const std::vector<Search::Entrant> tried = run_search(search, times, at_once);
        CHECK(tried.front().candidate.empty());
        CHECK(search.fastest(0) == Candidate{"mma=sync", "warpgroups=2"});
        CHECK(search.fastest(1) == Candidate{"lookups=apart", "tables=global", "tiles=1"});
        std::set<std::string> fingerprints;
        for (const Search::Entrant& entrant : tried)
            CHECK(fingerprints.insert(fingerprint_of(entrant.schedule)).second);
    }
}

TEST_CASE("a gain within the noise does not lead, and earlier winners come right after the default") {
    const Config config = small_config();
    const Candidate earlier = {"mma=sync", "tiles=1"};
    Search search({Operation::inference, spec_of(config), detail::architecture_of(90), {}, 1, {earlier}});
    const auto tried = run_search(search, [](const Candidate& one) { return std::vector{one.empty() ? 1 : 0.995}; });
    CHECK(tried.at(1).candidate == earlier);
    CHECK(search.fastest(0).empty());
}

TEST_CASE("every choice changes some schedule, and none is listed where it would change nothing") {
    const Config split_levels =
        small_config({"encoding.nested.0.log2_hashmap_size=16", "encoding.nested.0.n_levels=9"});
    const Config shallow = small_config({"network.n_neurons=32", "network.n_hidden_layers=1"});
    const Config narrow = small_config({"encoding.nested.1.n_bins=2", "network.n_neurons=16"});
    const Config mixed_levels =
        small_config({"encoding.nested.0.log2_hashmap_size=20", "encoding.nested.0.n_levels=9"});
    const Config tiny = Config::parse(R"({"n_input_dims": 3, "n_output_dims": 1, "encoding": {"otype": "Identity"},
                                         "network": {"n_neurons": 16, "n_hidden_layers": 1}})");
    const Config binned = Config::parse(R"({"n_input_dims": 3, "n_output_dims": 1, "network": {"n_hidden_layers": 1},
                                           "encoding": {"otype": "HashGrid", "per_level_scale": 1.4}})");
    std::set<std::string> listed;
    for (const Config& config :
         {small_config(), split_levels, shallow, narrow, mixed_levels, tiny, binned, small_nerf()}) {
        for (const Operation operation : {Operation::inference, Operation::training}) {
            for (const int compute_capability : {86, 90})
                listed.merge(choices_in(first_round(config, operation, compute_capability)));
        }
    }
    for (const Candidate& one : detail::neighbours_of({}, Operation::training, false))
        CHECK_MESSAGE(listed.contains(*one.begin()), *one.begin());

    const std::set<std::string> of_tiny = choices_in(first_round(tiny, Operation::inference, 86));
    for (const char* idle : {"mma=sync", "lookups=apart", "tables=global", "weight_gradients=squares", "mlps=apart"})
        CHECK_MESSAGE(!of_tiny.contains(idle), std::string(idle));
    CHECK(!detail::choices_of({"tiles=3"}));
}

TEST_CASE("a deterministic model keeps its arithmetic, its order of sums and its workspace") {
    const Config config = small_config({"deterministic=true"});
    CHECK(choices_in(first_round(config, Operation::training)) ==
          std::set<std::string>{"tables=global", "tables=shared"});
    CHECK(first_round(config, Operation::second_order).size() == 1);
    const std::vector<Search::Entrant> inference = first_round(config, Operation::inference);
    CHECK(inference.size() > 3);
    for (const auto& [candidate, schedule] : inference) {
        CHECK(schedule.main_plan().instruction == detail::Instruction::wgmma);
        CHECK(detail::WorkspaceLayout(schedule).bytes_for() == 0);
    }
}

}  // namespace
}  // namespace kiln::test
