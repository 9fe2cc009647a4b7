// Reading graphs, and instant-ngp's NeRFs.
#include "reading.hpp"
#include "support/small_nerf.hpp"
#include "support/temp_dir.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace kiln::test {
namespace {

/// The small NeRF with one piece of its text replaced, so that lines stay where they were.
std::string nerf_with(std::string_view old, std::string_view replacement) {
    std::string text(kSmallNerf);
    return text.replace(text.find(old), old.size(), replacement);
}

std::string chain_of(int nodes, int width) {
    nlohmann::json graph = {{"inputs", {{{"name", "n0"}, {"n_dims", width}}}}, {"outputs", fmt::format("n{}", nodes)}};
    for (int i = 1; i <= nodes; ++i)
        graph["nodes"].push_back(
            {{"name", fmt::format("n{}", i)}, {"otype", "Tanh"}, {"input", fmt::format("n{}", i - 1)}});
    return graph.dump();
}

constexpr std::string_view kNgp = R"({
    "encoding": {"otype": "HashGrid", "n_levels": 8, "n_features_per_level": 4, "log2_hashmap_size": 19, "base_resolution": 16},
    "network": {"otype": "FullyFusedMLP", "n_neurons": 64, "n_hidden_layers": 1},
    "dir_encoding": {"otype": "Composite", "nested": [{"n_dims_to_encode": 3, "otype": "SphericalHarmonics", "degree": 4}, {"otype": "Identity"}]},
    "rgb_network": {"otype": "FullyFusedMLP", "n_neurons": 64, "n_hidden_layers": 2}
})";

TEST_CASE("a graph's matrices come first, then its biases, and then its tables") {
    std::vector<std::string> names;
    std::int64_t offset = 0;
    const Config config = small_nerf({.overrides = {"nodes.geometry.bias=true", "nodes.features.n_levels=2"}});
    for (const ParamBlock& block : config.blocks()) {
        names.push_back(fmt::format("{} {}x{}", block.name, block.rows, block.cols));
        CHECK(block.offset == std::exchange(offset, offset + block.rows * block.cols));
    }
    CHECK(offset == config.n_params());
    CHECK(names == std::vector<std::string>{"geometry.weights0 32x16", "geometry.weights1 16x32",
                                            "color.weights0 64x32", "color.weights1 64x64", "color.weights2 16x64",
                                            "geometry.bias0 1x32", "geometry.bias1 1x16", "features.level0 64x4",
                                            "features.level1 256x4"});
    check_fails([&] { (void)config.block("color.weight0"); }, "color.weights0", ErrorKind::argument);
}

TEST_CASE("a fault in a graph is named with its path and line") {
    const auto check = [](std::string_view old, std::string_view replacement,
                          std::initializer_list<const char*> phrases) {
        const TempDir folder;
        const auto file = folder.write("nerf.json", nerf_with(old, replacement));
        for (const char* phrase : phrases) check_fails([&] { Config::load(file); }, phrase);
    };
    check(R"("input": "features")", R"("input": "color")",
          {"nodes[1].input", "cycle: geometry reads color, which reads geometry", "line 5"});
    check(R"("input": "features")", R"("input": "geometry")", {"cycle: geometry reads geometry"});
    check(R"("input": "features")", R"("input": "view")", {"view comes later", "line 5"});
    check(R"("view"])", R"("veiw"])", {"nodes[3].input", R"(did you mean "view")", "line 7"});
    check("geometry[0]", "geometry[16]", {"nodes[4].input", "out of range: geometry has 16 columns", "line 8"});
    check("geometry[0]", "geometry[3:3]", {"names no column"});
    check("geometry[0]", "geometry[-1]", {"expected name, name[i] or name[a:b]"});
    check(R"(["color", "density"])", R"("color")", {"nodes[4]", "no output depends on the node density", "line 8"});
    check(R"(["color", "density"])", R"(["color", "density", "position"])", {"position is an input"});
    check(R"("name": "view")", R"("name": "features")", {"nodes[2].name", "already the name"});
    check(R"("name": "view")", R"("name": "a*/b")", {"letters, digits and _"});
    check(R"("nodes")", R"("node")", {"nodes: expected an array"});
    check(R"("n_output_dims": 3,)", "", {"nodes[3].n_output_dims"});
    check(R"("input": "direction")", R"("input": "direction[0:2]")", {"nodes[2]", "3"});
}

TEST_CASE("graphs have limits on their nodes and widths") {
    CHECK(Config::parse(chain_of(256, 256)).n_output_dims() == 256);
    check_refused(chain_of(257, 1), "1 to 256 objects, got 257", {});
    check_refused(chain_of(256, 257), "the limit is 65536", {});
    check_refused(chain_of(1, 16385), "16384", {});
}

TEST_CASE("overrides find a node by its name") {
    CHECK(small_nerf({.overrides = {"nodes.color.n_neurons=128"}}).block("color.weights1").rows == 128);
    check_fails([] { small_nerf({.overrides = {"nodes.colour.n_neurons=128"}}); }, "color");
    check_fails([] { small_nerf({.overrides = {"nodes.color.n_nuerons=128"}}); }, "nodes.color.n_neurons?");
    check_fails([] { small_nerf({.overrides = {"color.n_neurons=128"}}); }, "nodes.color.n_neurons?");
}

TEST_CASE("a config keeps the outputs that are asked for, and all its parameters") {
    const Config density = small_nerf({.outputs = {"density"}});
    CHECK(density.n_output_dims() == 1);
    CHECK(density.n_params() == small_nerf().n_params());
    CHECK(density.inputs()[0].is_needed);
    CHECK_FALSE(density.inputs()[1].is_needed);
    CHECK(small_nerf({.outputs = {"density", "color"}}).outputs()[1].first_column == 1);
    for (const char* spelling : {"density[0]", "color[0:3]", "color[:]"})
        CHECK(small_nerf({.outputs = {spelling}}).outputs().size() == 1);
    check_fails([] { small_nerf({.outputs = {"color[0]"}}); }, "color, density", ErrorKind::argument);
    check_fails([] { small_nerf({.outputs = {"geometry"}}); }, "color, density", ErrorKind::argument);
}

TEST_CASE("instant-ngp's NeRF is a graph whose grid follows the size of the scene") {
    const Config nerf = Config::parse(kNgp, {.strict = true});
    CHECK(nerf.n_input_dims() == 6);
    CHECK(nerf.n_params() == 11'692'032);
    CHECK(Config::parse(kNgp, {.overrides = {"aabb_scale=4"}}).n_params() == 12'865'536);
    const auto resolved = nlohmann::json::parse(nerf.json());
    CHECK(resolved.at("outputs") == nlohmann::json{"color", "density"});
    CHECK(resolved.at("nodes").at(3).at("input") == nlohmann::json{"geometry", "view"});
    CHECK(nlohmann::json::parse(Config::parse(nerf.json(), {.strict = true}).json()) == resolved);
}

TEST_CASE("an edit to a NeRF gives the same model under a section's name and under a node's") {
    const auto edited = [](const std::string& edit) {
        return Config::parse(kNgp, {.overrides = {edit}, .strict = true});
    };
    const std::array<std::string, 3> edits[] = {
        {"encoding", "features", "n_levels=16"},        {"encoding", "0", "otype=TiledGrid"},
        {"encoding", "features", "max_resolution=512"}, {"encoding", "features", "frozen=true"},
        {"network", "geometry", "n_output_dims=20"},    {"dir_encoding", "view", "nested.0.degree=3"},
        {"rgb_network", "color", "n_neurons=32"},       {"rgb_network", "color", "output_activation=None"}};
    for (const auto& edit : edits) {
        const std::string by_section = edited(edit[0] + "." + edit[2]).json();
        CHECK_MESSAGE(by_section == edited("nodes." + edit[1] + "." + edit[2]).json(), edit[2]);
        CHECK_MESSAGE(by_section != Config::parse(kNgp).json(), edit[2]);
    }
    const auto grid = nlohmann::json::parse(edited("nodes.features.n_levels=16").json()).at("nodes").at(0);
    CHECK(grid.at("per_level_scale").get<double>() == doctest::Approx(std::pow(2048.0 / 16, 1.0 / 15)));
    check_fails(
        [] {
            Config::parse(kNgp, {.overrides = {"encoding.per_level_scale=2", "aabb_scale=4"}});
        },
        "nothing reads aabb_scale");
}

TEST_CASE("a fault in a child's nodes is blamed on the child") {
    const TempDir folder;
    folder.write("nerf.json", kSmallNerf);
    const auto child = folder.write("child.json", R"({"parent": "nerf.json", "nodes": [{"name": "color"}]})");
    check_fails([&] { Config::load(child); }, "child.json: nodes[0].otype");
}

TEST_CASE("three inputs, or a section by name, give one of a NeRF's models alone") {
    CHECK(Config::parse(kNgp, three_to_four).blocks().front().node == "network");
    check_fails(
        [] { Config::parse(kNgp, {.n_input_dims = 3, .n_output_dims = 1, .overrides = {"encoding.frozen=true"}}); },
        "needs the whole NeRF");
    const Config color = Config::parse(
        kNgp, {.n_input_dims = 32, .n_output_dims = 3, .parts = Parts::network, .network_section = "rgb_network"});
    CHECK(color.n_params() == 64 * 32 + 64 * 64 + 16 * 64);
}

}  // namespace
}  // namespace kiln::test
