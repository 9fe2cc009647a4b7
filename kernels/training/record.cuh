// Adding to a step's gradient, and noting what makes it unfit for the optimizer.
#pragma once

#include "arguments.cuh"
#include "ptx/atomic.cuh"

namespace kiln::device {

/// Stops well short of the largest float, so that sums of values that pass cannot overflow either.
KILN_DEVICE bool is_tame(float value) {
    return fabsf(value) < 1e28F;
}

KILN_DEVICE void note_non_finite(const TrainArgs& args) {
    atomicMax(&args.record->non_finite, 1U);
}

/// The network's part of the flat gradient, or a copy of it in the partials.
class NetworkSums {
public:
    /// Blocks that add to the same elements must differ in `copy`.
    KILN_DEVICE NetworkSums(const TrainArgs& args, u32 copy)
        : args_(args),
          sums_(args.partials.network != nullptr ? args.partials.network + copy * args.partials.network_stride
                                                 : args.gradients) {}

    template <int Count>
    KILN_DEVICE void add(i64 param, const float (&terms)[Count]) {
        float weighted[Count];
#pragma unroll
        for (int i = 0; i < Count; ++i) {
            weighted[i] = terms[i] * args_.weight;
            tame_ &= is_tame(weighted[i]);
        }
        ptx::add_to_global<Count>(sums_ + param, weighted);
    }

    KILN_DEVICE void finish() const {
        if (!tame_) note_non_finite(args_);
    }

private:
    const TrainArgs& args_;
    float* sums_;
    bool tame_ = true;
};

}  // namespace kiln::device
