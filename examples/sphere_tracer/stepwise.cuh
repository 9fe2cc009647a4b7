// The same tracer with the model outside it. Rays wait in a queue between steps, and finished ones leave it.
#include "ray.cuh"

static_assert(sizeof(Ray) <= RAY_BYTES);

/// Without `distances`, it starts a ray for each pixel. `kept` counts those that go on.
extern "C" __global__ void step(const Ray* rays, const float* distances, int count, Ray* next_rays, Vec* points,
                                int* kept, unsigned* image, int width, int height) {
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= count) return;
    Ray ray = distances ? rays[index] : Ray(index, width, height);
    if (distances) ray.advance(distances[index]);
    if (ray.phase == Ray::done) {
        image[ray.pixel] = ray.colour();
        return;
    }
    const int slot = atomicAdd(kept, 1);
    next_rays[slot] = ray;
    points[slot] = ray.point() + 0.5F;
}
