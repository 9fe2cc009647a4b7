#pragma once

#include "encodings/ranges.cuh"
#include "ptx/memory.cuh"

namespace kiln::device {

/// The projection lies among the tables, but in fp32: at a large scale, 16 bits would move the phase.
template <class Inputs, int Frequencies, i64 FirstCopy, class Element>
struct RandomFourier {
    static constexpr int kFirstInput = Inputs::kFirstInput;
    static constexpr int kInputs = Inputs::kInputs;
    static constexpr int kWidth = 2 * Frequencies;

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& row, int column, Sink& sink) {
        using T = typename Row::Scalar;
        T x[kInputs];
        read_inputs<Inputs>(row, x);
        const auto* projection = reinterpret_cast<const float*>(row.tables + FirstCopy);
#pragma unroll(Row::kUnrolled ? Frequencies : 1)
        for (int k = 0; k < Frequencies; ++k) {
            T turns{};
#pragma unroll
            for (int d = 0; d < kInputs; ++d)
                turns = fused_sum(turns, x[d], ptx::load_constant(projection + k * kInputs + d));
            turns = turns - rintf(value_of(turns));
            sink.put(column + 2 * k, sine_of_turns<Element>(turns));
            sink.put(column + 2 * k + 1, cosine_of_turns<Element>(turns));
        }
    }
};

}  // namespace kiln::device
