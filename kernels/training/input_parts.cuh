// The gradient of one row's inputs: each part of the encoding runs again, on dual numbers.
#pragma once

#include "encodings/each_input.cuh"
#include "training/encoding_parts.cuh"
#include "training/orders.cuh"

namespace kiln::device {

/// A row whose inputs from `First` on are the N variables.
template <int First, int N, class Row>
struct DualRow : Row {
    using Scalar = Dual<N, typename Row::Scalar>;

    [[nodiscard]] KILN_DEVICE Scalar input(int column) const {
        Scalar x{Row::input(column)};
        x.slope[column - First] = {1};
        return x;
    }
};

/// Sums each feature's derivatives, weighted by its gradient. One with a gradient of 0 may be NaN.
template <int N, class Gradient>
struct WeighingSink {
    const Gradient& gradient;
    float sums[N] = {};

    template <class T>
    KILN_DEVICE void put(int column, const Dual<N, T>& feature) {
        const T weight = gradient(column);
#pragma unroll
        for (int i = 0; i < N; ++i) sums[i] += is_zero(weight) ? 0.0F : objective_of(weight * feature.slope[i]);
    }
};

/// Parts may read the same inputs, and there may be thousands, so their gradients add up in memory.
template <class Row>
struct InputGradient {
    using T = typename Row::Scalar;

    const Row& row;
    float* sums;
    i64 stride;

    template <int Columns, int Value, class Gradient>
    KILN_DEVICE void visit(Padding<Columns, Value> /*part*/, int /*column*/, const Gradient& /*gradient*/) {}

    template <int First, int Inputs, class Features, class Ranges, class Gradient>
    KILN_DEVICE void visit(EachInput<First, Inputs, Features, Ranges> /*part*/, int column, const Gradient& gradient) {
#pragma unroll 1
        for (int i = 0; i < Inputs; ++i) {
            WeighingSink<1, Gradient> sink{gradient};
            const auto x = Ranges::to_unit(Dual<1, T>{row.input(First + i), {T{1}}}, First + i);
            Features::template expand<Features::kWidth <= 32>(x, column + i * Features::kWidth, sink);
            sums[(First + i) * stride] += sink.sums[0];
        }
    }

    template <class Part, class Gradient>
    KILN_DEVICE void visit(Part /*part*/, int column, const Gradient& gradient) {
        if constexpr (requires { Part::kInputs; }) {
            WeighingSink<Part::kInputs, Gradient> sink{gradient};
            Part::encode(DualRow<Part::kFirstInput, Part::kInputs, Row>{row}, column, sink);
#pragma unroll
            for (int i = 0; i < Part::kInputs; ++i) sums[(Part::kFirstInput + i) * stride] += sink.sums[i];
        } else {
            Part::differentiate(row, column, gradient,
                                [&](int input, T term) { sums[input * stride] += objective_of(term); });
        }
    }
};

}  // namespace kiln::device
