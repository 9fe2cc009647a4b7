// A whole frame in one kernel. kiln declares `field`, the model.
#include "marcher.cuh"

using namespace nerf;

/// The bounds trade a few registers for more warps, which hide the lookups' latency.
extern "C" __global__ void __launch_bounds__(64, 8)
    render(kiln::Params params, Volume volume, Camera camera, unsigned* image) {
    const Pixel pixel;
    Marcher marcher(ray_through(camera, volume, pixel.x, pixel.y, 0.5F));
    while (true) {
        const bool active = pixel.is_in(camera) && marcher.finds_sample(volume);
        if (!__any_sync(kAllLanes, active)) break;
        const kiln::vec<4> outputs = field(params, marcher.model_input(volume), active);
        if (active) marcher.add(volume, outputs);
    }
    if (pixel.is_in(camera)) image[pixel.y * camera.width + pixel.x] = marcher.pixel();
}
