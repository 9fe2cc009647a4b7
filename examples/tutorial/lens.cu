#include <kiln/math.cuh>

constexpr float kRadius = 0.3F;  // As a share of the picture's height.
constexpr float kZoom = 2;

extern "C" __global__ void lens(kiln::Params params, unsigned char* pixels, int width, int height) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x;
    const int row = blockIdx.y * blockDim.y + threadIdx.y;
    const bool in_picture = column < width && row < height;

    const kiln::vec<2> size = {static_cast<float>(width), static_cast<float>(height)};
    const kiln::vec<2> centre = size * kiln::vec<2>{0.38F, 0.39F};  // The cat's eye.
    kiln::vec<2> offset = kiln::vec<2>{column + 0.5F, row + 0.5F} - centre;
    const float distance = sqrtf(kiln::dot(offset, offset)) / height;
    if (distance < kRadius) offset = offset / kZoom;
    const bool on_rim = fabsf(distance - kRadius) < 0.008F;

    // Every thread makes this call. One that is not active gets zeros, which paints the rim black.
    const kiln::vec<3> color = picture(params, (centre + offset) / size, in_picture && !on_rim);

    if (!in_picture) return;
    for (int channel = 0; channel < 3; ++channel) {
        pixels[3 * (row * width + column) + channel] = rintf(255 * fminf(fmaxf(color[channel], 0), 1));
    }
}
