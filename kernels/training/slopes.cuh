// What the backward pass keeps of an activation: its derivative at each of a tile's sums.
#pragma once

#include "dual.cuh"
#include "tile.cuh"

namespace kiln::device {

template <class Kind>
KILN_DEVICE Dual<1> activate_with_slope(float z) {
    return Kind::of(Dual<1>{z, {1}});
}

template <class Kind, int Columns>
struct Slopes {
    static constexpr int kPairs = Columns / 4;

    StoredPair pairs[kPairs];

    template <class Sum>
    KILN_DEVICE void observe(int pair, Sum sums, StoredPair /*activated*/) {
        const FloatPair z = widen(sums);
        pairs[pair] =
            to_stored(FloatPair{activate_with_slope<Kind>(z.low).slope[0], activate_with_slope<Kind>(z.high).slope[0]});
    }

    [[nodiscard]] KILN_DEVICE StoredPair apply(int pair, StoredPair gradient) const {
        return times(gradient, pairs[pair]);
    }
};

template <int Columns>
struct Slopes<activations::None, Columns> {
    static constexpr int kPairs = 0;

    StoredPair pairs[1];

    template <class Sum>
    KILN_DEVICE void observe(int /*pair*/, Sum /*sums*/, StoredPair /*activated*/) {}

    [[nodiscard]] KILN_DEVICE StoredPair apply(int /*pair*/, StoredPair gradient) const { return gradient; }
};

/// In place of ReLU, where its outputs can be read back: they show the slopes.
struct ReluOutputs;

#if KILN_16_BITS
template <int Columns>
struct Slopes<ReluOutputs, Columns> {
    static constexpr int kPairs = Columns / 4;

    HalfPair pairs[kPairs];

    template <class Sum>
    KILN_DEVICE void observe(int /*pair*/, Sum /*sums*/, HalfPair /*activated*/) {}

    [[nodiscard]] KILN_DEVICE HalfPair apply(int pair, HalfPair gradient) const {
        return {gradient.bits & ptx::positive_mask(pairs[pair])};
    }
};

/// One bit a sum, so sixteen pairs share a register.
template <int Columns>
struct Slopes<activations::Relu, Columns> {
    static constexpr int kPairs = (Columns / 4 + 15) / 16;

    HalfPair pairs[kPairs] = {};

    template <class Sum>
    KILN_DEVICE void observe(int pair, Sum /*sums*/, HalfPair activated) {
        pairs[pair / 16].bits |= ptx::positive_mask(activated) & (kBothHalves << pair % 16);
    }

    [[nodiscard]] KILN_DEVICE HalfPair apply(int pair, HalfPair gradient) const {
        return {gradient.bits & ((pairs[pair / 16].bits >> pair % 16 & kBothHalves) * 0xFFFF)};
    }

private:
    static constexpr u32 kBothHalves = 0x00010001;
};
#endif

/// A keeper for `Dense::apply`.
template <class Kept, int Columns, int Tiles>
struct TileSlopes {
    Slopes<Kept, Columns> tiles[Tiles];

    template <class Kind, class Sums, class LayerBias>
    KILN_DEVICE void activate(const Sums (&sums)[Tiles], const LayerBias& bias, Operand<Columns> (&results)[Tiles],
                              int first_pair) {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
            for (int i = 0; i < Sums::kPairs; ++i) {
                const StoredPair activated = bias.template activated<Kind>(sums[tile].pairs[i], i);
                results[tile].pairs[first_pair + i] = activated;
                tiles[tile].observe(first_pair + i, bias.added(sums[tile].pairs[i], i), activated);
            }
        }
    }

    /// From the gradient of a layer's activations to that of its sums.
    template <class AnyTape, int Width>
    KILN_DEVICE void apply(const AnyTape& /*tape*/, Operand<Width> (&gradient)[Tiles]) const {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
            for (int i = 0; i < Width / 4; ++i) gradient[tile].pairs[i] = tiles[tile].apply(i, gradient[tile].pairs[i]);
        }
    }
};

}  // namespace kiln::device
