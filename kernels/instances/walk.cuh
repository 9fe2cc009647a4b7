// Runs any of a plan's kernels on many instances. The blocks share out the places, and each does the kernel's work once
// for every instance in its share, as if it were the only block and those the only rows.
#pragma once

#include "counted.cuh"
#include "instances/directory.cuh"
#include "view_elements.cuh"

namespace kiln::device {

/// Some rows of one bucket.
struct InstanceRun {
    int bucket;
    int start;  ///< As in the directory.
    int rows;
    int place;         ///< In this launch's scratch.
    const int* order;  ///< Null if they are grouped.

    KILN_DEVICE void narrow(MatrixView& view) const {
        if (order == nullptr && view.data != nullptr) view.data = const_cast<void*>(element_address(view, start, 0));
        view.order = order != nullptr ? order + start : nullptr;
    }
    KILN_DEVICE void narrow(const float*& of_rows) const {
        if (order == nullptr && of_rows != nullptr) of_rows += start;
    }

    KILN_DEVICE void fill(const MatrixView& view, int columns, float value) const {
#pragma unroll 1
        for (int row = static_cast<int>(threadIdx.x); view.data != nullptr && row < rows;
             row += static_cast<int>(blockDim.x)) {
#pragma unroll 1
            for (int column = 0; column < columns; ++column) write_element(view, row, column, value);
        }
    }
};

template <class T>
KILN_DEVICE void advance(const T*& pointer, i64 bytes) {
    pointer = reinterpret_cast<const T*>(reinterpret_cast<const char*>(pointer) + bytes);
}

KILN_DEVICE void narrow_common(InferArgs& args, const InstanceArgs& instances, const InstanceRun& run) {
    cover_rows(args, run.rows);
    run.narrow(args.input);
    run.narrow(args.row_max_level);
    advance(args.weights, run.bucket * instances.weight_bytes);
    advance(args.tables, run.bucket * instances.table_bytes);
    args.first_place = run.place;
    args.tape = static_cast<StoredPair*>(args.tape) +
                i64{run.place} * args.covering.tile_stride / kTileRows * args.tile_slots * kWarpSize;
}

KILN_DEVICE void narrow(InferArgs& args, const InstanceArgs& instances, const InstanceRun& run) {
    narrow_common(args, instances, run);
    run.narrow(args.output);
}

KILN_DEVICE void narrow(TrainArgs& args, const InstanceArgs& instances, const InstanceRun& run) {
    narrow_common(args, instances, run);
    run.narrow(args.signal);
    run.narrow(args.pdf);
    run.narrow(args.voices);
    run.narrow(args.input_gradient);
    run.narrow(args.predictions);
    run.narrow(args.direction);
    run.narrow(args.first_order);
    run.narrow(args.row_weights);
    advance(args.gains.exponents, run.bucket * instances.weight_bytes);
    if (args.gradients != nullptr) args.gradients += run.bucket * instances.params;
    if (args.output.data == nullptr) return;
    args.output.data = static_cast<float*>(args.output.data) + run.place * args.covering.tile_stride;
    args.input_sums += run.place;
    if (args.tangent_units != nullptr) args.tangent_units += run.place;
}

/// For rows that no instance takes.
template <int Inputs, int Outputs>
KILN_DEVICE void give_up(const InferArgs& args, const InstanceRun& run, float value) {
    run.fill(args.output, Outputs, value);
}
template <int Inputs, int Outputs>
KILN_DEVICE void give_up(const TrainArgs& args, const InstanceRun& run, float value) {
    run.fill(args.predictions, Outputs, value);
    run.fill(args.input_gradient, Inputs, value);
    if (!args.with_loss || value == 0 || threadIdx.x != 0) return;
    atomicAdd(&args.record->loss, double{value});
    args.record->non_finite = 1;
}

/// The last that starts at or before a place. The whole warp searches, 32 ways at a time.
KILN_DEVICE int bucket_holding(const InstanceDirectory& directory, int place) {
    int first = 0;
    for (int count = directory.n_buckets(); count > 1;) {
        const int step = (count + kWarpSize - 1) / kWarpSize;
        const int offset = lane_index() * step;
        const bool is_before = offset < count && directory.places()[first + offset] <= place;
        const int skipped = (__popc(__ballot_sync(kAllLanes, is_before)) - 1) * step;
        first += skipped;
        count = count - skipped < step ? count - skipped : step;
    }
    return first;
}

/// `block` and `blocks` are along the axis by which the kernel shares out its rows.
template <int Inputs, int Outputs, class Args, class Work>
KILN_DEVICE void for_each_instance(const Args& given, const InstanceArgs& instances, u32 block, u32 blocks,
                                   const Work& work) {
    const InstanceDirectory& directory = instances.directory;
    const int granule = given.covering.granule;
    const int left = directory.places()[directory.n_buckets()] - instances.first_place;
    const int* order = directory.is_grouped() != 0 ? nullptr : instances.order;
    const u64 granules = (left < 0 ? 0 : left < instances.n_places ? left : instances.n_places) / granule;
    const int end = instances.first_place + static_cast<int>(granules * (block + 1) / blocks) * granule;

#pragma unroll 1
    for (int place = instances.first_place + static_cast<int>(granules * block / blocks) * granule; place < end;) {
        const int bucket = bucket_holding(directory, place);
        const int within = place - directory.places()[bucket];
        const int rest = directory.counts()[bucket] - within;
        const InstanceRun run{bucket, directory.starts()[bucket] + within, rest < end - place ? rest : end - place,
                              place - instances.first_place, order};
        Args args = given;
        narrow(args, instances, run);
        if (bucket < directory.n_instances) {
            work(args);
        } else {
            give_up<Inputs, Outputs>(args, run, bucket == directory.invalid_bucket() ? not_a_number() : 0.0F);
        }
        __syncthreads();  // The next instance takes over shared memory.
        place += round_up(run.rows, granule);
    }
}

}  // namespace kiln::device
