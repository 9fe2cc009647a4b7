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

    /// Grids that are alike are looked up once for all their gradients.
    static constexpr bool kTakesFactorsByLevel = true;
    template <class First, class... Others, class Row, class Gradient>
    KILN_DEVICE void visit_factors(const Row& row, int column, const Gradient& gradient) {
        using T = typename Row::Scalar;
        constexpr int kFactors = 1 + sizeof...(Others);
#pragma unroll 1
        for (int level = 0; level < First::kLevels; ++level) {
            const LevelFeatures<T, First::kFeatures> factors[] = {First::encode_level(row, level),
                                                                  Others::encode_level(row, level)...};
            T of_product[First::kFeatures];
#pragma unroll
            for (int f = 0; f < First::kFeatures; ++f) of_product[f] = gradient(column + level * First::kFeatures + f);
#pragma unroll
            for (int i = 0; i < kFactors * First::kFeatures; ++i) {
                const int own = i / First::kFeatures;
                const int f = i % First::kFeatures;
                T product = of_product[f];
#pragma unroll
                for (int other = 0; other < kFactors; ++other)
                    product = other == own ? product : product * factors[other].at[f];
                // A gradient of 0 stays 0, even beside a factor that is NaN.
                if (scratch.row < scratch.args.rows)
                    scratch.store(next_column + own * First::kWidth + level * First::kFeatures + f,
                                  is_zero(of_product[f]) ? T{} : product);
            }
        }
        next_column += kFactors * First::kWidth;
    }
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
