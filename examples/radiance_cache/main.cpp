// Trains a radiance cache while it renders, and compares a frame's noise with that of plain path tracing in as much
// time. Usage: example_radiance_cache OUT.png
#include "../timing.hpp"
#include "tracers.hpp"

#include <stb_image_write.h>

#include <array>
#include <cstdint>
#include <iostream>
#include <stdexcept>

constexpr int kColumns = 960;
constexpr int kLines = 720;
constexpr int kCachedPaths = 32;

/// The middle third of each, side by side.
void write_png(const char* file, const std::array<radiance::Image, 3>& images) {
    std::vector<std::uint8_t> bytes(images.front().size());
    for (std::size_t i = 0; i < bytes.size(); ++i) {
        const std::size_t third = i / 3 % kColumns / (kColumns / 3);
        const float light = images[third][i + kColumns - third * kColumns];
        bytes[i] = static_cast<std::uint8_t>(std::lround(255 * std::pow(std::clamp(light, 0.0F, 1.0F), 1 / 2.2F)));
    }
    if (!stbi_write_png(file, kColumns, kLines, 3, bytes.data(), 0))
        throw std::runtime_error(std::string("cannot write ") + file);
}

int main(int argc, char** argv) try {
    if (argc != 2) {
        std::cerr << "usage: example_radiance_cache OUT.png\n";
        return 2;
    }
    const kiln::Engine engine;
    radiance::Tracers tracers(engine, kColumns, kLines, /*train_every=*/32);
    tracers.render_plain(1 << 12);
    const radiance::Image converged = tracers.image();

    for (int frame = 0; frame < 500; ++frame) tracers.render_cached(kCachedPaths);
    const double cached_time = median_milliseconds(engine, [&] { tracers.render_cached(kCachedPaths); });
    const radiance::Image cached = tracers.image();

    // The plain tracer gets at least as much time.
    int paths = 0;
    double plain_time = 0;
    while (plain_time < cached_time) {
        ++paths;
        plain_time = median_milliseconds(engine, [&] { tracers.render_plain(paths); });
    }
    const radiance::Image plain = tracers.image();

    write_png(argv[1], {plain, cached, converged});
    std::cout << "ms a frame with the cache, training included: " << cached_time
              << "\npaths a pixel with it: " << kCachedPaths
              << "\nrelative error with it: " << radiance::relative_error(cached, converged)
              << "\nms a frame without it: " << plain_time << "\npaths a pixel without it: " << paths
              << "\nrelative error without it: " << radiance::relative_error(plain, converged)
              << "\nskipped steps: " << tracers.status().skipped_steps << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
