// What the backward pass keeps of an activation: its derivative at each of a tile's sums.
#pragma once

#include "dual.cuh"
#include "tile.cuh"

namespace kiln::device {

template <class Kind, int Columns, class Element>
struct Slopes {
    static constexpr int kPairs = slope_slots(SlopeForm::values, Columns);

    PairOf<Element> pairs[kPairs];

    template <class Sum>
    KILN_DEVICE void observe(int pair, Sum sums, PairOf<Element> /*activated*/) {
        const FloatPair z = widen(sums);
        if constexpr (kPairsLogistics<Kind, Element>) {
            const FloatPair s = logistics(z);
            pairs[pair] = to_stored<Element>(FloatPair{Kind::slope(z.low, s.low), Kind::slope(z.high, s.high)});
        } else {
            pairs[pair] = to_stored<Element>(FloatPair{activate_with_slope<Kind, Element>(z.low).slope[0],
                                                       activate_with_slope<Kind, Element>(z.high).slope[0]});
        }
    }

    [[nodiscard]] KILN_DEVICE PairOf<Element> apply(int pair, PairOf<Element> gradient) const {
        return times(gradient, pairs[pair]);
    }
};

template <int Columns, class Element>
struct Slopes<activations::None, Columns, Element> {
    static constexpr int kPairs = slope_slots(SlopeForm::none, Columns);

    PairOf<Element> pairs[1];

    template <class Sum>
    KILN_DEVICE void observe(int /*pair*/, Sum /*sums*/, PairOf<Element> /*activated*/) {}

    [[nodiscard]] KILN_DEVICE PairOf<Element> apply(int /*pair*/, PairOf<Element> gradient) const { return gradient; }
};

/// In place of ReLU, where its outputs can be read back: they show the slopes.
struct ReluOutputs;

template <int Columns, class Element>
struct Slopes<ReluOutputs, Columns, Element> {
    static constexpr int kPairs = Columns / 4;

    Packed<Element> pairs[kPairs];

    template <class Sum>
    KILN_DEVICE void observe(int /*pair*/, Sum /*sums*/, Packed<Element> /*activated*/) {}

    [[nodiscard]] KILN_DEVICE Packed<Element> apply(int pair, Packed<Element> gradient) const {
        return {gradient.bits & ptx::positive_mask(pairs[pair])};
    }
};

/// One bit a sum, so sixteen pairs share a register.
template <int Columns, class Element>
requires kIs16Bits<Element>
struct Slopes<activations::ReLU, Columns, Element> {
    static constexpr int kPairs = slope_slots(SlopeForm::bits, Columns);

    Packed<Element> pairs[kPairs] = {};

    template <class Sum>
    KILN_DEVICE void observe(int pair, Sum /*sums*/, Packed<Element> activated) {
        pairs[pair / 16].bits |= ptx::positive_mask(activated) & (kBothHalves << pair % 16);
    }

    [[nodiscard]] KILN_DEVICE Packed<Element> apply(int pair, Packed<Element> gradient) const {
        return {gradient.bits & ((pairs[pair / 16].bits >> pair % 16 & kBothHalves) * 0xFFFF)};
    }

private:
    static constexpr u32 kBothHalves = 0x00010001;
};

/// A keeper for `Dense::apply`.
template <class Kept, int Columns, int Tiles, class Element = Stored>
struct TileSlopes {
    Slopes<Kept, Columns, Element> tiles[Tiles];

    template <class Kind, class Sums, class LayerBias>
    KILN_DEVICE void activate(const Sums (&sums)[Tiles], const LayerBias& bias,
                              Operand<Columns, Element> (&results)[Tiles], int first_pair) {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
            for (int i = 0; i < Sums::kPairs; ++i) {
                const PairOf<Element> activated = bias.template activated<Kind>(sums[tile].pairs[i], i);
                results[tile].pairs[first_pair + i] = activated;
                tiles[tile].observe(first_pair + i, bias.added(sums[tile].pairs[i], i), activated);
            }
        }
    }

    /// From the gradient of a layer's activations to that of its sums.
    template <class AnyTape, int Width>
    KILN_DEVICE void apply(const AnyTape& /*tape*/, Operand<Width, Element> (&gradient)[Tiles]) const {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
            for (int i = 0; i < Width / 4; ++i) gradient[tile].pairs[i] = tiles[tile].apply(i, gradient[tile].pairs[i]);
        }
    }
};

}  // namespace kiln::device
