// The sphere tracer's kernels, without a GPU.
#include "sphere_tracer/tracer.hpp"
#include "sphere_tracer/shape.hpp"
#include "support/engines.hpp"

#include <doctest/doctest.h>

namespace kiln::test {
namespace {

TEST_CASE("both tracers compile for the oldest and a recent GPU") {
    const Engine engine(test_options());
    const Config config = Config::parse(tracer::kDescription);
    for (const char* arch : {"sm_75", "sm_90"}) {
        CHECK_NOTHROW(engine.warm(tracer::kFusedSource, "trace", tracer::fused_options(config), {.arch = arch}));
        CHECK_NOTHROW(engine.warm(tracer::kStepwiseSource, "step", tracer::stepwise_options(), {.arch = arch}));
    }
}

TEST_CASE("on the emulator both tracers draw the fitted shape") {
    const Config config = Config::parse(tracer::kDescription, {.overrides = {"encoding.per_level_scale=1.1"}});
    const Engine cpu = OnCpu::engine();
    const Model fitted(cpu, config);
    REQUIRE(tracer::fit_shape(cpu, fitted, 512, 300) < 0.01);

    const Engine engine = OnEmulator::engine();
    Model model(engine, config);
    model.set_params(fitted.params());
    constexpr int kWidth = 27;  // Neither side fills its last block.
    constexpr int kHeight = 15;
    tracer::Tracer scene(engine, model, kWidth, kHeight);
    scene.render_fused();
    const std::vector<std::uint8_t> image = scene.take_image();
    scene.render_stepwise();
    CHECK(tracer::mean_difference(image, scene.take_image()) < 0.5);

    // The ball covers a quarter of the picture, and most of it is glazed orange.
    int orange = 0;
    for (std::size_t at = 0; at < image.size(); at += 4) {
        REQUIRE(image[at + 3] == 255);
        if (image[at] > 1.5 * image[at + 2]) ++orange;
    }
    CHECK(orange > kWidth * kHeight / 8);
    CHECK(orange < kWidth * kHeight / 3);
}

}  // namespace
}  // namespace kiln::test
