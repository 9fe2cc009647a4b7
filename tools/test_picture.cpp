// Writes the picture that the demo fits when it is given no photo: a Julia set, with detail at every scale.
#include <stb_image_write.h>

#include <cmath>
#include <complex>
#include <cstdint>
#include <cstdio>
#include <vector>

namespace {

constexpr int kWidth = 512;
constexpr int kHeight = 384;

// The steps that a point takes to escape, made continuous so that the colours show no bands.
double escape_time(std::complex<double> z) {
    constexpr int kMaxSteps = 100;
    for (int step = 0; step < kMaxSteps; ++step) {
        z = z * z + std::complex(-0.75, 0.2);
        if (std::abs(z) > 256) return step + 4 - std::log2(std::log2(std::abs(z)));
    }
    return kMaxSteps;
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 2) {
        std::fputs("usage: test_picture OUT.png\n", stderr);
        return 2;
    }
    std::vector<std::uint8_t> values;
    for (int y = 0; y < kHeight; ++y) {
        for (int x = 0; x < kWidth; ++x) {
            const double time = escape_time({(x - kWidth / 2.0) * 3.2 / kWidth, (y - kHeight / 2.0) * 3.2 / kWidth});
            for (const double phase : {2.2, 2.8, 3.5}) {
                values.push_back(static_cast<std::uint8_t>(127.5 + 127.5 * std::cos(phase + 0.6 * std::sqrt(time))));
            }
        }
    }
    if (stbi_write_png(argv[1], kWidth, kHeight, 3, values.data(), 0)) return 0;
    std::perror(argv[1]);
    return 1;
}
