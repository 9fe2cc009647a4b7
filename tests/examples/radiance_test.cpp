// The radiance cache, without a GPU.
#include "radiance_cache/tracers.hpp"
#include "support/engines.hpp"

#include <doctest/doctest.h>

#include <numeric>

namespace kiln::test {
namespace {

TEST_CASE("the tracer that trains a cache compiles") {
    const CompileOptions options{.models = {{"cache", Config::parse(radiance::kDescription)}},
                                 .headers = radiance::sources};
    CHECK_NOTHROW(Engine(test_options()).warm("#include \"cached.cuh\"", "trace_cached", options, {.arch = "sm_90"}));
}

TEST_CASE("on the emulator the cache learns the light that its paths leave out" * doctest::skip(!full_run())) {
    radiance::Tracers tracers(OnEmulator::engine(), 15, 11, 1);
    tracers.render_plain(128);
    const radiance::Image converged = tracers.image();
    const auto share_of_light = [&] {
        const radiance::Image image = tracers.image();
        return std::reduce(image.begin(), image.end()) / std::reduce(converged.begin(), converged.end());
    };
    tracers.render_cached(1);
    CHECK(share_of_light() < 0.6);
    for (int frame = 0; frame < 200; ++frame) tracers.render_cached(1);
    tracers.render_cached(4);
    CHECK(std::abs(share_of_light() - 1) < 0.1);
    CHECK(tracers.status().skipped_steps == 0);

    const double with_cache = radiance::relative_error(tracers.image(), converged);
    tracers.render_plain(4);
    CHECK(with_cache < radiance::relative_error(tracers.image(), converged));
}

}  // namespace
}  // namespace kiln::test
