// Real cubins, with no GPU.
#include "support/failure.hpp"
#include "support/parallel.hpp"
#include "support/paths.hpp"

#include <nlohmann/json.hpp>

#include <fstream>

namespace kiln::test {
namespace {

using detail::jit::Binary;

/// These tests are about the compiler at hand, so each has a cache of its own.
std::shared_ptr<detail::EngineState> engine_state(const detail::PlanChoices& choices = {}, bool debug = false) {
    static const EngineOptions kOptions = [] {
        EngineOptions options = test_options();
        options.cache_dir /= detail::jit::Compiler({.cache_dir = options.cache_dir}).status({}).nvrtc_version;
        return options;
    }();
    EngineOptions options = kOptions;
    options.debug = debug;
    return std::make_shared<detail::EngineState>(options, nullptr, choices);
}

/// An NVRTC before 12.8 does not know Blackwell.
std::vector<std::string> compilable_architectures() {
    const std::string version = engine_state()->compiler().status({}).nvrtc_version;
    std::vector<std::string> names = architectures();
    if (version.starts_with("12.") && std::stoi(version.substr(3)) < 8) {
        std::erase_if(names, [](const std::string& name) { return name.size() > 5; });
    }
    return names;
}

std::vector<Binary> build(const detail::EngineState& engine, const Config& config, const TargetOptions& target) {
    std::vector<Binary> binaries;
    for (const auto& request : engine.units().requests(spec_of(config), target)) {
        const Binary& binary = binaries.emplace_back(engine.build(request, target, true));
        CHECK(binary.arch == request.arch);
        CHECK(binary.image.starts_with("\177ELF"));
        CHECK_MESSAGE(binary.log.find("warning") == std::string::npos, binary.log);
    }
    return binaries;
}

TEST_CASE("the benchmark workloads compile for every architecture without spills") {
    const std::vector<std::string> names = compilable_architectures();
    const auto workloads = nlohmann::json::parse(std::ifstream("bench/workloads.json"));
    in_parallel(workloads.size(), [&](std::size_t number) {
        const auto& workload = workloads[number];
        const Config config = Config::parse(workload.at("config").dump());
        for (std::size_t i = 0; i < names.size(); ++i) {
            if (!full_run() && names[i] != "sm_90" && i != number % names.size()) continue;
            INFO(workload.at("name").get<std::string>(), " for ", names[i]);
            const Binary binary = build(*engine_state(), config, {.arch = names[i]}).front();
            for (const auto& kernel : binary.kernels) CHECK(kernel.spill_bytes + kernel.stack_bytes == 0);
            // ptxas's notes C75xx say that it had to serialise wgmma.
            CHECK_MESSAGE(binary.log.find("C75") == std::string::npos, binary.log);
        }
    });
}

TEST_CASE("every plan compiles for inference and training, in both precisions") {
    const std::vector<std::string> names = compilable_architectures();
    in_parallel(names.size(), [&](std::size_t i) {
        for (std::size_t plan = 0; plan < every_plan.size(); ++plan) {
            if (names[i] != "sm_90" && plan != i % every_plan.size()) continue;
            const std::string precision = names[i] != "sm_90" && i % 2 == 1 ? "precision=fp32" : "precision=fp16";
            INFO(names[i], ", ", every_plan[plan].name(), ", ", precision);
            const TargetOptions target{.arch = names[i], .passes = {.train = true}};
            CHECK(build(*engine_state(every_plan[plan].choices), small_config({precision}), target).size() == 3);
        }
    });
}

TEST_CASE("a debug build compiles") {
    CHECK(build(*engine_state({}, true), small_config(), {.arch = "sm_90"}).size() == 1);
}

TEST_CASE("the headers refuse to compile without their defines") {
    const auto engine = engine_state();
    for (const std::string name : {"TCNN_HALF_PRECISION", "TCNN_MIN_GPU_ARCH"}) {
        auto request = engine->units().requests(spec_of(small_config()), {.arch = "sm_80"}).front();
        std::erase_if(request.defines, [&](const std::string& define) { return define.starts_with(name); });
        check_failure(ErrorKind::compile, {name + " must be defined"},
                      [&] { (void)engine->compiler().build(request); });
    }
}

}  // namespace
}  // namespace kiln::test
