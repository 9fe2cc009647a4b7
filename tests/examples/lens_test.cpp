// The tutorial's kernel, and the code that launches it, without a GPU.
#include "jit/files.hpp"
#include "support/engines.hpp"
#include "tutorial/draw.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

namespace kiln::test {
namespace {

/// Its tone changes from pixel to pixel, so a wrong position shows. Its red and blue leave 0..1 at the ends.
Model speckled_poster(const Engine& engine) {
    Model model(engine, Config::load("examples/tutorial/poster.json"));
    std::vector<float> params = model.params();
    std::minstd_rand random(1);
    for (float& value : params) value = static_cast<float>(random() % 2001) / 1000 - 1;
    model.set_params(params);

    // Each row of 16 has the band's weight, and then that of a padding column, which is a bias.
    std::vector<float> palette(256);
    palette[0] = 1.1F;
    palette[1] = 0.1F;
    palette[16] = 0.5F;
    palette[17] = 0.2F;
    palette[32] = -0.9F;
    palette[33] = 0.8F;
    model.set_block("color.weights0", palette);
    return model;
}

TEST_CASE("on the emulator the tutorial's lens shows what infer gives") {
    constexpr int kWidth = 45;  // Neither side fills its last block.
    constexpr int kHeight = 30;
    constexpr int kPixels = kWidth * kHeight;
    const Engine engine = OnEmulator::engine();
    const std::string source = detail::jit::read_file("examples/tutorial/lens.cu").value();
    const std::vector<unsigned char> drawn = draw_lens(engine, speckled_poster(engine), source, kWidth, kHeight);

    std::vector<float> positions;
    std::vector<bool> on_rim;
    for (int row = 0; row < kHeight; ++row) {
        for (int column = 0; column < kWidth; ++column) {
            const double x = (column + 0.5) / kWidth - 0.38;
            const double y = (row + 0.5) / kHeight - 0.39;
            const double distance = std::hypot(x * kWidth / kHeight, y);
            const double zoom = distance < 0.3 ? 2 : 1;
            positions.push_back(static_cast<float>(0.38 + x / zoom));
            positions.push_back(static_cast<float>(0.39 + y / zoom));
            on_rim.push_back(std::abs(distance - 0.3) < 0.008);
        }
    }
    const Engine cpu = OnCpu::engine();
    std::vector<float> colors(drawn.size());
    const Buffer input(cpu, positions);
    const Buffer output(cpu, colors);
    speckled_poster(cpu).infer({input.data<float>(), kPixels, 2}, {output.data<float>(), kPixels, 3});
    output.download(colors);

    int different = 0;
    std::set<int> greens;
    for (std::size_t at = 0; at < drawn.size(); ++at) {
        const float wanted = on_rim[at / 3] ? 0 : 255 * std::clamp(colors[at], 0.0F, 1.0F);
        if (std::abs(drawn[at] - wanted) > 1) ++different;
        if (at % 3 == 1) greens.insert(drawn[at]);
    }
    // Rounding to fp16 can tip a tone that lies at the edge of a band.
    CHECK(different < 3 * kPixels / 100);
    CHECK(greens.size() == 7);  // The six bands and the rim.
}

}  // namespace
}  // namespace kiln::test
