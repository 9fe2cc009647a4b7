// Tiles times a panel of weights, on any tensor core.
//
// Each MMA offers the same three calls. `start<First, Steps, Add>` begins to add steps First to First + Steps of
// the inputs, times the panel, to the sums (or, without Add, to replace them); when it returns, every earlier start is
// complete. `finish` completes the last one. A thread that wrote weights calls `publish_weights` before the barrier.
#pragma once

#include "ptx/mma.cuh"
#include "tile.cuh"

namespace kiln::device {

/// Reads 16 x 16 weights from a panel in shared memory, or the first 8 x 16 of them.
class SharedPanel {
public:
    using Element = Half;

    KILN_DEVICE SharedPanel(const Half* panel, bool is_ragged)
        : rows_of_four_(ptx::base_address(panel + 8 * lane_index())),
          rows_of_two_(is_ragged ? ptx::base_address(panel + 8 * (lane_index() % 16)) : 0) {}

    [[nodiscard]] KILN_DEVICE Vector<HalfPair, 4> load(int element, bool whole) const {
        const auto offset = static_cast<u32>(element * sizeof(Half));
        Vector<HalfPair, 4> weights;
        if (whole) {
            ptx::ldmatrix<4>(weights.at, rows_of_four_ + offset);
        } else {
            ptx::ldmatrix<2>(weights.at, rows_of_two_ + offset);
        }
        return weights;
    }

private:
    u32 rows_of_four_;
    u32 rows_of_two_;
};

/// The same from fragments in global memory, which are never ragged.
template <class Precision>
class GlobalPanel {
public:
    using Element = Precision;

    KILN_DEVICE GlobalPanel(const Element* panel, bool /*is_ragged*/) : mine_(panel + 8 * lane_index()) {}

    [[nodiscard]] KILN_DEVICE Vector<Packed<Element>, 4> load(int element, bool /*whole*/) const {
        return ptx::load_constant(reinterpret_cast<const Vector<Packed<Element>, 4>*>(mine_ + element));
    }

private:
    const Element* mine_;
};

template <class SumPair, class Panel = SharedPanel>
struct MmaSync {
    using Element = typename Panel::Element;
    using Sum = SumPair;
    using Wide = MmaSync<FloatPair, Panel>;  ///< For the last layer, whose outputs have the range of fp32.

    template <int First, int Steps, bool Add, int Tiles, int Outputs, int Inputs>
    static KILN_DEVICE void start(Tile<Sum, Outputs> (&sums)[Tiles], Operand<Inputs, Element> (&inputs)[Tiles],
                                  const Element* panel) {
        if constexpr (!Add) {
#pragma unroll
            for (int tile = 0; tile < Tiles; ++tile) sums[tile] = {};
        }
        const Panel reader(panel, Outputs % 16 != 0);
#pragma unroll
        for (int step = 0; step < Steps; ++step) {
#pragma unroll
            for (int column = 0; column < Outputs; column += 16) {
                const bool whole = column + 16 <= Outputs;
                const Vector<Packed<Element>, 4> weights = reader.load((step * Outputs + column) * kStepDepth, whole);
#pragma unroll
                for (int tile = 0; tile < Tiles; ++tile) {
                    const Packed<Element>* operand = inputs[tile].pairs + 4 * (First + step);
                    add_step(sums[tile].pairs + column / 4, operand, weights.at);
                    if (whole) add_step(sums[tile].pairs + column / 4 + 2, operand, weights.at + 2);
                }
            }
        }
    }

    template <class Sums>
    static KILN_DEVICE void finish(Sums& /*sums*/) {}

    static KILN_DEVICE void publish_weights() {}

    /// One block of 16 x 8 sums.
    static KILN_DEVICE void add_step(Sum* sums, const Packed<Element>* operand, const Packed<Element>* weights) {
        if constexpr (TCNN_MIN_GPU_ARCH >= 80) {
            ptx::mma<16>(sums, operand, weights);
        } else {
            ptx::mma<8>(sums, operand, weights);
            ptx::mma<8>(sums, operand + 2, weights + 1);
        }
    }
};

}  // namespace kiln::device
