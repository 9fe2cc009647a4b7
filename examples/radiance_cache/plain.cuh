// A path tracer that follows each path until Russian roulette ends it.
#include "room.cuh"

using namespace room;

extern "C" __global__ void trace_plain(float* image, int width, int height, int frame, int paths) {
    const auto x = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
    const auto y = static_cast<int>(blockIdx.y * blockDim.y + threadIdx.y);
    if (x >= width || y >= height) return;
    kiln::Random random(frame, y * width + x);
    const Hit first = first_hit(x, y, width, height);
    Vec3 sum = {};
    Hit hit = first;
    Vec3 weight = first.albedo;
    // One loop serves all the paths, so that no lane waits for another's long one.
    for (int done = 0; done < paths;) {
        sum += weight * direct_light(hit, random);
        const float survival = fminf(2 * fmaxf(weight[0], fmaxf(weight[1], weight[2])), 1);
        if (random.uniform() < survival) {
            hit = bounce(hit, random);
            weight *= hit.albedo / survival;
        } else {
            hit = first;
            weight = first.albedo;
            ++done;
        }
    }
    store(sum / static_cast<float>(paths), image, y * width + x);
}
