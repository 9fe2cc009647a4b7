#include "draw.hpp"

#include <stb_image_write.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <stdexcept>

int main(int argc, char** argv) try {
    if (argc != 5) throw std::runtime_error("usage: example_lens CHECKPOINT WIDTH HEIGHT OUT.png");
    const int width = std::atoi(argv[2]);
    const int height = std::atoi(argv[3]);
    if (width < 1 || width > 16384 || height < 1 || height > 16384) {
        throw std::runtime_error("WIDTH and HEIGHT must be from 1 to 16384");
    }
    std::ifstream file("lens.cu");
    if (!file) throw std::runtime_error("cannot read lens.cu in the current folder");
    const std::string source(std::istreambuf_iterator<char>(file), {});

    const kiln::Engine engine;
    const kiln::Model model = kiln::Model::load(engine, argv[1]);
    const std::vector<unsigned char> pixels = draw_lens(engine, model, source, width, height);
    if (!stbi_write_png(argv[4], width, height, 3, pixels.data(), 0)) {
        throw std::runtime_error(std::string("cannot write ") + argv[4]);
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
