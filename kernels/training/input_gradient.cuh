// The gradient of the inputs, in a launch of its own.
#pragma once

#include "encode.cuh"
#include "training/input_parts.cuh"

namespace kiln::device {

template <int Threads, int Inputs, class Order, class Encoding>
KILN_DEVICE void run_input_gradient(const TrainArgs& args) {
    const Output<Inputs> destination(args.input_gradient, args.rows);
    for (RowLoop<Threads, Threads> loop(args.rows); loop.more(); loop.advance()) {
        const int index = loop.row() + lane_index();
        const typename Order::Row row(args, index);
        InputGradient<typename Order::Row> visitor{row, args.input_sums + index, args.output.col_stride};
        for (int i = 0; i < Inputs; ++i) visitor.sums[i * visitor.stride] = 0;
        visit_parts(Encoding{}, row, 0, typename Order::Gradient{args, index}, visitor);

        TransposingSink<Inputs, Output<Inputs>> sink(destination, loop.row());
#pragma unroll 1
        for (int i = 0; i < Inputs; ++i) sink.put(i, visitor.sums[i * visitor.stride]);
    }
}

}  // namespace kiln::device
