#include "base/access.hpp"
#include "config/spec.hpp"
#include "schedule/schedule.hpp"
#include "schedule/workspace.hpp"
#include "stages/scratch.hpp"
#include "stages/unit.hpp"
#include "support/failure.hpp"
#include "support/random_config.hpp"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <map>

namespace kiln::detail {
namespace {

Spec network(int width, int layers, const std::vector<std::string>& overrides = {}) {
    const std::string json = fmt::format(R"({{"n_input_dims": 2, "encoding": {{"otype": "Frequency"}},
                                              "network": {{"n_neurons": {}, "n_hidden_layers": {}}}}})",
                                         width, layers);
    return *Access::state(Config::parse(json, {.n_output_dims = 3, .overrides = overrides}));
}

/// One encoding into one MLP has a single plan.
Plan make_plan(Operation operation, const Spec& spec, const Architecture& architecture,
               const PlanChoices& choices = {}) {
    const Schedule schedule = make_schedule(operation, spec, architecture, choices);
    REQUIRE(schedule.plans.size() == 1);
    return schedule.plans.front();
}

void check_limits(const Spec& spec) {
    for (const Architecture& architecture : known_architectures()) {
        if (spec.precision == Precision::bf16 && !architecture.bfloat16) continue;
        for (const Plan& plan :
             {make_plan(Operation::inference, spec, architecture), make_plan(Operation::training, spec, architecture),
              make_plan(Operation::second_order, spec, architecture)}) {
            for (const AnyStage& stage : plan.stages) {
                CHECK(shape_of(stage).shared_bytes <= architecture.shared_bytes);
                CHECK(shape_of(stage).threads <= 1024);
            }
            for (const MatrixPlan& matrix : plan.matrices) CHECK(matrix.panel_depth >= 16);
            // With their tangents, one block of rows of the very widest networks needs more.
            const ScratchLayout scratch(plan);
            const bool is_least =
                plan.operation == Operation::second_order && scratch.preferred_bytes() == scratch.least_bytes();
            CHECK((scratch.preferred_bytes() <= std::size_t{256} << 20 || is_least));
        }
    }
}

TEST_CASE("every plan fits its architecture") {
    for (std::uint32_t seed = 0; seed < 300; ++seed) {
        const test::RandomConfig random = test::random_config(seed);
        INFO(random.json);
        check_limits(*Access::state(Config::parse(random.json, random.options)));
    }
    for (const int width : {1, 64, 128, 129, 256, 257, 1000, 16384}) {
        CAPTURE(width);
        check_limits(network(width, 4));
        check_limits(network(width, 4, {"precision=fp32"}));
    }
    check_limits(network(64, 256));
    check_limits(network(16384, 1, {"n_input_dims=16384", "encoding.otype=Identity"}));
}

TEST_CASE("a NeRF trains in one launch even with little shared memory, and its scratch is bounded even if it is cut") {
    const Spec nerf = *Access::state(Config::parse(R"({"encoding": {"otype": "HashGrid"},
        "network": {"n_neurons": 64, "n_hidden_layers": 1}, "rgb_network": {"n_neurons": 64, "n_hidden_layers": 2},
        "dir_encoding": {"otype": "SphericalHarmonics"}})"));
    CHECK(make_schedule(Operation::training, nerf, architecture_of(86)).n_subgraphs == 1);
    for (const Operation operation : {Operation::inference, Operation::training, Operation::second_order}) {
        const Schedule cut = make_schedule(operation, nerf, architecture_of(86), {.mlps_apart = true});
        CHECK(cut.n_subgraphs > 1);
        CHECK(WorkspaceLayout(cut).bytes_for() <= std::size_t{256} << 20);
    }
}

TEST_CASE("the plan follows from the shape and the architecture") {
    const auto kind = [](const Spec& spec, int arch) {
        return make_plan(Operation::inference, spec, architecture_of(arch)).kind;
    };
    CHECK(kind(network(128, 5), 90) == PlanKind::resident);
    CHECK(kind(network(128, 5), 86) == PlanKind::streamed);
    CHECK(kind(network(256, 8), 90) == PlanKind::streamed);
    CHECK(kind(network(512, 2), 90) == PlanKind::streamed);
    CHECK(kind(network(513, 2), 90) == PlanKind::layered);
    for (const Architecture& architecture : known_architectures()) {
        const int arch = architecture.compute_capability;
        const Plan plan = make_plan(Operation::inference, network(64, 2), architecture);
        CHECK((plan.instruction == Instruction::wgmma) == (arch == 90));
        CHECK(plan.half_sums == (arch == 75 || arch == 86 || arch == 89 || arch == 120));
        CHECK_FALSE(make_plan(Operation::training, network(64, 2), architecture).half_sums);
        CHECK_FALSE(make_plan(Operation::inference, network(64, 2, {"accumulate=fp32"}), architecture).half_sums);
        CHECK(make_plan(Operation::inference, network(64, 2, {"accumulate=fp16"}), architecture).half_sums);
    }
}

TEST_CASE("many unlike layers are not written out in one kernel") {
    std::string widths = "128";
    for (int pair = 0; pair < 12; ++pair) widths += ",64,128";
    const std::string json = fmt::format(R"({{"network": {{"n_neurons": [{}]}}}})", widths);
    const Spec spec = *Access::state(Config::parse(json, {.n_input_dims = 2, .n_output_dims = 3}));
    CHECK(make_plan(Operation::training, spec, architecture_of(90)).kind == PlanKind::layered);
    CHECK(embedding_problem(spec).find("the limit is 2048") != std::string::npos);
    CHECK(embedding_problem(network(256, 256)).empty());
}

Plan grid_plan(Operation operation, int dims, const std::string& keys) {
    const Spec spec = network(
        64, 2, {fmt::format("n_input_dims={}", dims), fmt::format(R"(encoding={{"otype": "HashGrid", {}}})", keys)});
    return make_plan(operation, spec, architecture_of(90));
}

TEST_CASE("a hashed level that does not fit in shared memory is split") {
    const Plan plan = grid_plan(Operation::training, 2, R"("log2_hashmap_size": 16)");
    for (const LevelStage* stage :
         std::array<const LevelStage*, 2>{plan.find<GatherStage>(), plan.find<ScatterStage>()}) {
        REQUIRE(stage != nullptr);
        CHECK(stage->levels.front().parts == 1);
        CHECK(stage->levels.back().parts == 2);
    }
}

TEST_CASE("a large grid has its rows binned and its updates sorted, in one chunk of the usual size") {
    for (const int features : {1, 2, 4}) {
        CAPTURE(features);
        const std::string keys = fmt::format(R"("n_features_per_level": {}, "per_level_scale": 1.4)", features);
        CHECK(grid_plan(Operation::inference, 3, keys).binned_dims == 3);
        const Plan plan = grid_plan(Operation::training, 3, keys);
        CHECK(plan.sorted_params.size() == std::get<Grid>(grids_of(plan.subgraph.encoding).front()->kind).n_params);
        CHECK(ScratchLayout(plan).preferred_bytes() >= ScratchLayout(plan).bytes_for(1 << 18));
    }
}

TEST_CASE("lookups go level by level where the cache holds one level but not all") {
    const std::string keys = R"("n_features_per_level": 4, "log2_hashmap_size": )";
    CHECK(grid_plan(Operation::inference, 3, keys + "20").gathered_columns != 0);
    CHECK(grid_plan(Operation::inference, 3, keys + "22").gathered_columns == 0);
}

TEST_CASE("only inference interpolates in fp16") {
    CHECK(grid_plan(Operation::inference, 3, R"("n_levels": 4)").grid_choices.at(0).half_sums);
    CHECK_FALSE(grid_plan(Operation::inference, 5, R"("n_levels": 4)").grid_choices.at(0).half_sums);
    CHECK_FALSE(grid_plan(Operation::training, 3, R"("n_levels": 4)").grid_choices.at(0).half_sums);
}

TEST_CASE("updates are sorted only where scratch holds those of several levels") {
    const std::string keys = R"("n_features_per_level": 8, "per_level_scale": 1.4, "n_levels": )";
    CHECK(grid_plan(Operation::training, 3, keys + "8").sorted_params.size() != 0);
    CHECK(grid_plan(Operation::training, 3, keys + "16").sorted_params.size() == 0);
}

TEST_CASE("segments cover every weight once") {
    for (const int width : {48, 100, 128, 200, 256, 300, 512, 700}) {
        for (const char* bias : {"network.bias=false", "network.bias=true"}) {
            const Spec spec = network(width, 3, {bias});
            const Plan plan = make_plan(Operation::training, spec, architecture_of(90), {.global_tape = true});
            std::vector<int> counts(static_cast<std::size_t>(spec.n_params));
            const auto add = [&](const Layer& shape, int stride, int amount) {
                for (std::int64_t row = 0; row < shape.outputs; ++row) {
                    if (shape.bias) counts.at(shape.bias_offset + row) += amount;
                    for (int i = 0; i < shape.inputs; ++i) counts.at(shape.param_offset + row * stride + i) += amount;
                }
            };
            for (const Layer& layer : spec.layers) add(layer, layer.inputs, -1);
            const auto* stage = plan.find<SegmentStage>();
            REQUIRE(stage != nullptr);
            for (const SummedLayers& summed : stage->segments) {
                for (std::size_t i = 0; i < summed.shapes.size(); ++i)
                    add(summed.shapes[i], spec.layers[summed.first_layer + i].inputs, 1);
            }
            INFO(width, " with ", std::string(bias));
            CHECK(std::ranges::count(counts, 0) == spec.n_params);
        }
    }
}

TEST_CASE("every segment gets blocks, like ones equally many, and the partials have a copy for each") {
    for (const int width : {128, 200, 256, 512}) {
        const Spec spec = network(width, 6);
        const Plan plan = make_plan(Operation::training, spec, architecture_of(90));
        const auto* stage = plan.find<SegmentStage>();
        REQUIRE(stage != nullptr);
        const std::int64_t segments = std::ssize(stage->segments);
        for (const std::int64_t most_blocks : {1, 60, 114, 132, 264}) {
            const std::int64_t copies =
                stage->grid_size({kMostRowsPerLaunch, kMostRowsPerLaunch, most_blocks}).network_copies;
            for (std::int64_t rows = 256; rows <= 32768; rows += 256) {
                INFO(width, " wide, ", rows, " rows on ", most_blocks, " blocks");
                const GridSize size = stage->grid_size({rows, rows, most_blocks});
                CHECK(size.across == size.segments.first[segments]);
                CHECK(size.across <= std::max(most_blocks, segments));
                if (rows == 32768) CHECK(size.across > most_blocks - segments);
                std::map<int, int> blocks_by_cost;
                for (std::size_t i = 0; i < stage->segments.size(); ++i) {
                    const int blocks = size.segments.first[i + 1] - size.segments.first[i];
                    CHECK((blocks >= 1 && blocks <= copies));
                    CHECK(blocks == blocks_by_cost.try_emplace(stage->segments[i].cost, blocks).first->second);
                }
            }
        }
    }
}

TEST_CASE("architectures are named as users and NVRTC name them") {
    CHECK(parse_architecture("sm_90").target() == "sm_90a");
    CHECK(parse_architecture("sm_90a").wgmma);
    CHECK(parse_architecture("sm_121").shared_bytes == 99 * 1024);
    for (const char* name : {"sm_70", "sm_86a", "86", "sm_", "sm_86 ", "sm_99999999999"}) {
        test::check_failure(ErrorKind::argument, {"unknown architecture"}, [&] { parse_architecture(name); });
    }
    test::check_failure(ErrorKind::unavailable, {"sm_61", "sm_75"}, [] { architecture_of(61); });
}

TEST_CASE("the source holds no hyperparameter and none of a config's text") {
    const auto source = [](const Spec& spec) {
        const Plan plan = make_plan(Operation::training, spec, architecture_of(90));
        return generate_source(plan, kernels_of(plan).distinct);
    };
    CHECK(source(network(64, 2)) == source(network(64, 2, {"optimizer.learning_rate=0.5"})));
    CHECK(source(network(64, 2)) == source(network(64, 2, {"optimizer.otype=*/ oops"})));
    CHECK(source(network(64, 2)) != source(network(64, 3)));
}

}  // namespace
}  // namespace kiln::detail
