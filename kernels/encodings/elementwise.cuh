// Encodings that treat each input by itself.
//
// An encoding has `kWidth` and `encode(row, column, sink)`, which calls `sink.put(column, value)` for each of its
// columns in order. A lane encodes one row, and the whole warp calls together. Where `Row::kUnrolled` holds, every loop
// unrolls, so that columns are constants and the sink can keep them in registers.
#pragma once

#include "encodings/ranges.cuh"

namespace kiln::device {

/// Applies `Features`, which expands one value into `Features::kWidth`, to each of a run of inputs.
template <int FirstInput, int Inputs, class Features, class Ranges>
struct EachInput {
    static constexpr int kWidth = Inputs * Features::kWidth;

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& row, int column, Sink& sink) {
#pragma unroll(Row::kUnrolled ? Inputs : 1)
        for (int i = 0; i < Inputs; ++i) {
            const auto x = Ranges::to_unit(row.input(FirstInput + i), FirstInput + i);
            Features::template expand<Row::kUnrolled>(x, column + i * Features::kWidth, sink);
        }
    }
};

/// `Constants` has `kScale` and `kOffset`.
template <class Constants>
struct Identity {
    static constexpr int kWidth = 1;

    template <class T>
    static KILN_DEVICE T of(T x) {
        constexpr bool kPlain = Constants::kScale == 1 && Constants::kOffset == 0;
        return kPlain ? x : multiply_add(x, Constants::kScale, Constants::kOffset);
    }

    template <bool Unrolled, class T, class Sink>
    static KILN_DEVICE void expand(T x, int column, Sink& sink) {
        sink.put(column, of(x));
    }
};

/// 2^(octave - 1) * x, less the nearest integer. Every step is exact, so high octaves lose nothing.
template <class T>
KILN_DEVICE T turns_at(T x, int octave) {
    const T lowest = x * 0.5F - rintf(value_of(x) * 0.5F);
    const T turns = lowest * __uint_as_float(static_cast<u32>(127 + octave) << 23);
    // rintf would queue with the sines. Adding this rounds too, up to 2^22.
    constexpr float kRounder = 0x1.8p23F;
    return turns - (octave <= 22 ? value_of(turns) + kRounder - kRounder : rintf(value_of(turns)));
}

template <int Octaves>
struct Frequency {
    static constexpr int kWidth = 2 * Octaves;

    template <bool Unrolled, class T, class Sink>
    static KILN_DEVICE void expand(T x, int column, Sink& sink) {
#pragma unroll(Unrolled ? Octaves : 1)
        for (int octave = 0; octave < Octaves; ++octave) {
            const T turns = turns_at(x, octave);
            sink.put(column + 2 * octave, sine_of_turns(turns));
            sink.put(column + 2 * octave + 1, cosine_of_turns(turns));
        }
    }
};

template <int Octaves>
struct TriangleWave {
    static constexpr int kWidth = Octaves;

    template <bool Unrolled, class T, class Sink>
    static KILN_DEVICE void expand(T x, int column, Sink& sink) {
#pragma unroll(Unrolled ? Octaves : 1)
        for (int octave = 0; octave < Octaves; ++octave) {
            // Each octave is shifted by another quarter turn, and half a turn only flips the sign.
            const T turns = turns_at(x, octave);
            const T from_trough = octave % 2 == 0 ? turns : absolute(turns + 0.25F) - 0.5F;
            const float sign = octave % 4 == 1 || octave % 4 == 2 ? 1.0F : -1.0F;
            sink.put(column + octave, multiply_add(absolute(from_trough), 4 * sign, -sign));
        }
    }
};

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
