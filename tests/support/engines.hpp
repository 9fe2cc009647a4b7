// Engines on each thing that can run a model, so that one test body serves them all.
#pragma once

#include <kiln/kiln.hpp>

#include "api/engine_state.hpp"
#include "base/access.hpp"
#include "base/os.hpp"
#include "emulator/emulator.hpp"
#include "support/cache_folder.hpp"
#include "support/skip.hpp"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>

namespace kiln::test {

/// Whether to take the long way: more seeds, and every architecture for each case.
inline bool full_run() {
    return detail::os::environment("KILN_TEST_FULL") == "1";
}

inline EngineOptions test_options() {
    return {.cache_dir = cache_folder()};
}

inline Engine engine_on(detail::EngineState::Opener open, const detail::PlanChoices& choices) {
    return detail::Access::wrap<Engine>(
        std::make_shared<detail::EngineState>(test_options(), std::move(open), choices));
}

inline Engine emulated_engine(int compute_capability, detail::PlanChoices choices = {},
                              const std::optional<emulator::Fault>& fault = {}) {
    choices.one_unit = true;
    return engine_on(
        [=](const detail::jit::Compiler&) {
            return emulator::make_backend(detail::architecture_of(compute_capability), fault);
        },
        choices);
}

/// The GPU, running the code of another architecture if it has what that needs. Skips the run if there is none.
inline Engine gpu_engine(int compute_capability = 90, const detail::PlanChoices& choices = {},
                         std::optional<int> sm_count = {}) {
    static const detail::Architecture kReal = [] {
        try {
            return detail::Access::state(Engine(test_options()))->architecture({});
        } catch (const Error& error) {
            if (error.kind() != ErrorKind::unavailable) throw;
            skip_run(error.what());
        }
    }();
    const detail::Architecture wanted = detail::architecture_of(compute_capability);
    // The code for later architectures has no instruction that sm_90 lacks.
    const bool can_pose = std::min(wanted.compute_capability, 90) <= kReal.compute_capability &&
                          wanted.shared_bytes <= kReal.shared_bytes && (!wanted.wgmma || kReal.wgmma);
    return engine_on(
        [=](const detail::jit::Compiler& compiler) {
            return detail::open_gpu({}, compiler, detail::Pose{can_pose ? wanted : kReal, sm_count});
        },
        choices);
}

// A TEST_CASE_TEMPLATE_DEFINE takes one of these. Invoke it for OnGpu after TEST_SUITE_BEGIN("gpu").
struct OnCpu {
    static constexpr bool kIsGpu = false;
    static Engine engine(int /*compute_capability*/ = 90, const detail::PlanChoices& /*choices*/ = {}) {
        return Engine({.device = "cpu"});
    }
};

struct OnEmulator {
    static constexpr bool kIsGpu = false;
    static Engine engine(int compute_capability = 90, const detail::PlanChoices& choices = {}) {
        return emulated_engine(compute_capability, choices);
    }
};

struct OnGpu {
    static constexpr bool kIsGpu = true;
    static Engine engine(int compute_capability = 90, const detail::PlanChoices& choices = {}) {
        return gpu_engine(compute_capability, choices);
    }
};

}  // namespace kiln::test
