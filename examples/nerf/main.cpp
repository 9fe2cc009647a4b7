// Learns a NeRF from photographs, measures it on every eighth, which it never trains on, and renders a turntable.
#include "../timing.hpp"
#include "renderer.hpp"
#include "scene.hpp"

#include <stb_image_write.h>
#include <CLI/CLI.hpp>

#include <chrono>
#include <iostream>

namespace fs = std::filesystem;

void write_png(const fs::path& file, const nerf::Camera& camera, const nerf::Image& image) {
    if (!stbi_write_png(file.string().c_str(), camera.width, camera.height, 4, image.data(), 0))
        throw std::runtime_error("cannot write " + file.string());
}

std::vector<nerf::Frame> hold_out(std::vector<nerf::Frame>& frames) {
    std::vector<nerf::Frame> parts[2];
    for (std::size_t i = 0; i < frames.size(); ++i) parts[i % 8 == 0 ? 0 : 1].push_back(std::move(frames[i]));
    frames = std::move(parts[1]);
    return std::move(parts[0]);
}

/// How long training has gone on, by the wall clock.
struct Progress {
    double seconds = 0;
    double steps = 0;
};

/// Trains until one of those reaches the goal. It waits for the GPU only to draw the bar.
void train(const kiln::Engine& engine, nerf::Learner& learner, Progress& progress, double Progress::*measure,
           double goal) {
    constexpr int kBar = 40;
    const auto start = std::chrono::steady_clock::now() - std::chrono::duration<double>(progress.seconds);
    for (int drawn = -1; progress.*measure < goal;) {
        for (int i = 0; i < 16 && progress.*measure < goal; ++i, ++progress.steps) learner.step();
        engine.synchronize();
        progress.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        const int done = std::min(kBar, static_cast<int>(kBar * progress.*measure / goal));
        if (std::exchange(drawn, done) != done)
            std::cerr << "\r[" << std::string(done, '#') << std::string(kBar - done, ' ') << "] " << progress.steps
                      << " steps";
    }
    std::cerr << '\n';
}

int main(int argc, char** argv) try {
    std::string source;
    std::vector<double> marks = {10};
    std::string output = "nerf-output";
    int n_views = 24;
    CLI::App app("Learns a NeRF from photographs.");
    app.add_option("capture", source, "A transforms.json, or its folder (default: a small scene of its own)");
    app.add_option("--seconds", marks, "When to measure, such as 1,10,60")->delimiter(',')->check(CLI::PositiveNumber);
    auto* by_steps = app.add_option("--steps", marks, "The same by steps")
                         ->delimiter(',')
                         ->check(CLI::PositiveNumber)
                         ->excludes("--seconds");
    app.add_option("--output", output, "A new folder for the checkpoint and the pictures")->capture_default_str();
    app.add_option("--views", n_views, "Pictures of the turntable")->check(CLI::Range(1, 10000));
    CLI11_PARSE(app, argc, argv);
    std::ranges::sort(marks);
    const fs::path folder = output;
    if (exists(folder) && !is_empty(folder)) throw std::runtime_error(output + " is not empty; name another --output");

    nerf::Capture capture = source.empty() ? nerf::balls(64, 400) : nerf::read_capture(source);
    std::size_t most_pixels = 0;
    for (const nerf::Frame& frame : capture.frames) most_pixels = std::max(most_pixels, frame.image.size());
    const std::vector<nerf::Frame> held_out = hold_out(capture.frames);
    std::cout << "frames to train on: " << capture.frames.size() << "\nframes held out: " << held_out.size()
              << "\nframes skipped for a missing file: " << capture.missing << std::endl;

    const kiln::Engine engine;
    const kiln::Model model(engine, nerf::config_for(capture.aabb_scale));
    nerf::Learner learner(engine, model, capture);
    nerf::Renderer renderer(engine, model, learner.volume(), most_pixels);
    create_directories(folder);
    Progress progress;
    for (const double mark : marks) {
        train(engine, learner, progress, *by_steps ? &Progress::steps : &Progress::seconds, mark);
        double sum = 0;
        for (int number = 0; const auto& [camera, photograph] : held_out) {
            renderer.render(camera);
            const nerf::Image image = renderer.take_image(camera);
            sum += nerf::psnr(image, photograph);
            if (mark == marks.back())
                write_png(folder / ("held-out-" + std::to_string(number++) + ".png"), camera, image);
        }
        std::cout << "held-out PSNR after " << mark << (*by_steps ? " steps: " : " s: ")
                  << sum / static_cast<double>(held_out.size()) << std::endl;
    }
    learner.trainer().save(folder / "model.safetensors");

    double fused = 0;
    double stepwise = 0;
    for (int number = 0; const nerf::Camera& view : nerf::turntable(capture.frames, n_views)) {
        fused += median_milliseconds(engine, [&] { renderer.render(view); }) / n_views;
        const nerf::Image image = renderer.take_image(view);
        write_png(folder / ("turntable-" + std::to_string(number++) + ".png"), view, image);
        stepwise += median_milliseconds(engine, [&] { renderer.render_stepwise(view); }) / n_views;
        if (nerf::psnr(renderer.take_image(view), image) < 45) throw std::runtime_error("the two renderers disagree");
    }
    std::cout << "ms a step: " << 1e3 * progress.seconds / progress.steps
              << "\nskipped steps: " << learner.trainer().status().skipped_steps
              << "\nms a frame, in one kernel: " << fused << "\nms a frame, infer once a step: " << stepwise
              << "\nspeed-up: " << stepwise / fused << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
