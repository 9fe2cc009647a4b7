#include "image.hpp"

#include "console.hpp"
#include "files.hpp"

#include <stb_image.h>
#include <stb_image_write.h>

#include <algorithm>
#include <memory>

namespace kiln::cli {
namespace {

// stb counts bytes in an int.
constexpr std::int64_t kMaxPixels = std::int64_t{1} << 28;
constexpr std::int64_t kMaxFileBytes = 1 << 30;

// Deflate packs at most 1032 bytes into one, and a byte holds at most 8 pixels. A JPEG is less dense.
constexpr std::int64_t kMaxPixelsAByte = std::int64_t{1032} * 8;

std::size_t index_of(const Image& image, int x, int y, int channel) {
    return static_cast<std::size_t>((std::int64_t{y} * image.width + x) * image.channels + channel);
}

std::uint8_t mean_of_square(const Image& image, int left, int top, int side, int channel) {
    std::int64_t sum = 0;
    std::int64_t count = 0;
    for (int y = top; y < std::min(top + side, image.height); ++y) {
        for (int x = left; x < std::min(left + side, image.width); ++x, ++count) {
            sum += image.values[index_of(image, x, y, channel)];
        }
    }
    return static_cast<std::uint8_t>((sum + count / 2) / std::max<std::int64_t>(count, 1));
}

}  // namespace

Image read_image(const std::string& file) {
    const std::int64_t size = open_input(file).seekg(0, std::ios::end).tellg();
    if (size > kMaxFileBytes) reject("{} has {} bytes; the limit for a picture is {}", file, size, kMaxFileBytes);
    Image image;
    int stored_channels = 0;
    // stb gives no size for a PNG far past the limit.
    if (!stbi_info(file.c_str(), &image.width, &image.height, &stored_channels)) {
        reject("{} is not a PNG or JPEG picture of up to {} pixels, or its header is damaged", file, kMaxPixels);
    }
    const std::int64_t pixels = std::int64_t{image.width} * image.height;
    if (pixels > kMaxPixels) {
        reject("{} has {} x {} pixels; the limit is {} in all", file, image.width, image.height, kMaxPixels);
    }
    if (pixels > size * kMaxPixelsAByte) {
        reject("{} is truncated: {} bytes cannot hold {} x {} pixels", file, size, image.width, image.height);
    }
    image.channels = stored_channels < 3 ? 1 : 3;
    const std::unique_ptr<stbi_uc, void (*)(void*)> decoded(
        stbi_load(file.c_str(), &image.width, &image.height, &stored_channels, image.channels), stbi_image_free);
    if (!decoded) reject("{} is truncated or damaged ({})", file, stbi_failure_reason());
    image.values.assign(decoded.get(), decoded.get() + index_of(image, 0, image.height, 0));
    return image;
}

Image shrink(const Image& image, int max_side) {
    const auto divide_up = [](int n, int divisor) { return (n - 1) / divisor + 1; };
    const int side = divide_up(std::max(image.width, image.height), max_side);
    Image small = {divide_up(image.width, side), divide_up(image.height, side), image.channels, {}};
    for (int y = 0; y < small.height; ++y) {
        for (int x = 0; x < small.width; ++x) {
            for (int channel = 0; channel < small.channels; ++channel) {
                small.values.push_back(mean_of_square(image, x * side, y * side, side, channel));
            }
        }
    }
    return small;
}

void write_png(const std::string& file, const Image& image) {
    // Nothing may be thrown through stb, so it only hands over the bytes.
    std::string png;
    const auto keep = [](void* into, void* bytes, int length) {
        static_cast<std::string*>(into)->append(static_cast<const char*>(bytes), static_cast<std::size_t>(length));
    };
    if (!stbi_write_png_to_func(keep, &png, image.width, image.height, image.channels, image.values.data(), 0)) {
        throw std::bad_alloc();
    }
    OutputFile output(file);
    output.write(std::as_bytes(std::span(png)));
    output.commit();
}

}  // namespace kiln::cli
