// Carries the gradient of an encoding's features down to its parts.
#pragma once

#include "dual.cuh"
#include "encodings/composite.cuh"

namespace kiln::device {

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

/// The gradient of one factor of a product: that of the product, times each factor that is put in.
template <int Width, class T>
class FactorGradient {
public:
    template <class Gradient>
    KILN_DEVICE void restart(int first_column, const Gradient& of_product) {
        first_column_ = first_column;
#pragma unroll 1
        for (int i = 0; i < Width; ++i) values_[i] = of_product(first_column + i);
    }

    /// A gradient of 0 stays 0, even beside a factor that is NaN.
    KILN_DEVICE void put(int column, T factor) {
        values_[column] = is_zero(values_[column]) ? T{} : values_[column] * factor;
    }
    KILN_DEVICE T operator()(int column) const {
        return values_[column - first_column_];
    }

private:
    int first_column_ = 0;
    T values_[Width];
};

template <bool Multiply, class... Parts, class Row, class Gradient, class Visitor>
KILN_DEVICE void visit_parts(Reduction<Multiply, Parts...> composite, const Row& row, int column,
                             const Gradient& gradient, Visitor& visitor) {
    if constexpr (Multiply && composite.kIsByLevel && requires { Visitor::kTakesFactorsByLevel; }) {
        visitor.template visit_factors<Parts...>(row, column, gradient);
    } else if constexpr (Multiply) {
        // Dividing a factor out of the whole product would be quicker, but fails near 0.
        FactorGradient<composite.kWidth, typename Row::Scalar> of_factor;
#pragma unroll 1
        for (int factor = 0; factor < static_cast<int>(sizeof...(Parts)); ++factor) {
            of_factor.restart(column, gradient);
            int part = 0;
            ((part++ != factor ? Parts::encode(row, 0, of_factor) : void()), ...);
            part = 0;
            ((part++ == factor ? visit_parts(Parts{}, row, column, of_factor, visitor) : void()), ...);
        }
    } else {
        (visit_parts(Parts{}, row, column, gradient, visitor), ...);
    }
}

}  // namespace kiln::device
