// Real cubins, with no GPU.
#include "stages/unit.hpp"
#include "support/failure.hpp"
#include "support/parallel.hpp"
#include "support/paths.hpp"
#include "support/user_kernels.hpp"

#include <nlohmann/json.hpp>

#include <fstream>

namespace kiln::test {
namespace {

using detail::jit::Binary;

enum class Build { release, debug, line_info };

/// These tests are about the compiler at hand, so each has a cache of its own.
std::shared_ptr<detail::EngineState> engine_state(const detail::PlanChoices& choices = {},
                                                  Build kind = Build::release) {
    static const EngineOptions kOptions = [] {
        EngineOptions options = test_options();
        options.cache_dir /= detail::jit::Compiler({.cache_dir = options.cache_dir}).status({}).nvrtc_version;
        return options;
    }();
    EngineOptions options = kOptions;
    options.debug = kind == Build::debug;
    options.line_info = kind == Build::line_info;
    return std::make_shared<detail::EngineState>(options, nullptr, choices);
}

bool has_newest_compiler() {
    return !engine_state()->compiler().status({}).nvrtc_version.starts_with("12.");
}

/// Those that this NVRTC has a cubin for: Blackwell came with 12.8, and its later chips after that.
std::vector<std::string> compilable_architectures() {
    const std::string version = engine_state()->compiler().status({}).nvrtc_version;
    const int minor = version.starts_with("12.") ? std::stoi(version.substr(3)) : 10;
    const auto first_minor = [](const std::string& name) {
        return name == "sm_110" ? 10 : name == "sm_103" || name == "sm_121" ? 9 : name.size() > 5 ? 8 : 0;
    };
    std::vector<std::string> names = architectures();
    std::erase_if(names, [&](const std::string& name) { return minor < first_minor(name); });
    return names;
}

std::vector<Binary> build(const detail::EngineState& engine, const Config& config, const TargetOptions& target) {
    std::vector<Binary> binaries = engine.build(engine.requests(spec_of(config), target), target, true);
    for (const Binary& binary : binaries) {
        CHECK(binary.arch == engine.architecture(target).target());
        CHECK(binary.image.starts_with("\177ELF"));
        CHECK_MESSAGE(binary.log.find("warning") == std::string::npos, binary.log);
    }
    return binaries;
}

/// Two training kernels need a few more than 255 registers. The plans that would fit move far more through memory.
int known_stack_bytes(const std::string& workload, const std::string& arch, const std::string& kernel,
                      const Binary& binary) {
    if (workload == "wide" && arch == "sm_75" && kernel == "train") return binary.compiler.starts_with("12.") ? 40 : 32;
    const bool has_large_segments = arch == "sm_100" || arch == "sm_103" || arch == "sm_110";
    return workload == "oneblob" && has_large_segments && kernel == "weight_gradients" ? 24 : 0;
}

/// ptxas's notes C75xx say that it had to wait for each wgmma.
bool serialises_mmas(const Binary& binary) {
    return binary.log.find("C75") != std::string::npos;
}

/// That of CUDA 12.0 does so where one kernel holds several kinds of segment.
bool is_known_to_serialise(const Binary& binary) {
    return binary.compiler.starts_with("12.0") && binary.kernels.at(0).name == "weight_gradients";
}

TEST_CASE("the benchmark workloads infer and train on every architecture with no other spills") {
    const std::vector<std::string> names = compilable_architectures();
    auto workloads = nlohmann::json::parse(std::ifstream("bench/workloads.json"));
    workloads.push_back(nlohmann::json::parse(std::ifstream("bench/nerf-workloads.json")).front());
    in_parallel(workloads.size(), [&](std::size_t number) {
        const auto& workload = workloads[number];
        const Config config = Config::parse(workload.at("config").dump());
        for (std::size_t i = 0; i < names.size(); ++i) {
            // Each workload gets one architecture, and every third also the one that has `wgmma`.
            const bool is_own = i == number % names.size();
            const bool is_due =
                has_newest_compiler() ? is_own || (names[i] == "sm_90" && number % 3 == 1) : i == number && i % 2 == 1;
            if (!is_due && !full_run()) continue;
            INFO(workload.at("name").get<std::string>(), " for ", names[i]);
            const TargetOptions target{.arch = names[i], .passes = {.train = true}};
            for (const Binary& binary : build(*engine_state(), config, target)) {
                // Spilled registers go to the stack too.
                for (const auto& kernel : binary.kernels) {
                    CHECK_MESSAGE(
                        kernel.stack_bytes <= known_stack_bytes(workload.at("name"), names[i], kernel.name, binary),
                        kernel.name);
                }
                CHECK_MESSAGE((!serialises_mmas(binary) || is_known_to_serialise(binary)), binary.log);
            }
        }
    });
}

TEST_CASE("every plan compiles for every pass, in each precision") {
    const std::vector<std::string> names = compilable_architectures();
    in_parallel(names.size(), [&](std::size_t i) {
        constexpr const char* kPrecisions[] = {"fp16", "fp32", "bf16"};
        for (std::size_t plan = 0; plan < every_plan.size(); ++plan) {
            if (names[i] != "sm_90" && plan != i % every_plan.size()) continue;
            const bool has_extras = (i + plan) % 4 >= 2;
            const std::string precision = kPrecisions[names[i] == "sm_90" ? plan % 2 * 2 : i % 3];
            INFO(names[i], ", ", every_plan[plan].name(), ", ", precision);
            const TargetOptions target{.arch = names[i], .passes = {.train = true, .second = has_extras || full_run()}};
            std::vector<std::string> edits = has_extras ? extras : std::vector<std::string>();
            edits.push_back("precision=" + precision);
            const auto engine = engine_state(every_plan[plan].choices);
            const Config config = small_config(edits);
            const std::vector<detail::Schedule> schedules = engine->schedules(spec_of(config), target);
            CHECK(schedules.size() == (target.passes.second ? 3 : 2));
            std::size_t units = 2;  // The optimizer's, and the one that no config shapes.
            for (const detail::Schedule& one : schedules) units += kernels_of(one.main_plan()).distinct.size();
            CHECK(build(*engine, config, target).size() == units);
        }
    });
}

TEST_CASE("formulas, tables, instances and counted rows compile for every architecture") {
    const std::vector<std::string> names = compilable_architectures();
    constexpr const char* kModels[] = {"materials", "radiance_cache", "nerfacto", "k_planes"};
    in_parallel(full_run() ? names.size() : 1, [&](std::size_t i) {
        const char* model = kModels[i % std::size(kModels)];
        INFO(model, " for ", names[i]);
        const Config config = Config::load(fmt::format("examples/models/{}.json", model));
        build(*engine_state(), config, {.arch = names[i], .passes = {.train = i % 4 < 3, .counted = i % 4 == 1}});
    });
}

// Few workloads have this launch, so the older compilers would not meet it otherwise.
TEST_CASE("an encoding's own launch compiles, into the output and onto the tape") {
    const auto encodes = [](const Config& config) {
        return std::ranges::any_of(build(*engine_state(), config, {.arch = "sm_86"}),
                                   [](const Binary& binary) { return binary.kernels.at(0).name == "encode"; });
    };
    const std::string text = R"({"encoding": {"otype": "OneBlob"}, "network": {"n_neurons": [1024]}})";
    CHECK(encodes(Config::parse(text, {.n_input_dims = 2, .parts = Parts::encoding})));
    CHECK(encodes(Config::parse(text, {.n_input_dims = 2, .n_output_dims = 1})));
}

TEST_CASE("debug and line-info builds compile for the workloads") {
    const auto workloads = nlohmann::json::parse(std::ifstream("bench/workloads.json"));
    in_parallel(2 * workloads.size(), [&](std::size_t number) {
        if (!full_run() && number > 3) return;
        INFO(workloads[number / 2].at("name").get<std::string>());
        const Config config = Config::parse(workloads[number / 2].at("config").dump());
        const auto engine = engine_state({}, number % 2 == 0 ? Build::debug : Build::line_info);
        const TargetOptions target{.arch = "sm_90",
                                   .passes = {.train = number < 2 || (full_run() && has_newest_compiler())}};
        for (const Binary& binary : build(*engine, config, target))
            CHECK(binary.image.find(".debug_line") != std::string::npos);
    });
}

TEST_CASE("a user's kernel compiles with models for every architecture, and needs no shared memory") {
    const std::vector<std::string> names = compilable_architectures();
    in_parallel(names.size(), [&](std::size_t i) {
        INFO(names[i]);
        const auto engine = engine_state();
        const Config config = small_config({i % 3 == 0   ? "precision=fp16"
                                            : i % 3 == 1 ? "precision=bf16"
                                                         : "precision=fp32"});
        const TargetOptions target{.arch = names[i]};
        const auto request =
            engine->units().request(kCallEachRow, call_options(config, i % 2 == 0), engine->architecture(target));
        const Binary binary = engine->build({&request, 1}, target, true).front();
        CHECK(binary.kernels.at(0).static_shared_bytes == 0);
        CHECK_MESSAGE(binary.log.find("warning") == std::string::npos, binary.log);
    });
}

TEST_CASE("a user's kernel gets the defines, mixes precisions, and has errors on its own lines") {
    const auto engine = detail::Access::wrap<Engine>(engine_state());
    constexpr std::string_view kSource =
        "\xEF\xBB\xBF"
        R"(#include "tile.cuh"
static_assert(TCNN_HALF_PRECISION == WANTED && TCNN_MIN_GPU_ARCH == 86 && kMine == 5);
extern "C" __global__ void both(kiln::Params p, kiln::Params q, float* y) {
    *y = first(p, {*y, 0, 0, 0})[0] + second(q, {*y, 0, 0, 0})[0];
})";
    const auto warm = [&](const char* first, const char* second, std::vector<std::string> defines) {
        return engine.warm(kSource, "both",
                           {.name = "mine.cu",
                            .defines = std::move(defines),
                            .models = {{"first", small_config({first})}, {"second", small_config({second})}},
                            .headers = {{"tile.cuh", "constexpr int kMine = 5;"}}},
                           {.arch = "sm_86"});
    };
    const WarmResult result = warm("precision=fp16", "precision=fp32", {"WANTED=1"});
    CHECK(result.compiled + result.cached == 5);
    CHECK_NOTHROW(warm("precision=fp32", "precision=fp16", {"WANTED=0"}));
    CHECK_NOTHROW(warm("precision=fp16", "precision=fp16", {"WANTED=0", "TCNN_HALF_PRECISION=0"}));
    check_failure(ErrorKind::compile, {"mine.cu(2)"}, [&] { warm("precision=fp16", "precision=fp16", {"WANTED=0"}); });
}

TEST_CASE("a list of inputs that is too short or too long does not compile") {
    const auto engine = detail::Access::wrap<Engine>(engine_state());
    const auto warm = [&](std::string_view list) {
        const std::string source = fmt::format(R"(extern "C" __global__ void one(kiln::Params p, float* y) {{
            __shared__ kiln::vec<4> kept[2];
            kept[0] = {};
            *y = net(p, kept[1])[0];
        }})",
                                               list);
        engine.warm(source, "one", {.models = {{"net", small_config()}}},
                    {.arch = "sm_86", .passes = {.infer = false}});
    };
    for (const char* list : {"{}", "{*y, 1, 2.0, 3U}"}) CHECK_NOTHROW(warm(list));
    for (const char* list : {"{*y}", "{*y, 1, 2}", "{*y, 1, 2, 3, 4}"})
        check_failure(ErrorKind::compile, {"takes N values"}, [&] { warm(list); });
}

TEST_CASE("kernels that may start early never read through the read-only cache") {
    const auto engine = engine_state();
    const auto compile = [&](const char* arch) {
        auto request = engine->requests(spec_of(small_config()), {.arch = arch}).front();
        for (const auto& header : request.headers) CHECK(header.text.find("__ldg") == std::string::npos);
        request.source += R"(static_assert(sizeof KILN_CONSTANT_LOAD == sizeof "ld.global", "read-only");)";
        (void)engine->compiler().build(request);
    };
    CHECK_NOTHROW(compile("sm_90"));
    check_failure(ErrorKind::compile, {"read-only"}, [&] { compile("sm_89"); });
}

TEST_CASE("bf16 is refused on sm_75") {
    check_failure(ErrorKind::unavailable, {"bf16", "sm_80", "sm_75"},
                  [] { build(*engine_state(), small_config({"precision=bf16"}), {.arch = "sm_75"}); });
}

TEST_CASE("the headers refuse to compile without their defines") {
    const auto engine = engine_state();
    for (const std::string name : {"TCNN_HALF_PRECISION", "TCNN_MIN_GPU_ARCH", "KILN_BFLOAT16"}) {
        auto request = engine->requests(spec_of(small_config()), {.arch = "sm_80"}).front();
        std::erase_if(request.defines, [&](const std::string& define) { return define.starts_with(name); });
        check_failure(ErrorKind::compile, {name + " must be defined"},
                      [&] { (void)engine->compiler().build(request); });
    }
}

}  // namespace
}  // namespace kiln::test
