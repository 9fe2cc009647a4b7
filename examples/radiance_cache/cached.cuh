// A path tracer that ends its paths in a cache after one bounce, and trains that as it goes. kiln declares `cache` and
// `cache_train`. The cache holds the light that a white surface would reflect.
#include "room.cuh"

using namespace room;

/// One in `train_every` warps follows its first path for `train_bounces`, and trains on each point of it.
extern "C" __global__ void trace_cached(kiln::Params averaged, kiln::TrainerParams trained, float* image, int width,
                                        int height, int frame, int paths, int train_every, int train_bounces) {
    const auto x = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
    const auto y = static_cast<int>(blockIdx.y * blockDim.y + threadIdx.y);
    const bool active = x < width && y < height;
    const bool warp_trains = (blockIdx.y * gridDim.x + blockIdx.x + frame) % train_every == 0;
    kiln::Random random(frame, y * width + x);
    const Hit first = first_hit(x, y, width, height);
    Vec3 sum = {};
    for (int path = 0; path < paths; ++path) {
        const bool trains = warp_trains && path == 0;
        Hit hit = first;
        for (int depth = 0; depth < (trains ? train_bounces : 1); ++depth) {
            const Hit next = bounce(hit, random);
            const Vec3 from_next = cache(averaged, join(next.point, next.normal), active);
            // Each target holds one more bounce than the cache did, so over the frames it gathers them all.
            const Vec3 light = direct_light(hit, random) + next.albedo * from_next;
            if (trains) cache_train(trained, join(hit.point, hit.normal), light, active);
            if (depth == 0) sum += first.albedo * light;
            hit = next;
        }
    }
    if (active) store(sum / static_cast<float>(paths), image, y * width + x);
}
