// The gradient of the inputs: each part of the encoding runs again, on dual numbers.
#pragma once

#include "encode.cuh"
#include "encodings/elementwise.cuh"
#include "training/encoding_parts.cuh"

namespace kiln::device {

/// A row whose inputs from `First` on are the N variables.
template <int First, int N>
struct DualRow : InputRow<false> {
    using Scalar = Dual<N>;

    [[nodiscard]] KILN_DEVICE Scalar input(int column) const {
        Scalar x{InputRow::input(column)};
        x.slope[column - First] = 1;
        return x;
    }
};

/// Sums each feature's derivatives, weighted by its gradient.
template <int N, class Gradient>
struct WeighingSink {
    const Gradient& gradient;
    float sums[N] = {};

    KILN_DEVICE void put(int column, const Dual<N>& feature) {
        const float weight = gradient(column);
#pragma unroll
        for (int i = 0; i < N; ++i) sums[i] += weight * feature.slope[i];
    }
};

/// Parts may read the same inputs, and there may be thousands, so their gradients add up in scratch.
struct InputGradient {
    const InputRow<false>& row;
    float* sums;
    i64 stride;

    template <int Columns, int Value, class Gradient>
    KILN_DEVICE void visit(Padding<Columns, Value> /*part*/, int /*column*/, const Gradient& /*gradient*/) {}

    template <int First, int Inputs, class Features, class Gradient>
    KILN_DEVICE void visit(EachInput<First, Inputs, Features> /*part*/, int column, const Gradient& gradient) {
#pragma unroll 1
        for (int i = 0; i < Inputs; ++i) {
            WeighingSink<1, Gradient> sink{gradient};
            Features::template expand<Features::kWidth <= 32>(Dual<1>{row.input(First + i), {1}},
                                                              column + i * Features::kWidth, sink);
            sums[(First + i) * stride] += sink.sums[0];
        }
    }

    template <class Part, class Gradient>
    KILN_DEVICE void visit(Part /*part*/, int column, const Gradient& gradient) {
        WeighingSink<Part::kDims, Gradient> sink{gradient};
        Part::encode(DualRow<Part::kFirstInput, Part::kDims>{row}, column, sink);
#pragma unroll
        for (int i = 0; i < Part::kDims; ++i) sums[(Part::kFirstInput + i) * stride] += sink.sums[i];
    }
};

template <int Threads, int Inputs, class Encoding>
KILN_DEVICE void run_input_gradient(const TrainArgs& args) {
    const Output<Inputs> destination(args.input_gradient, args.rows);
    for (RowLoop<Threads, Threads> loop(args.rows); loop.more(); loop.advance()) {
        const i64 index = loop.row() + lane_index();
        const InputRow<false> row(args, index);
        InputGradient visitor{row, args.input_sums + index, args.output.col_stride};
        for (int i = 0; i < Inputs; ++i) visitor.sums[i * visitor.stride] = 0;
        visit_parts(Encoding{}, row, 0, FeatureGradient{args, index}, visitor);

        TransposingSink<Inputs, Output<Inputs>> sink(destination, loop.row());
#pragma unroll 1
        for (int i = 0; i < Inputs; ++i) sink.put(i, visitor.sums[i * visitor.stride]);
    }
}

}  // namespace kiln::device
