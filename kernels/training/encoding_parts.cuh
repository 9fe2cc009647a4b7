// Carries the gradient of an encoding's features down to its parts.
#pragma once

#include "encodings/composite.cuh"
#include "training/columns.cuh"

namespace kiln::device {

/// One row's gradient, by column.
struct FeatureGradient {
    const TrainArgs& args;
    i64 row;

    KILN_DEVICE float operator()(int column) const {
        return row < args.rows ? *column_element(args, row, column) : 0.0F;
    }
};

/// Calls `visitor.visit(Part{}, column, gradient)` for each part that is not a composite, in parameter order.
template <class Part, class Row, class Gradient, class Visitor>
KILN_DEVICE void visit_parts(Part part, const Row& /*row*/, int column, const Gradient& gradient, Visitor& visitor) {
    visitor.visit(part, column, gradient);
}

template <class... Parts, class Row, class Gradient, class Visitor>
KILN_DEVICE void visit_parts(Concatenation<Parts...> /*composite*/, const Row& row, int column,
                             const Gradient& gradient, Visitor& visitor) {
    ((visit_parts(Parts{}, row, column, gradient, visitor), column += Parts::kWidth), ...);
}

/// The gradient of one factor of a product: that of the product, times all the other factors.
template <int Width>
class FactorGradient {
public:
    template <class Gradient>
    KILN_DEVICE FactorGradient(int first_column, const Gradient& of_product) : first_column_(first_column) {
#pragma unroll 1
        for (int i = 0; i < Width; ++i) all_[i] = {of_product(first_column + i), 0};
    }

    /// Takes in every factor, and later the one in question again. Zeros are counted, as they cannot be divided out.
    KILN_DEVICE void put(int column, float factor) {
        Running& all = all_[column];
        if (!is_complete) {
            all = factor == 0 ? Running{all.product, all.zeros + 1} : Running{all.product * factor, all.zeros};
        } else if (factor == 0) {
            others_[column] = all.zeros == 1 ? all.product : 0.0F;
        } else {
            others_[column] = all.zeros == 0 ? all.product / factor : 0.0F;
        }
    }

    KILN_DEVICE float operator()(int column) const {
        return others_[column - first_column_];
    }

    bool is_complete = false;

private:
    struct Running {
        float product;
        int zeros;
    };

    int first_column_;
    Running all_[Width];
    float others_[Width];
};

template <bool Multiply, class... Parts, class Row, class Gradient, class Visitor>
KILN_DEVICE void visit_parts(Reduction<Multiply, Parts...> composite, const Row& row, int column,
                             const Gradient& gradient, Visitor& visitor) {
    if constexpr (Multiply) {
        FactorGradient<composite.kWidth> of_factor(column, gradient);
        (Parts::encode(row, 0, of_factor), ...);
        of_factor.is_complete = true;
        ((Parts::encode(row, 0, of_factor), visit_parts(Parts{}, row, column, of_factor, visitor)), ...);
    } else {
        (visit_parts(Parts{}, row, column, gradient, visitor), ...);
    }
}

}  // namespace kiln::device
