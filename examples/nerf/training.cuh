// A training step, in which a warp takes a ray at a time. kiln declares `field_backward`.
#include "rays.cuh"

using namespace nerf;

/// Draws as many rays as would have nearly filled the last batch.
extern "C" __global__ void plan_batch(Batch batch) {
    const auto share = [](int most, int used) {
        return 0.98F * static_cast<float>(most) / static_cast<float>(used + 1);
    };
    if (threadIdx.x != 0) return;
    const Counts last = *batch.counts;
    const float factor = fminf(fminf(share(batch.most.marched, last.marched), share(batch.most.kept, last.kept)), 2);
    const float rays = fminf(fmaxf(factor * static_cast<float>(last.rays), 1), static_cast<float>(batch.most.rays));
    *batch.counts = {static_cast<int>(rays), 0, 0};
}

template <class Work>
__device__ void for_each_ray(const Batch& batch, const Work& work) {
    for (auto ray = static_cast<int>((blockIdx.x * blockDim.x + threadIdx.x) / 32); ray < batch.counts->rays;
         ray += static_cast<int>(gridDim.x * blockDim.x / 32))
        work(ray, static_cast<int>(threadIdx.x % 32));
}

/// Takes places for a whole warp. Returns the first, or -1 if they do not all fit.
inline __device__ int reserve(int* used, int wanted, int most) {
    const int first = __shfl_sync(kAllLanes, threadIdx.x % 32 == 0 ? atomicAdd(used, wanted) : 0, 0);
    return first + wanted <= most ? first : -1;
}

/// Calls `visit(sample, place)` for each of a ray's samples in an occupied cell, and returns their number.
template <class Visit>
__device__ int march(const Volume& volume, const Ray& ray, int lane, const Visit& visit) {
    int count = 0;
    for (int done = 0; ray.first_step + static_cast<float>(done) < ray.end_step; done += 32) {
        const float step = ray.first_step + static_cast<float>(done + lane);
        const Sample sample = ray.at(volume, step);
        const bool counts = step < ray.end_step && Cell(volume, sample.point).is_occupied(volume);
        const unsigned lanes = __ballot_sync(kAllLanes, counts);
        if (counts) visit(sample, count + __popc(lanes & ((1U << lane) - 1)));
        count += __popc(lanes);
    }
    return count;
}

/// Draws pixels, and lists the samples along their rays for the model.
extern "C" __global__ void sample_rays(Batch batch, Volume volume, const Camera* cameras, int n_cameras, int step) {
    for_each_ray(batch, [&](int number, int lane) {
        kiln::Random random(step, number);
        const Camera& camera = cameras[random.below(n_cameras)];
        const int x = random.below(camera.width);
        const int y = random.below(camera.height);
        const unsigned pixel = camera.pixels[y * camera.width + x];
        const Ray ray = ray_through(camera, volume, x, y, random.uniform());

        const int samples = march(volume, ray, lane, [](const Sample&, int) {});
        const int first = reserve(&batch.counts->marched, samples, batch.most.marched);
        if (first >= 0) {
            march(volume, ray, lane, [&](const Sample& sample, int place) {
                store(ray.model_input(volume, sample), batch.inputs, first + place);
                batch.lengths[first + place] = sample.length;
            });
        }
        if (lane != 0) return;
        // Against a random background, only the right opacity gives the right colour.
        const Vec3 background = {random.uniform(), random.uniform(), random.uniform()};
        const Vec3 colour = Vec3{pixel & 255, pixel >> 8 & 255, pixel >> 16 & 255} / 255;
        TrainingRay& record = batch.rays[number] = {first, first >= 0 ? samples : 0, {}, {}};
        store(background + (colour - background) * (static_cast<float>(pixel >> 24) / 255), record.target);
        store(background, record.background);
    });
}

/// Composites a ray from the front, with a sample for each lane at a time.
struct Compositor {
    static constexpr float kOpaque = 9;  // At this optical depth, 1e-4 of the light is left.

    const Batch& batch;
    const TrainingRay& ray;
    int done = 0;
    float depth = 0;  ///< These two are of all the samples so far.
    Vec3 total = {};

    bool is_kept = false;  ///< The rest is of this lane's sample.
    int row = 0;
    float thickness = 0;
    float light_behind = 0;
    float weight = 0;
    Vec3 colour = {};
    Vec3 total_so_far = {};

    __device__ bool advance(int lane) {
        if (done >= ray.samples || depth >= kOpaque) return false;
        const bool exists = done + lane < ray.samples;
        row = ray.first_sample + (exists ? done + lane : 0);
        const kiln::vec<4> outputs = kiln::load<4>(batch.outputs, row);
        thickness = exists ? fminf(density_of(outputs[3]) * batch.lengths[row], 2 * kOpaque) : 0;
        const float depth_behind = depth + running_sum(thickness);
        is_kept = exists && depth_behind - thickness < kOpaque;
        light_behind = expf(-depth_behind);
        weight = is_kept ? expf(thickness - depth_behind) - light_behind : 0;
        colour = colour_of(outputs);
        for (int i = 0; i < 3; ++i) {
            total_so_far[i] = total[i] + running_sum(weight * colour[i]);
            total[i] = of_last_lane(total_so_far[i]);
        }
        depth = of_last_lane(depth_behind);
        done += 32;
        return true;
    }
};

/// Gives the model the gradient of the rays' mean squared error, by the outputs of each sample.
extern "C" __global__ void learn(kiln::TrainerParams params, Batch batch) {
    for_each_ray(batch, [&](int number, int lane) {
        const TrainingRay ray = batch.rays[number];
        Compositor whole{batch, ray};
        int kept = 0;
        while (whole.advance(lane)) kept += __popc(__ballot_sync(kAllLanes, whole.is_kept));
        // A ray counts whole or not at all, and so the trainer's queue never overflows.
        if (reserve(&batch.counts->kept, kept, batch.most.kept) < 0) return;

        const Vec3 pixel = whole.total + expf(-whole.depth) * kiln::load<3>(ray.background);
        const Vec3 of_pixel = 2 * (pixel - kiln::load<3>(ray.target)) / static_cast<float>(batch.counts->rays);
        for (Compositor at{batch, ray}; at.advance(lane);) {
            const Vec3 of_colour = of_pixel * at.weight * at.colour * (1 - at.colour);
            // More density shows more of this sample, and hides all that lies behind it.
            const float of_density =
                at.thickness * dot(of_pixel, at.light_behind * at.colour - (pixel - at.total_so_far));
            field_backward(params, kiln::load<6>(batch.inputs, at.row), join(of_colour, kiln::vec<1>{of_density}),
                           at.is_kept);
        }
    });
}
