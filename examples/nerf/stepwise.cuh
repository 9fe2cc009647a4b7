// For comparison: the same frame with a call of `infer` for each step. Pixels that are done leave the list.
#include "marcher.cuh"

using namespace nerf;

struct Waiting {
    Marcher marcher;
    int pixel;
};
static_assert(sizeof(Waiting) == WAITING_BYTES);

/// Without `outputs`, it starts each pixel's ray.
extern "C" __global__ void advance(Volume volume, Camera camera, const Waiting* list, const float* outputs, int count,
                                   Waiting* next_list, float* inputs, int* next_count, unsigned* image) {
    const Pixel pixel;
    const auto row = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
    const bool starts = outputs == nullptr;
    const bool exists = starts ? pixel.is_in(camera) : row < count;
    Waiting own =
        starts ? Waiting{Marcher(ray_through(camera, volume, pixel.x, pixel.y, 0.5F)), pixel.y * camera.width + pixel.x}
               : list[exists ? row : 0];
    if (exists && !starts) own.marcher.add(volume, kiln::load<4>(outputs, row));
    const bool goes_on = exists && own.marcher.finds_sample(volume);
    if (exists && !goes_on) image[own.pixel] = own.marcher.pixel();

    const unsigned lane = (threadIdx.y * blockDim.x + threadIdx.x) % 32;
    const unsigned lanes = __ballot_sync(kAllLanes, goes_on);
    const int first = __shfl_sync(kAllLanes, lane == 0 && lanes != 0 ? atomicAdd(next_count, __popc(lanes)) : 0, 0);
    if (!goes_on) return;
    const int place = first + __popc(lanes & ((1U << lane) - 1));
    next_list[place] = own;
    store(own.marcher.model_input(volume), inputs, place);
}
