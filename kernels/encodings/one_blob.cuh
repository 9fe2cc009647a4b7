#pragma once

#include "encodings/each_input.cuh"

namespace kiln::device {

template <int Bins>
struct OneBlob {
    static constexpr int kWidth = Bins;

    /// The blob reaches one bin to either side of x, so three bins share all of its mass.
    template <bool Unrolled, class T, class Sink>
    static KILN_DEVICE void expand(T x, int column, Sink& sink) {
        const T position = x * static_cast<float>(Bins);
        const float middle = floorf(value_of(position));
        const T below = mass_up_to(middle - position);
        const T above = mass_up_to(position - middle - 1.0F);
        const T empty = x * (value_of(x) * 0);  // 0, or NaN in every bin if x is not finite.
        const T left = is_in_reach(middle - 1) ? below : empty;
        const T centre = is_in_reach(middle) ? 1.0F - below - above : empty;
        const T right = is_in_reach(middle + 1) ? above : empty;
        const int centre_bin = __float2int_rd(middle) & (Bins - 1);
        if constexpr (Bins == 1) {
            sink.put(column, left + centre + right);
        } else if constexpr (Bins == 2) {
            sink.put(column, centre_bin == 0 ? centre : left + right);
            sink.put(column + 1, centre_bin == 1 ? centre : left + right);
        } else {
            // The three differ modulo 4, so each column has only one candidate to compare itself with.
            T candidates[4];
            int their_bins[4];
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                const int place = (i + 1 - centre_bin) & 3;
                candidates[i] = place == 0 ? left : place == 1 ? centre : place == 2 ? right : empty;
                their_bins[i] = (centre_bin - 1 + place) & (Bins - 4);
            }
#pragma unroll(Unrolled ? Bins / 4 : 1)
            for (int bin = 0; bin < Bins; bin += 4) {
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    // A choice between two objects in place would put them on the stack.
                    sink.put(column + bin + i, their_bins[i] == bin ? T(candidates[i]) : T(empty));
                }
            }
        }
    }

private:
    /// The integral of the quartic kernel, for u in [-1, 0].
    template <class T>
    static KILN_DEVICE T mass_up_to(T u) {
        const T square = u * u;
        return u * (square * (square * (3.0F / 16) - 10.0F / 16) + 15.0F / 16) + 0.5F;
    }

    /// The bins repeat once to either side of [0, 1), and no further.
    static KILN_DEVICE bool is_in_reach(float bin) {
        return fabsf(bin - (Bins - 1) * 0.5F) < Bins * 1.5F;
    }
};

/// As tiny-cuda-nn's precompiled kernel has it. That takes a bin's upper edge from the next lane of the warp, so the
/// last bin of each run of 32 gets the run's first edge instead. The last bin of all then gains 1.
template <int Bins>
struct WarpWrappedOneBlob {
    static constexpr int kWidth = Bins;

    template <bool Unrolled, class T, class Sink>
    static KILN_DEVICE void expand(T x, int column, Sink& sink) {
        Runs<T, Sink> runs{sink, column};
        OneBlob<Bins>::template expand<Unrolled>(x, 0, runs);
    }

private:
    template <class T, class Sink>
    struct Runs {
        Sink& sink;
        int first_column;
        T sum = {};

        KILN_DEVICE void put(int bin, T mass) {
            const bool ends_run = (bin + 1) % (Bins < kWarpSize ? Bins : kWarpSize) == 0;
            sink.put(first_column + bin, ends_run ? (bin + 1 == Bins ? 1.0F : 0.0F) - sum : mass);
            sum = ends_run ? T{} : sum + mass;
        }
    };
};

}  // namespace kiln::device
