// Kernels against tiny-cuda-nn's outputs and against the reference.
#include "support/matrices.hpp"
#include "support/random_checks.hpp"
#include "support/training_vectors.hpp"

namespace kiln::test {
namespace {

using detail::PlanKind;

bool passes(const Engine& engine, const Config& config) {
    try {
        return nlohmann::json::parse(engine.check(config)).at("passed") == true;
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::device) throw;
        return false;
    }
}

TEST_CASE_TEMPLATE_DEFINE("every forward vector passes", On, vectors) {
    const std::vector<std::string> names = forward_vector_names();
    in_parallel(names.size(), [&](std::size_t number) {
        const std::string& name = names[number];
        const ForwardVector vector = load_forward_vector(name);
        std::vector<Path> paths = {path_number(number)};
        if (On::kIsGpu) paths.emplace_back();
        for (const Path& path : paths) {
            INFO(name, " on ", path.name());
            check_forward_vector(On::engine(path.compute_capability, path.choices), vector);
        }
    });
    CHECK(names.size() == 65);
}
TEST_CASE_TEMPLATE_INVOKE(vectors, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(vectors);

TEST_CASE_TEMPLATE_DEFINE("random configs agree with the reference", On, random) {
    check_every_path_drawn(check_random_configs<On>(On::kIsGpu ? 210 : full_run() ? 70 : 21, {}));
}
TEST_CASE_TEMPLATE_INVOKE(random, OnEmulator);
KILN_ALSO_ON_GPU(random);

TEST_CASE_TEMPLATE_DEFINE("shapes too large for registers agree with the reference", On, large) {
    const std::pair<const char*, const char*> cases[] = {
        {R"({"otype": "OneBlob", "n_bins": 128})", R"({"n_neurons": 32, "n_hidden_layers": 1})"},
        {R"({"otype": "Frequency", "n_frequencies": 2})", R"({"n_neurons": 530, "n_hidden_layers": 2})"},
        {R"({"otype": "HashGrid", "n_levels": 70, "n_features_per_level": 8, "per_level_scale": 1.05,
             "log2_hashmap_size": 8})",
         R"({"n_neurons": 20, "n_hidden_layers": 1})"}};
    for (const auto& [encoding, network] : cases) {
        const std::string json = fmt::format(R"({{"encoding": {}, "network": {}}})", encoding, network);
        const Config config = Config::parse(json, {.n_input_dims = 3, .n_output_dims = 150});
        const std::string report = On::engine().check(config, {.rows = On::kIsGpu ? 0 : 70});
        INFO(json, report);
        CHECK(nlohmann::json::parse(report).at("passed") == true);
    }
}
TEST_CASE_TEMPLATE_INVOKE(large, OnEmulator);
KILN_ALSO_ON_GPU(large);

TEST_CASE("planted faults fail the check") {
    const detail::PlanChoices streamed{.at_least = PlanKind::streamed};
    const std::pair<Path, emulator::Fault> faults[] = {
        {{90}, {"encodings/grid_index.cuh", "2654435761", "2654435763"}},
        {{90}, {"mma/wgmma.cuh", "u64{8} << 16 | u64{16} << 32", "u64{0} << 16 | u64{16} << 32"}},
        {{90}, {"mma/wgmma.cuh", "ptx::wgmma_fence();", ""}},
        {{90}, {"weights.cuh", "Mma::publish_weights();", ""}},
        {{90}, {"tile.cuh", "__syncwarp();", ""}},
        {{90}, {"row_loop.cuh", "team_row_ += stride_", "team_row_ += 2 * stride_"}},
        {{90, streamed}, {"bulk_weights.cuh", "ptx::barrier_wait(filled(position_), position_ / kBuffers);", ""}},
        {{86, streamed}, {"weights.cuh", "wait_for_copies<kAhead - 1>", "wait_for_copies<kAhead>"}},
        {{86}, {"weights.cuh", "__syncthreads();", ""}}};
    for (const auto& entry : faults) {
        const Path& path = entry.first;
        INFO(entry.second.header, ": ", entry.second.right);
        CHECK(passes(emulated_engine(path.compute_capability, path.choices), small_config()));
        CHECK_FALSE(passes(emulated_engine(path.compute_capability, path.choices, entry.second), small_config()));
    }
}

}  // namespace
}  // namespace kiln::test
