// From pixels to rays, and along those through the cells of the volume.
#pragma once

#include "shared.cuh"

#include <kiln/math.cuh>

namespace nerf {

using Vec2 = kiln::vec<2>;
using Vec3 = kiln::vec<3>;

constexpr unsigned kAllLanes = 0xffffffff;
constexpr float kNear = 0.2F;  // Anything nearer would most likely be a floater that only this camera sees.

/// Where the lens moves a point of the plane at distance 1, with y down.
inline __device__ Vec2 distorted(const Camera& camera, Vec2 p) {
    const float r2 = dot(p, p);
    const float radial = 1 + r2 * (camera.radial[0] + r2 * (camera.radial[1] + r2 * camera.radial[2]));
    const Vec2 tangential = {camera.tangential[1], camera.tangential[0]};
    return p * (radial + 2 * dot(tangential, p)) + tangential * r2;
}

inline __device__ bool sees(const Camera& camera, Vec3 point) {
    const Vec3 offset = point - kiln::load<3>(camera.position);
    const float depth = -dot(offset, kiln::load<3>(camera.axes[2]));
    const Vec2 plane =
        Vec2{dot(offset, kiln::load<3>(camera.axes[0])), -dot(offset, kiln::load<3>(camera.axes[1]))} / depth;
    // Distortion may fold far points back into the picture, so a margin stands in for it.
    const Vec2 pixel = plane * kiln::load<2>(camera.focal) + kiln::load<2>(camera.centre);
    const Vec2 from_middle = pixel / Vec2{camera.width, camera.height} - 0.5F;
    return depth > 0 && fabsf(from_middle[0]) < 0.6F && fabsf(from_middle[1]) < 0.6F;
}

/// Steps are numbered from the camera on. These two turn such a number into a distance, and back.
inline __device__ float distance_at(const Volume& volume, float step) {
    return volume.least_step / volume.growth * (expf(volume.growth * step) - 1);
}

inline __device__ float step_at(const Volume& volume, float distance) {
    return logf(1 + distance * volume.growth / volume.least_step) / volume.growth;
}

struct Sample {
    Vec3 point;
    float length;
};

struct Ray {
    Vec3 origin;
    Vec3 direction;
    float first_step;  ///< These two are where it enters and leaves the volume.
    float end_step;

    [[nodiscard]] __device__ Sample at(const Volume& volume, float step) const {
        const float distance = distance_at(volume, step);
        return {origin + direction * distance, volume.least_step + volume.growth * distance};
    }

    /// The model takes the position and the direction from 0 to 1.
    [[nodiscard]] __device__ kiln::vec<6> model_input(const Volume& volume, const Sample& sample) const {
        return join(sample.point / volume.side + 0.5F, direction * 0.5F + 0.5F);
    }
};

/// `offset` moves its samples by a part of a step.
inline __device__ Ray ray_through(const Camera& camera, const Volume& volume, int x, int y, float offset) {
    const Vec2 seen = (Vec2{x, y} + 0.5F - kiln::load<2>(camera.centre)) / kiln::load<2>(camera.focal);
    Vec2 plane = seen;
    for (int i = 0; i < 8; ++i) plane += seen - distorted(camera, plane);
    const Vec3 origin = kiln::load<3>(camera.position);
    const Vec3 direction = normalize(plane[0] * kiln::load<3>(camera.axes[0]) -
                                     plane[1] * kiln::load<3>(camera.axes[1]) - kiln::load<3>(camera.axes[2]));
    float enters = kNear;
    float leaves = 1e6F;
    for (int axis = 0; axis < 3; ++axis) {
        const float half = copysignf(volume.side / 2, direction[axis]);
        enters = fmaxf(enters, (-half - origin[axis]) / direction[axis]);
        leaves = fminf(leaves, (half - origin[axis]) / direction[axis]);
    }
    if (enters >= leaves) return {origin, direction, 0, 0};
    return {origin, direction, step_at(volume, enters) + offset, step_at(volume, leaves)};
}

/// The finest cell that holds a point.
struct Cell {
    int number = 0;
    float side;
    Vec3 corner;

    __device__ Cell(const Volume& volume, Vec3 point) {
        const float reach = fmaxf(fmaxf(fabsf(point[0]), fabsf(point[1])), fabsf(point[2]));
        frexpf(fmaxf(2 * reach, 0.5F), &number);
        if (number >= volume.cascades) number = volume.cascades - 1;
        const auto cells = static_cast<float>(volume.resolution);
        side = static_cast<float>(1 << number) / cells;
        for (int axis = 2; axis >= 0; --axis) {
            const float place = fminf(fmaxf(floorf(point[axis] / side + cells / 2), 0), cells - 1);
            number = number * volume.resolution + static_cast<int>(place);
            corner[axis] = (place - cells / 2) * side;
        }
    }

    [[nodiscard]] __device__ bool is_occupied(const Volume& volume) const {
        return (volume.occupied[number >> 5] >> (number & 31) & 1) != 0;
    }
};

/// These two take the model's outputs, which have no activations.
inline __device__ float density_of(float output) {
    return expf(fminf(output, 15));
}

inline __device__ Vec3 colour_of(kiln::vec<4> outputs) {
    return 1 / (1 + Vec3{expf(-outputs[0]), expf(-outputs[1]), expf(-outputs[2])});
}

/// Over this lane and those before it.
inline __device__ float running_sum(float value) {
    const int lane = static_cast<int>(threadIdx.x % 32);
    for (int gap = 1; gap < 32; gap *= 2) {
        const float earlier = __shfl_sync(kAllLanes, value, (lane - gap) & 31);
        if (lane >= gap) value += earlier;
    }
    return value;
}

inline __device__ float of_last_lane(float value) {
    return __shfl_sync(kAllLanes, value, 31);
}

}  // namespace nerf
