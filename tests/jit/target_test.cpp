#include "jit/target.hpp"

#include "support/failure.hpp"

#include <vector>

using namespace kiln;
using namespace kiln::detail::jit;

TEST_CASE("the target follows the GPU, NVRTC and the driver") {
    struct Release {
        int version;
        std::vector<int> archs;
    };
    // As these libraries report themselves.
    const Release v12_0 = {12000, {50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90}};
    const Release v12_8 = {12080, {50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 120}};
    const Release v13_0 = {13000, {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121}};

    struct Case {
        std::string gpu;
        const Release& nvrtc;
        std::optional<int> driver;
        Fit fit;
        std::string outcome;  // The target, or words from the problem.
    };
    const std::vector<Case> cases = {
        {"sm_90a", v13_0, 13000, Fit::exact, "sm_90a"},
        {"sm_86", v13_0, std::nullopt, Fit::exact, "sm_86"},
        {"sm_86", v12_0, 13000, Fit::exact, "sm_86"},
        {"sm_86", v12_8, 12020, Fit::exact, "sm_86"},
        {"sm_86", v13_0, 12080, Fit::none, "too new for the driver, which supports CUDA 12.8"},
        {"sm_121", v12_8, 13000, Fit::older_minor, "sm_120"},
        {"sm_121a", v12_8, 12020, Fit::older_minor, "sm_120"},
        {"sm_103", v12_8, 13000, Fit::older_minor, "sm_100"},
        {"sm_88", v12_8, 13000, Fit::older_minor, "sm_86"},
        {"sm_110", v12_8, 13000, Fit::ptx, "sm_100"},
        {"sm_120", v12_0, 12080, Fit::ptx, "sm_90"},
        {"sm_100a", v12_0, std::nullopt, Fit::ptx, "sm_90"},
        {"sm_130", v12_8, 12080, Fit::ptx, "sm_120"},
        {"sm_130", v12_8, 12060, Fit::none, "PTX, which is too new"},
        {"compute_80", v13_0, std::nullopt, Fit::ptx, "sm_80"},
        {"compute_80", v12_8, 12060, Fit::none, "too new"},
        {"sm_70", v13_0, 13000, Fit::none, "as old as sm_70"},
    };
    for (const Case& expected : cases) {
        const Target target =
            choose_target(expected.gpu, expected.nvrtc.version, expected.nvrtc.archs, expected.driver);
        INFO(expected.gpu, " with ", expected.nvrtc.version, ": ", target.arch, target.problem);
        CHECK(target.fit == expected.fit);
        if (expected.fit == Fit::none) {
            CHECK(target.problem.find(expected.outcome) != std::string::npos);
        } else {
            CHECK(target.arch == expected.outcome);
        }
    }
}

TEST_CASE("only sm_ and compute_ names are architectures") {
    CHECK(arch_number("sm_120f") == 120);
    for (const char* name :
         {"", "90", "sm_", "sm_9", "sm_090", "sm_-90", "sm_90 -G", "compute_90a", "sm_99999999999"}) {
        test::check_failure(ErrorKind::argument, {"sm_86"}, [&] { arch_number(name); });
    }
}
