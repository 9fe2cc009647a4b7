// Fits a signed distance field, renders it in one kernel, and times that against calling `infer` once a step.
// Usage: example_sphere_tracer OUT.png
#include "../timing.hpp"
#include "shape.hpp"
#include "tracer.hpp"

#include <stb_image_write.h>

#include <iostream>
#include <stdexcept>

// Of the file. Each of its pixels is the mean of 2 by 2 rays.
constexpr int kColumns = 640;
constexpr int kLines = 360;

void write_png(const char* file, const std::vector<std::uint8_t>& rays) {
    std::vector<std::uint8_t> pixels;
    for (int pixel = 0; pixel < kColumns * kLines; ++pixel) {
        const int corner = 16 * kColumns * (pixel / kColumns) + 8 * (pixel % kColumns);
        for (int at = corner; at < corner + 3; ++at) {
            pixels.push_back((rays[at] + rays[at + 4] + rays[at + 8 * kColumns] + rays[at + 8 * kColumns + 4] + 2) / 4);
        }
    }
    if (!stbi_write_png(file, kColumns, kLines, 3, pixels.data(), 0)) {
        throw std::runtime_error(std::string("cannot write ") + file);
    }
}

int main(int argc, char** argv) try {
    if (argc != 2) {
        std::cerr << "usage: example_sphere_tracer OUT.png\n";
        return 2;
    }
    const kiln::Engine engine;
    const kiln::Model model(engine, kiln::Config::parse(tracer::kDescription));
    std::cout << "mean error of the fit: " << tracer::fit_shape(engine, model, 1 << 17, 1000) << '\n';

    tracer::Tracer scene(engine, model, 2 * kColumns, 2 * kLines);
    const double fused = median_milliseconds(engine, [&] { scene.render_fused(); });
    const auto image = scene.take_image();
    write_png(argv[1], image);
    const double stepwise = median_milliseconds(engine, [&] { scene.render_stepwise(); });
    const double difference = tracer::mean_difference(image, scene.take_image());

    std::cout << "ms a frame, fused: " << fused << "\nms a frame, infer once a step: " << stepwise
              << "\nspeed-up: " << stepwise / fused << "\nmean difference in levels of 255: " << difference << '\n';
    if (difference > 0.5) throw std::runtime_error("the two tracers disagree");
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
