// The NeRF example, without a GPU.
#include "nerf/renderer.hpp"
#include "nerf/scene.hpp"
#include "support/engines.hpp"
#include "support/matrices.hpp"
#include "support/temp_dir.hpp"

#include <doctest/doctest.h>
#include <stb_image_write.h>

#include <random>

namespace kiln::test {
namespace {

TEST_CASE("a capture is read with its lens, and frames with no file are counted") {
    const TempDir folder;
    const nerf::Image picture(24, 0x80112233);
    for (const char* name : {"a.png", "b.png"})
        REQUIRE(stbi_write_png((folder.path() / name).c_str(), 6, 4, 4, picture.data(), 0) != 0);
    const auto read = [&](const std::string& keys) {
        const std::string pose = R"("transform_matrix": [[0, 0, 1, 3], [1, 0, 0, 0], [0, 1, 0, -1], [0, 0, 0, 1]])";
        folder.write("transforms.json",
                     "\xEF\xBB\xBF{" + keys + R"(, "frames": [{"file_path": ".\\b", "k1": 0.5, "fl_y": 8, )" + pose +
                         R"(}, {"file_path": "gone.jpg"}, {"file_path": "./a.png", )" + pose + "}]}");
        return nerf::read_capture(folder.path());
    };
    const nerf::Capture capture =
        read(R"("w": 12, "h": 8, "fl_x": 10, "cx": 5, "k1": 0.25, "p2": 0.125, "aabb_scale": 4)");
    REQUIRE(capture.frames.size() == 2);
    CHECK(capture.missing == 1);
    CHECK(capture.aabb_scale == 4);
    CHECK(capture.frames[0].image == picture);
    const nerf::Camera& a = capture.frames[0].camera;
    CHECK(std::vector{a.focal[0], a.focal[1], a.centre[0], a.centre[1], a.radial[0], a.tangential[1], a.axes[2][0]} ==
          std::vector<float>{5, 5, 2.5, 2, 0.25, 0.125, 1});
    CHECK(a.position[0] == doctest::Approx(0.99));
    CHECK(capture.frames[1].camera.radial[0] == 0.5F);
    CHECK(capture.frames[1].camera.focal[0] == 4);
    CHECK(read(R"("camera_angle_x": 1.5707964)").frames[0].camera.focal[1] == doctest::Approx(3));

    for (const auto& [keys, cause] : {std::pair{R"("fl_x": 1, "is_fisheye": true)", "pinhole"},
                                      {R"("fl_x": 1, "aabb_scale": 3)", "power of two"},
                                      {R"("fl_x": 1, "aabb_scale": 1.9)", "power of two"},
                                      {R"("fl_x": 1, "fl_y": -1)", "above 0"},
                                      {R"("fl_x": 1, "w": 0)", "above 0"},
                                      {R"("camera_angle_x": 40)", "radians"},
                                      {R"("w": 6)", "focal length"}}) {
        std::string message;
        try {
            read(keys);
        } catch (const std::runtime_error& error) {
            message = error.what();
        }
        CHECK_MESSAGE(message.find(cause) != std::string::npos, message);
    }
}

/// The example's kernels, with stand-ins that keep what they find.
constexpr std::string_view kWatchesKernels = R"(
#include "rays.cuh"
void field_backward(const kiln::TrainerParams& params, kiln::vec<6> input, kiln::vec<4> gradient, bool active) {
    if (active) store(gradient, reinterpret_cast<float*>(params.opaque[0]), input[0]);
}
#include "training.cuh"
extern "C" __global__ void aim(Camera camera, int x, int y, float* direction) {
    store(ray_through(camera, {1, 8, 1, 0.1F, 0.1F}, x, y, 0).direction, direction);
})";

TEST_CASE("a pixel's ray is the one that OpenCV's lens would send there") {
    const Engine engine = OnEmulator::engine();
    const nerf::Camera camera{{},
                              {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}},
                              1000,
                              800,
                              {900, 950},
                              {510, 390},
                              {0.1F, -0.08F, 0.02F},
                              {0.01F, -0.02F},
                              nullptr};
    const DeviceMatrix direction(engine, 1, 3);
    engine.compile(kWatchesKernels, "aim", {.headers = nerf::sources})
        .launch({}, camera, 20, 700, direction.view().data);
    const std::vector<float> d = direction.read();
    const double x = d[0] / -d[2];
    const double y = d[1] / d[2];
    const double r2 = x * x + y * y;
    const double radial = 1 + 0.1 * r2 - 0.08 * r2 * r2 + 0.02 * r2 * r2 * r2;
    CHECK(std::abs(900 * (x * radial + 2 * 0.01 * x * y - 0.02 * (r2 + 2 * x * x)) + 510 - 20.5) < 0.01);
    CHECK(std::abs(950 * (y * radial + 0.01 * (r2 + 2 * y * y) - 2 * 0.02 * x * y) + 390 - 700.5) < 0.01);
}

TEST_CASE("the gradient of a ray's error agrees with finite differences") {
    constexpr std::size_t kSamples = 75;
    constexpr float kLength = 0.02F;
    const nerf::TrainingRay ray{0, kSamples, {0.9F, 0.2F, 0.4F}, {0.1F, 0.7F, 0.5F}};
    std::minstd_rand random;
    std::vector<float> outputs(4 * kSamples);
    for (float& output : outputs) output = std::uniform_real_distribution<float>(-2, 2)(random);
    const auto error = [&](std::size_t moved, double by) {
        const auto at = [&](std::size_t i) { return outputs[i] + (i == moved ? by : 0); };
        double sum = 0;
        for (std::size_t channel = 0; channel < 3; ++channel) {
            double colour = ray.background[channel];
            for (std::size_t i = kSamples; i-- > 0;)
                colour = std::lerp(1 / (1 + std::exp(-at(4 * i + channel))), colour,
                                   std::exp(-kLength * std::exp(at(4 * i + 3))));
            sum += std::pow(colour - ray.target[channel], 2);
        }
        return sum;
    };
    std::vector<double> expected(outputs.size());
    for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = (error(i, 1e-5) - error(i, -1e-5)) / 2e-5;

    const Engine engine = OnEmulator::engine();
    std::vector<float> inputs(6 * kSamples);
    for (std::size_t i = 0; i < kSamples; ++i) inputs[6 * i] = static_cast<float>(i);
    std::vector<float> lengths(kSamples, kLength);
    std::vector<float> gradients(outputs.size());
    nerf::Counts counts{1, 0, 0};
    nerf::TrainingRay own = ray;
    TrainerDeviceParams params;
    params.weights.opaque[0] = reinterpret_cast<std::uintptr_t>(gradients.data());  // The emulator shares our memory.
    engine.compile(kWatchesKernels, "learn", {.headers = nerf::sources})
        .launch({.block = 32}, params,
                nerf::Batch{&counts, {1, kSamples, kSamples}, &own, inputs.data(), lengths.data(), outputs.data()});
    CHECK(counts.kept == kSamples);
    CHECK(relative_error(gradients, expected) < 1e-4);
}

TEST_CASE("on the emulator it learns its own scene, and both renderers draw that" * doctest::skip(!full_run())) {
    const Engine engine = OnEmulator::engine();
    const Model model(
        engine, Config::parse(nerf::kDescription,
                              {.overrides = {"nodes.features.n_levels=2", "nodes.features.base_resolution=8",
                                             "nodes.geometry.n_neurons=16", "nodes.color.n_neurons=16",
                                             "nodes.color.n_hidden_layers=1", "optimizer.nested.learning_rate=0.05"}}));
    nerf::Capture capture = nerf::balls(17, 20);
    capture.aabb_scale = 2;
    const nerf::Frame held_out = capture.frames.back();
    capture.frames.pop_back();
    nerf::Learner learner(engine, model, capture, {.samples = 1024, .resolution = 8, .blocks = 2});
    constexpr int kSteps = 200;
    for (int step = 0; step < kSteps; ++step) learner.step();
    CHECK(learner.trainer().status().steps == kSteps);

    nerf::Renderer renderer(engine, model, learner.volume(), held_out.image.size());
    renderer.render(held_out.camera);
    const nerf::Image image = renderer.take_image(held_out.camera);
    const double blank = nerf::psnr(nerf::Image(image.size(), ~0U), held_out.image);
    CHECK(nerf::psnr(image, held_out.image) > blank + 6);
    renderer.render_stepwise(held_out.camera);
    CHECK(nerf::psnr(renderer.take_image(held_out.camera), image) > 45);
}

}  // namespace
}  // namespace kiln::test
