// The whole tracer in one kernel. kiln declares `field`, the model, as a device function.
#include "ray.cuh"

extern "C" __global__ void trace(kiln::Params params, unsigned* image, int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    const int y = blockIdx.y * blockDim.y + threadIdx.y;
    const bool in_image = x < width && y < height;
    Ray ray(y * width + x, width, height);
    if (!in_image) ray.phase = Ray::done;

    // The lanes of a warp evaluate the model together, so those that have finished keep calling it.
    while (__any_sync(0xffffffff, ray.phase != Ray::done)) {
        const bool active = ray.phase != Ray::done;
        const float distance = field(params, ray.point() + 0.5F, active)[0];
        if (active) ray.advance(distance);
    }
    if (in_image) image[ray.pixel] = ray.colour();
}
