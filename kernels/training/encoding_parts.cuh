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

/// The gradient of one factor of a product: that of the product, times all the other factors.
template <int Width, class T>
class FactorGradient {
public:
    template <class Gradient>
    KILN_DEVICE FactorGradient(int first_column, const Gradient& of_product) : first_column_(first_column) {
#pragma unroll 1
        for (int i = 0; i < Width; ++i) all_[i] = {of_product(first_column + i), T{}, 0};
    }

    /// Takes in every factor, and later the one in question again. Zeros are kept apart, as they cannot be divided out.
    KILN_DEVICE void put(int column, T factor) {
        Running all = all_[column];
        const float sign = is_complete ? -1.0F : 1.0F;
        if (value_of(factor) == 0) {
            all = {all.product, all.zero_sum + factor * sign, all.zeros + static_cast<int>(sign)};
        } else {
            all.product = is_complete ? divided(all.product, factor) : all.product * factor;
        }
        if (is_complete) {
            others_[column] = all.zeros == 0 ? all.product : all.zeros == 1 ? all.product * all.zero_sum : T{};
        } else {
            all_[column] = all;
        }
    }

    KILN_DEVICE T operator()(int column) const {
        return others_[column - first_column_];
    }

    bool is_complete = false;

private:
    struct Running {
        T product;
        T zero_sum;  ///< A factor of 0 may still have a tangent.
        int zeros;
    };

    static KILN_DEVICE float divided(float a, float b) {
        return a / b;
    }
    static KILN_DEVICE Dual<1> divided(Dual<1> a, Dual<1> b) {
        const float quotient = a.value / b.value;
        return {quotient, {(a.slope[0] - quotient * b.slope[0]) / b.value}};
    }

    int first_column_;
    Running all_[Width];
    T others_[Width];
};

template <bool Multiply, class... Parts, class Row, class Gradient, class Visitor>
KILN_DEVICE void visit_parts(Reduction<Multiply, Parts...> composite, const Row& row, int column,
                             const Gradient& gradient, Visitor& visitor) {
    if constexpr (Multiply) {
        FactorGradient<composite.kWidth, typename Row::Scalar> of_factor(column, gradient);
        (Parts::encode(row, 0, of_factor), ...);
        of_factor.is_complete = true;
        ((Parts::encode(row, 0, of_factor), visit_parts(Parts{}, row, column, of_factor, visitor)), ...);
    } else {
        (visit_parts(Parts{}, row, column, gradient, visitor), ...);
    }
}

}  // namespace kiln::device
