// Inference of small instances in one launch. A warp takes 32 rows with the weights of their instance, straight from
// global memory. A block whose rows change instance often first sorts their numbers in shared memory.
#pragma once

#include "counted.cuh"
#include "embedded/function.cuh"
#include "instances/directory.cuh"
#include "view_elements.cuh"

namespace kiln::device {

/// `Part` is as for `evaluate_part`.
template <int Threads, int Instances, class Part>
class LocalInstances {
public:
    static KILN_DEVICE void run(const InferArgs& args, const InstanceArgs& instances) {
        const int rows = rows_within({args.row_count, args.first_row + instances.first_place}, instances.n_places);
        // Every block gets equally many batches.
        const int blocks = static_cast<int>(gridDim.x);
        const int batches = round_up(rows + 1, blocks * kLocalBatchRows) / kLocalBatchRows;
        const int batch_rows = round_up((rows + batches - 1) / batches, kWarpSize);
#pragma unroll 1
        for (int first = static_cast<int>(blockIdx.x) * batch_rows; first < rows; first += blocks * batch_rows) {
            const int count = rows - first < batch_rows ? rows - first : batch_rows;
            LocalInstances{args, instances, instances.first_place + first, count}.infer_batch();
        }
    }

    const InferArgs& args;
    const InstanceArgs& instances;
    int first_row;
    int rows;

private:
    static constexpr int kInputs = Part::Inputs::kColumns;
    static constexpr int kOutputs = Part::kOutputs.count;
    static constexpr LocalLayout kLayout = {Threads, Instances, kInputs, kOutputs};
    static constexpr int kInvalid = Instances;  ///< The bucket of rows that name no instance.
    static constexpr int kNoRow = -1;

    template <class T>
    static KILN_DEVICE T* in_shared(int offset) {
        return reinterpret_cast<T*>(ptx::shared_memory() + offset);
    }
    /// Of each bucket, and then the length of the list.
    static KILN_DEVICE int* counts() {
        return in_shared<int>(kLayout.counts());
    }
    /// Rows by bucket, each bucket padded to whole warps.
    static KILN_DEVICE short* list() {
        return in_shared<short>(kLayout.list());
    }
    static KILN_DEVICE short* buckets_of_warps() {
        return in_shared<short>(kLayout.buckets());
    }

    [[nodiscard]] KILN_DEVICE float index_at(int row) const {
        return read_element(instances.indices, first_row + (row < rows ? row : rows - 1), 0);
    }
    static KILN_DEVICE int bucket_of(float index) {
        return is_index(index, Instances) ? __float2int_rd(index) : kInvalid;
    }

    KILN_DEVICE void infer_batch() const {
        const bool is_sorted = changes_often();
        const int places = is_sorted ? sort() : rows;
        float* stage = in_shared<float>(0) + warp_index() * kWarpSize * kLayout.pitch();
#pragma unroll 1
        for (int first = warp_index() * kWarpSize; first < places; first += Threads) {
            const int place = first + lane_index();
            const int row = is_sorted ? list()[place] : place < rows ? place : kNoRow;
            const int turn = first / kWarpSize;
            const float index = is_sorted ? static_cast<float>(buckets_of_warps()[turn]) : index_at(place);
            float values[kInputs + kOutputs];
            if (args.input.is_short) {
                read_as<Short>(row, stage, values);
            } else {
                read_as<float>(row, stage, values);
            }
            // Loads return in order, so rows that were read ahead into registers would hold up the weights.
            if (const int later = place + Threads; !is_sorted && later < rows) {
                ptx::prefetch(element_address(args.input, first_row + later, 0));
                ptx::prefetch(element_address(args.input, first_row + later, kInputs - 1));
            }
            float outputs[kOutputs];
            evaluate_each(bucket_of(index), row != kNoRow, values, outputs);
            write(outputs, row, stage);
        }
    }

    /// By a sample of neighbours: whether a warp's rows would mostly name more than two instances.
    [[nodiscard]] KILN_DEVICE bool changes_often() const {
        constexpr int kSample = 4 * kWarpSize;
        const int thread = static_cast<int>(threadIdx.x);
        // An even step could keep time with the runs.
        const int row = thread * (rows / kSample | 1) % rows;
        const bool changes = thread < kSample && bucket_of(index_at(row)) != bucket_of(index_at(row + 1));
        return __syncthreads_count(changes) > 2 * kSample / kWarpSize;
    }

    /// Returns the length of the list.
    [[nodiscard]] KILN_DEVICE int sort() const {
        constexpr int kRounds = (kLocalBatchRows + Threads - 1) / Threads;
        const int thread = static_cast<int>(threadIdx.x);
        float indices[kRounds];
#pragma unroll
        for (int i = 0; i < kRounds; ++i) indices[i] = index_at(thread + i * Threads);
        for (int i = thread; i <= kInvalid + 1; i += Threads) counts()[i] = 0;
        __syncthreads();
#pragma unroll
        for (int i = 0; i < kRounds; ++i) {
            if (thread + i * Threads < rows) atomicAdd(counts() + bucket_of(indices[i]), 1);
        }
        __syncthreads();
        for (int bucket = thread; bucket <= kInvalid; bucket += Threads) {
            const int count = counts()[bucket];
            const int length = round_up(count, kWarpSize);
            const int start = counts()[bucket] = atomicAdd(counts() + kInvalid + 1, length);
            for (int i = count; i < length; ++i) list()[start + i] = short{kNoRow};
            for (int i = 0; i < length; i += kWarpSize)
                buckets_of_warps()[(start + i) / kWarpSize] = static_cast<short>(bucket);
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < kRounds; ++i) {
            const int row = thread + i * Threads;
            if (row < rows) list()[atomicAdd(counts() + bucket_of(indices[i]), 1)] = static_cast<short>(row);
        }
        __syncthreads();
        return counts()[kInvalid + 1];
    }

    /// Neighbouring lanes load one row, as a load takes a cycle for each line that it touches.
    template <class T>
    KILN_DEVICE void read_as(int own_row, float* stage, float* values) const {
        const MatrixView& view = args.input;
        const int safe_row = first_row + (own_row == kNoRow ? 0 : own_row);
        T elements[kInputs];
#pragma unroll
        for (int i = 0; i < kInputs; ++i) {
            const int element = i * kWarpSize + lane_index();
            const int row = __shfl_sync(kAllLanes, safe_row, element / kInputs);
            elements[i] = ptx::load_constant(static_cast<const T*>(view.data) + row * view.row_stride +
                                             element % kInputs * view.col_stride);
        }
#pragma unroll
        for (int i = 0; i < kInputs; ++i) {
            const int element = i * kWarpSize + lane_index();
            stage[element / kInputs * kLayout.pitch() + element % kInputs] = from_element(view, elements[i]);
        }
        __syncwarp();
        copy<kInputs>(stage + lane_index() * kLayout.pitch(), values);
    }

    /// Once for each instance that the warp's rows name.
    KILN_DEVICE void evaluate_each(int bucket, bool exists, float* values, float (&outputs)[kOutputs]) const {
        fill(outputs, not_a_number());
#pragma unroll 1
        for (u32 waiting = __ballot_sync(kAllLanes, exists && bucket != kInvalid); waiting != 0;) {
            const int instance = __shfl_sync(kAllLanes, bucket, __ffs(static_cast<int>(waiting)) - 1);
            evaluate_part<Part>({.weights = static_cast<const char*>(args.weights) + instance * instances.weight_bytes,
                                 .tables = static_cast<const char*>(args.tables) + instance * instances.table_bytes},
                                values);
            copy_if<kOutputs>(bucket == instance, values + kInputs, outputs);
            waiting &= ~__ballot_sync(kAllLanes, bucket == instance);
        }
    }

    KILN_DEVICE void write(const float (&outputs)[kOutputs], int own_row, float* stage) const {
        copy<kOutputs>(outputs, stage + lane_index() * kLayout.pitch());
        __syncwarp();
#pragma unroll
        for (int i = 0; i < kOutputs; ++i) {
            const int element = i * kWarpSize + lane_index();
            const int row = __shfl_sync(kAllLanes, own_row, element / kOutputs);
            const float value = stage[element / kOutputs * kLayout.pitch() + element % kOutputs];
            if (row != kNoRow) write_element(args.output, first_row + row, element % kOutputs, value);
        }
        __syncwarp();
    }
};

}  // namespace kiln::device
