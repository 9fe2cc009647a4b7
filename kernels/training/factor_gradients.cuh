// The gradient of a factor takes all the others, so it is worked out once a row, and not by each level that wants it.
#pragma once

#include "encodings/grid.cuh"
#include "row_loop.cuh"
#include "training/encoding_parts.cuh"
#include "training/orders.cuh"

namespace kiln::device {

/// Lays the gradients of the grids' features side by side in scratch.
template <class Scratch>
struct GridGradients {
    Scratch scratch;
    int next_column;

    template <class Table, class Gradient>
    KILN_DEVICE void visit(Grid<Table> /*part*/, int column, const Gradient& gradient) {
#pragma unroll 4
        for (int i = 0; i < Grid<Table>::kWidth; ++i) {
            if (scratch.row < scratch.args.rows) scratch.store(next_column + i, gradient(column + i));
        }
        next_column += Grid<Table>::kWidth;
    }

    template <class Other, class Gradient>
    KILN_DEVICE void visit(Other /*part*/, int /*column*/, const Gradient& /*gradient*/) {}
};

/// They follow the gradient of the whole encoding.
template <int Threads, class Order, class Encoding>
KILN_DEVICE void run_factor_gradients(const TrainArgs& args) {
    for (RowLoop<Threads, Threads> loop(args.rows); loop.more(); loop.advance()) {
        const int index = loop.row() + lane_index();
        const typename Order::Gradient of_features{args, index};
        GridGradients<typename Order::Gradient> visitor{of_features, Encoding::kWidth};
        visit_parts(Encoding{}, typename Order::Row(args, index), 0, of_features, visitor);
    }
}

}  // namespace kiln::device
