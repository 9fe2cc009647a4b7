// Random graphs against the float64 reference.
#include "support/parallel.hpp"
#include "support/paths.hpp"
#include "support/random_graph.hpp"

#include <set>

namespace kiln::test {
namespace {

/// Most graphs take the planner's own way, which fuses them. The others are cut, or have a plan forced on them.
Path path_of(std::uint32_t seed, const Config& config) {
    Path path = path_number(seed).suited_to(config);
    if (seed % 4 != 3) path.choices = {.mlps_apart = seed % 8 == 1};
    return path;
}

template <class On>
void check_graphs(std::uint32_t first, std::uint32_t count, const Passes& passes) {
    in_parallel(count, [&](std::size_t number) {
        const auto seed = static_cast<std::uint32_t>(first + number);
        const std::string json = random_graph(seed);
        INFO("seed ", seed, ": ", json);
        const Config config = Config::parse(json);
        const Path path = path_of(seed, config);
        const std::string report =
            On::engine(path.compute_capability, path.choices)
                .check(config, {.seed = seed, .rows = On::kIsGpu ? 5000 + seed : 150 + seed, .passes = passes});
        INFO(path.name(), " gave ", report);
        CHECK(nlohmann::json::parse(report).at("passed") == true);
    });
}

constexpr std::uint32_t kQuickSeeds = 8;

TEST_CASE("the cpu device follows the reference through random graphs") {
    check_graphs<OnCpu>(0, 100, {.train = true, .second = true});
}

TEST_CASE_TEMPLATE_DEFINE("random graphs infer and train", On, first_order) {
    check_graphs<On>(0, On::kIsGpu || full_run() ? 40 : kQuickSeeds, {.train = true});
}
TEST_CASE_TEMPLATE_INVOKE(first_order, OnEmulator);
KILN_ALSO_ON_GPU(first_order);

TEST_CASE_TEMPLATE_DEFINE("random graphs have second derivatives", On, second_order) {
    check_graphs<On>(0, On::kIsGpu || full_run() ? 12 : 2, {.infer = false, .second = true});
}
TEST_CASE_TEMPLATE_INVOKE(second_order, OnEmulator);
KILN_ALSO_ON_GPU(second_order);

TEST_CASE("even the quick run's graphs are fused and cut, in inference and in training") {
    std::set<std::string> drawn;
    for (std::uint32_t seed = 0; seed < kQuickSeeds; ++seed) {
        const Config config = Config::parse(random_graph(seed));
        const Path path = path_of(seed, config);
        for (const auto operation : {detail::Operation::inference, detail::Operation::training}) {
            const auto schedule = make_schedule(operation, spec_of(config),
                                                detail::architecture_of(path.compute_capability), path.choices);
            const std::string pass(name_of(operation));
            if (schedule.n_subgraphs > 1) drawn.insert("cut " + pass);
            for (const detail::Plan& plan : std::span(schedule.plans).first(schedule.n_subgraphs)) {
                if (plan.subgraph.mlps().size() > 1) drawn.insert("fused " + pass);
            }
        }
    }
    CHECK(drawn.size() == 4);
}

TEST_CASE("a graph's resolved config reads back as the same graph, and every plan of it fits its architecture") {
    for (std::uint32_t seed = 0; seed < 100; ++seed) {
        INFO(random_graph(seed));
        const Config config = Config::parse(random_graph(seed), {.strict = true});
        const Config again = Config::parse(config.json(), {.strict = true});
        CHECK(again.json() == config.json());
        CHECK(again.n_params() == config.n_params());
        const Path path = path_number(seed).suited_to(config);
        const detail::Architecture architecture = detail::architecture_of(path.compute_capability);
        for (const detail::Plan& plan :
             make_schedule(detail::Operation::training, spec_of(config), architecture).plans) {
            for (const detail::AnyStage& stage : plan.stages)
                CHECK(shape_of(stage).shared_bytes <= architecture.shared_bytes);
        }
    }
}

}  // namespace
}  // namespace kiln::test
