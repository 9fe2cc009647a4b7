// Keeps track of the cells that are worth sampling. kiln declares `log_density`, the model without its colour.
#include "rays.cuh"

using namespace nerf;

constexpr float kUnseen = -1;

/// A point of a cell, where `within` runs from 0 to 1.
inline __device__ Vec3 point_in(const Volume& volume, int cell, Vec3 within) {
    const int n = volume.resolution;
    const Vec3 place = {cell % n, cell / n % n, cell / n / n % n};
    return ((place + within) / static_cast<float>(n) - 0.5F) * static_cast<float>(1 << cell / n / n / n);
}

/// Training says nothing about a cell that no camera sees, so that stays empty. So does one that finer cells cover.
extern "C" __global__ void find_unseen(Volume volume, const Camera* cameras, int n_cameras, float* thickness) {
    const int cell = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
    const Vec3 middle = point_in(volume, cell, kiln::filled<3>(0.5F));
    bool is_seen = false;
    for (int i = 0; i < n_cameras && !is_seen; ++i) is_seen = sees(cameras[i], middle);
    thickness[cell] = is_seen && Cell(volume, middle).number == cell ? 0 : kUnseen;
}

/// A cell remembers the greatest optical thickness that a step has lately had at some point of it.
extern "C" __global__ void probe(kiln::Params params, Volume volume, int cells, int step, float decay, float* thickness,
                                 Occupancy* occupancy) {
    Occupancy own = {};
    for (auto cell = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); cell < cells;
         cell += static_cast<int>(gridDim.x * blockDim.x)) {
        const bool is_seen = thickness[cell] != kUnseen;
        kiln::Random random(~step, cell);
        const Vec3 point = point_in(volume, cell, {random.uniform(), random.uniform(), random.uniform()});
        const float output = log_density(params, join(point / volume.side + 0.5F, Vec3{}), is_seen)[0];
        if (!is_seen) continue;
        thickness[cell] = fmaxf(decay * thickness[cell], density_of(output) * volume.least_step);
        own = {own.total + thickness[cell], own.cells + 1};
    }
    own = {running_sum(own.total), running_sum(own.cells)};
    if (threadIdx.x % 32 != 31) return;
    atomicAdd(&occupancy->total, own.total);
    atomicAdd(&occupancy->cells, own.cells);
}

/// While the model is still a thin fog, all but its thinnest cells count.
extern "C" __global__ void mark_occupied(Volume volume, const float* thickness, const Occupancy* occupancy,
                                         Occupancy* next) {
    const unsigned cell = blockIdx.x * blockDim.x + threadIdx.x;
    const float least = fminf(0.01F, 0.9F * occupancy->total / occupancy->cells);
    const unsigned bits = __ballot_sync(kAllLanes, thickness[cell] > least);
    if (cell % 32 == 0) volume.occupied[cell / 32] = bits;
    if (cell == 0) *next = {};
}
