// What a guest test runs on: the mock driver, or in the `gpu` suite the real one. A process can have only one of them.
#pragma once

#include "base/os.hpp"
#include "support/cache_folder.hpp"
#include "support/cuda_graph.hpp"
#include "support/failure.hpp"
#include "support/skip.hpp"
#include "workload.hpp"

#include <doctest/doctest.h>

#define KILN_ON_MOCK_AND_GPU(id)                          \
    TEST_CASE_TEMPLATE_INVOKE(id, ::kiln::test::MockGpu); \
    TEST_SUITE_BEGIN("gpu");                              \
    TEST_CASE_TEMPLATE_INVOKE(id, ::kiln::test::RealGpu); \
    TEST_SUITE_END()

namespace kiln::test {

inline std::filesystem::path beside_tests(const char* name) {
    return detail::os::executable_path().parent_path() / name;
}

template <bool Real>
struct Host {
    static constexpr bool kIsReal = Real;  ///< Only then do kernels compute anything.

    /// Skips the run if this driver cannot be had.
    static EngineOptions options() {
        if (!Real) REQUIRE(detail::os::Library(beside_tests("libmock_driver.so")).problem() == "");
        EngineOptions options = {.device = "cuda:0", .cache_dir = cache_folder()};
        try {
            if ((Engine(options).device_name() == "mock") == Real) skip_run("run the gpu suite apart from the others");
        } catch (const Error& error) {
            if (!Real || error.kind() != ErrorKind::unavailable) throw;
            skip_run(error.what());
        }
        return options;
    }
};

using MockGpu = Host<false>;
using RealGpu = Host<true>;

inline void* current_context() {
    void* context = nullptr;
    call_driver("cuCtxGetCurrent", &context);
    return context;
}

/// With parameters large enough that every row has an output of its own.
inline Model lively_model(const Engine& engine, int n_neurons = 16) {
    Model model(engine, guest_config(n_neurons));
    std::vector<float> params = model.params();
    for (std::size_t i = 0; i < params.size(); ++i) params[i] = static_cast<float>(i * 29 % 97) / 97 - 0.4F;
    model.set_params(params);
    return model;
}

}  // namespace kiln::test

TYPE_TO_STRING(kiln::test::MockGpu);
TYPE_TO_STRING(kiln::test::RealGpu);
