// One pixel's way through the volume, a sample at a time.
#pragma once

#include "rays.cuh"

namespace nerf {

struct Marcher {
    Ray ray;
    float step;
    float light = 1;
    Vec3 total = {};

    __device__ explicit Marcher(const Ray& own) : ray(own), step(own.first_step) {}

    /// Skips empty cells. Returns false once the pixel is done.
    __device__ bool finds_sample(const Volume& volume) {
        constexpr float kLeastLight = 1.0F / 512;
        while (step < ray.end_step && light > kLeastLight) {
            const Cell cell(volume, ray.at(volume, step).point);
            if (cell.is_occupied(volume)) return true;
            float leaves = 1e6F;
            for (int axis = 0; axis < 3; ++axis) {
                const float wall = cell.corner[axis] + (ray.direction[axis] > 0 ? cell.side : 0);
                leaves = fminf(leaves, fabsf((wall - ray.origin[axis]) / ray.direction[axis]));
            }
            step += fmaxf(ceilf(step_at(volume, leaves) - step), 1);
        }
        return false;
    }

    [[nodiscard]] __device__ kiln::vec<6> model_input(const Volume& volume) const {
        return ray.model_input(volume, ray.at(volume, step));
    }

    __device__ void add(const Volume& volume, kiln::vec<4> outputs) {
        const float passes = expf(-density_of(outputs[3]) * ray.at(volume, step).length);
        total += light * (1 - passes) * colour_of(outputs);
        light *= passes;
        step += 1;
    }

    /// In RGBA, before a white background.
    [[nodiscard]] __device__ unsigned pixel() const {
        unsigned bytes = 255U << 24;
        for (int i = 0; i < 3; ++i) bytes |= __float2uint_rz(255 * fminf(total[i] + light, 1) + 0.5F) << 8 * i;
        return bytes;
    }
};

/// A warp takes 8 by 4 pixels, whose samples lie close together and whose rays tend to finish together.
struct Pixel {
    int x = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
    int y = static_cast<int>(blockIdx.y * blockDim.y + threadIdx.y);

    [[nodiscard]] __device__ bool is_in(const Camera& camera) const { return x < camera.width && y < camera.height; }
};

}  // namespace nerf
