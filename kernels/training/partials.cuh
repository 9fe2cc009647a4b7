// The launches around a deterministic model's sums: bounding them before, and moving them to the gradient after.
#pragma once

#include "training/level_rows.cuh"
#include "training/table_sums.cuh"

namespace kiln::device {

template <int Threads, class Order, class Encoding>
struct BoundLevel {
    template <class Table>
    static KILN_DEVICE void run(const TrainArgs& args, const LevelJob& job) {
        using Row = LevelRow<Order, Encoding, Table, Table::kShape.features>;
        const float bound =
            bound_of_run<Threads, Row, true>(args, Table::level(job.level), job, RowRun<Threads>(args.rows));
        if (threadIdx.x == 0) args.partials.bounds[job.number * kBoundSlices + blockIdx.x] = bound;
    }
};

template <int Threads>
struct SettleLevel {
    template <class Table>
    static KILN_DEVICE void run(const TrainArgs& args, const LevelJob& job) {
        constexpr int kAtOnce = 8;
        const FixedPointSums<Table> partials(args, job);
        constexpr int kFeatures = Table::kShape.features;
        const FloatSums<Table> gradient(args, job);
        const i64 count = i64{Table::level(job.level).size} * kFeatures;
        if (!partials.is_sound() && threadIdx.x == 0) note_non_finite(args);
        for (i64 first = i64{blockIdx.x} * Threads * kAtOnce + threadIdx.x; first < count;
             first += i64{gridDim.x} * Threads * kAtOnce) {
            FixedPointWord words[kAtOnce];
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i)
                words[i] = first + i * Threads < count ? partials.word(first + i * Threads) : 0;
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i) {
                const i64 index = first + i * Threads;
                if (index >= count || (words[i] == 0 && partials.is_sound())) continue;
                partials.word(index) = 0;
                // Nothing else adds here, but an atomic need not wait for a load.
                const float value = partials.value_in(words[i]);
                ptx::add_to_global<1>(
                    gradient.at(static_cast<u32>(index / kFeatures), static_cast<int>(index % kFeatures)), &value);
            }
        }
    }
};

/// Sums the blocks' copies of the network's gradient. Four lanes share a parameter, and eight parameters a sector.
template <i64 Params>
KILN_DEVICE void run_settle_network(const TrainArgs& args) {
    constexpr int kAtOnce = 16;
    const Partials& partials = args.partials;
    const i64 stride = i64{gridDim.x} * blockDim.x / 4;
    for (i64 first = (i64{blockIdx.x} * blockDim.x + threadIdx.x) / kWarpSize * 8; first < Params; first += stride) {
        const i64 param = first + lane_index() % 8;
        float sum = 0;
        for (int copy = lane_index() / 8; param < Params && copy < partials.network_copies; copy += 4 * kAtOnce) {
            float* parts = partials.network + copy * partials.network_stride + param;
            float values[kAtOnce];
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i)
                values[i] = copy + 4 * i < partials.network_copies ? parts[4 * i * partials.network_stride] : 0.0F;
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i) {
                sum += values[i];
                if (values[i] != 0) parts[4 * i * partials.network_stride] = 0;
            }
        }
        sum += from_lane(sum, lane_index() ^ 8);
        sum += from_lane(sum, lane_index() ^ 16);
        if (lane_index() < 8 && param < Params) atomicAdd(args.gradients + param, sum);
    }
}

}  // namespace kiln::device
