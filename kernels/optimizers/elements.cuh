// Passes that treat each parameter by itself: how threads share the runs, and how they reach memory.
#pragma once

#include "optimizers/step.cuh"
#include "scalar.cuh"

namespace kiln::device::optimizers {

template <class T>
KILN_DEVICE T* address_of(const Array& array, i64 param) {
    return static_cast<T*>(array.data) + (param - array.origin);
}

/// Rounds as the model stores a weight.
KILN_DEVICE float rounded(float value) {
    return widen(to_stored(value));
}

/// The parameters that a thread has in hand.
template <int Count>
struct Item {
    static constexpr int kCount = Count;

    i64 param;
    bool is_matrix;
    Array mirror;

    template <class T = float>
    KILN_DEVICE Vector<T, Count> load(const Array& array) const {
        return *reinterpret_cast<const Vector<T, Count>*>(address_of<T>(array, param));
    }

    template <class T>
    KILN_DEVICE void store(const Array& array, const Vector<T, Count>& values) const {
        *reinterpret_cast<Vector<T, Count>*>(address_of<T>(array, param)) = values;
    }

    /// These two take an array of either floats or halves.
    KILN_DEVICE Vector<float, Count> load_weights(const Array& array) const {
        if (!array.is_half) return load(array);
        const auto stored = load<Stored>(array);
        Vector<float, Count> values;
#pragma unroll
        for (int i = 0; i < Count; ++i) values.at[i] = widen(stored.at[i]);
        return values;
    }

    KILN_DEVICE void store_weights(const Array& array, const Vector<float, Count>& values) const {
        if (!array.is_half) return store(array, values);
        Vector<Stored, Count> stored;
#pragma unroll
        for (int i = 0; i < Count; ++i) stored.at[i] = to_stored(values.at[i]);
        store(array, stored);
    }

    /// Writes the mirror too.
    KILN_DEVICE void store_params(const StepArgs& step, const Vector<float, Count>& values) const {
        store(step.params, values);
        if (mirror.data == nullptr) return;
        if (mirror.origin % Count == 0) return store_weights(mirror, values);
#pragma unroll
        for (int i = 0; i < Count; ++i) address_of<Stored>(mirror, param)[i] = to_stored(values.at[i]);
    }
};

template <class Work>
KILN_DEVICE void for_each_item(const StepArgs& step, Work work) {
    const Run* next_run = step.runs;
    Run run;
    for (i64 item = i64{blockIdx.x} * kThreads + threadIdx.x; item < step.n_items; item += i64{gridDim.x} * kThreads) {
        while (item >= run.end_item) run = *next_run++;
        const i64 within = item - run.first_item;
        if (run.is_wide) {
            work(Item<kWide>{run.first_param + within * kWide, run.is_matrix, run.mirror});
        } else {
            work(Item<1>{run.first_param + within, run.is_matrix, run.mirror});
        }
    }
}

KILN_DEVICE void run_pass(const StepArgs& step, const ScanArgs& args) {
    for_each_item(step, [&](auto item) {
        constexpr u32 kExponent = 0x7F800000U;
        const auto bits = item.template load<u32>(step.gradients);
#pragma unroll
        for (int i = 0; i < item.kCount; ++i) {
            if ((bits.at[i] & kExponent) == kExponent) *args.non_finite = 1;
        }
    });
}

}  // namespace kiln::device::optimizers
