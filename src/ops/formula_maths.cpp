// What each operation of a formula computes, and its slopes. A comparison with NaN gives NaN, and so does a choice by
// it.
#include "ops/formula.hpp"

#include <cmath>
#include <limits>

namespace kiln::detail {
namespace {

template <class T>
using Operands = std::array<T, 3>;

template <class R>
R plain_result(FormulaOp op, const Operands<R>& x) {
    const auto [a, b, c] = x;
    const bool is_unordered = std::isnan(a) || std::isnan(b);
    const auto unless_unordered = [&](R value) { return is_unordered ? std::numeric_limits<R>::quiet_NaN() : value; };
    switch (op) {
        case FormulaOp::add: return a + b;
        case FormulaOp::subtract: return a - b;
        case FormulaOp::multiply: return a * b;
        case FormulaOp::divide: return a / b;
        case FormulaOp::negate: return -a;
        case FormulaOp::less: return unless_unordered(a < b ? 1 : 0);
        case FormulaOp::less_or_equal: return unless_unordered(a <= b ? 1 : 0);
        case FormulaOp::equal: return unless_unordered(a == b ? 1 : 0);
        case FormulaOp::unequal: return unless_unordered(a != b ? 1 : 0);
        case FormulaOp::abs: return std::abs(a);
        case FormulaOp::sqrt:
        case FormulaOp::norm_root: return std::sqrt(a);
        case FormulaOp::exp: return std::exp(a);
        case FormulaOp::log: return std::log(a);
        case FormulaOp::sin: return std::sin(a);
        case FormulaOp::cos: return std::cos(a);
        case FormulaOp::tanh: return std::tanh(a);
        case FormulaOp::sigmoid: return 1 / (1 + std::exp(-a));
        case FormulaOp::floor: return std::floor(a);
        case FormulaOp::min: return unless_unordered(std::min(a, b));
        case FormulaOp::max: return unless_unordered(std::max(a, b));
        case FormulaOp::pow: return std::pow(a, b);
        case FormulaOp::select: return std::isnan(a) ? a : a != 0 ? b : c;
        default: return a;
    }
}

/// A factor of 0 wins, even over one that is not finite.
template <class T>
T guarded_product(T a, T b) {
    return is_all_zeros(std::span(&a, 1)) || is_all_zeros(std::span(&b, 1)) ? T(0) : a * b;
}

template <class T>
T op_result(FormulaOp op, const Operands<T>& x);

template <class T>
Operands<T> op_slopes(FormulaOp op, const Operands<T>& x, T y) {
    const auto of = [](FormulaOp inner, T first, T second = 0) { return op_result<T>(inner, {first, second, 0}); };
    const auto inverse = [&](T number) { return of(FormulaOp::divide, T(1), number); };
    const auto truth = [](bool holds) { return holds ? T(1) : T(0); };
    const auto either = [&](bool is_first) { return Operands<T>{truth(is_first), truth(!is_first)}; };
    const auto [a, b, c] = x;
    switch (op) {
        case FormulaOp::add: return {1, 1};
        case FormulaOp::subtract: return {1, -1};
        case FormulaOp::multiply: return {b, a};
        case FormulaOp::divide: return {inverse(b), -y * inverse(b)};
        case FormulaOp::negate: return {-1};
        case FormulaOp::abs: return {truth(value_of(a) > 0) - truth(value_of(a) < 0)};
        case FormulaOp::sqrt: return {inverse(y + y)};
        case FormulaOp::norm_root: return {value_of(a) == 0 ? T(0) : inverse(y + y)};
        case FormulaOp::exp: return {y};
        case FormulaOp::log: return {inverse(a)};
        case FormulaOp::sin: return {of(FormulaOp::cos, a)};
        case FormulaOp::cos: return {-of(FormulaOp::sin, a)};
        case FormulaOp::tanh: return {T(1) - y * y};
        case FormulaOp::sigmoid: return {y * of(FormulaOp::sigmoid, -a)};
        case FormulaOp::min: return either(value_of(a) <= value_of(b));
        case FormulaOp::max: return either(value_of(a) >= value_of(b));
        case FormulaOp::pow:
            return {guarded_product(b, of(FormulaOp::pow, a, b - T(1))), guarded_product(y, of(FormulaOp::log, a))};
        case FormulaOp::select: return {0, truth(value_of(a) != 0), truth(value_of(a) == 0)};
        default: return {};
    }
}

template <class T>
T op_result(FormulaOp op, const Operands<T>& x) {
    if constexpr (kIsDual<T>) {
        const Operands<Real<T>> values = {x[0].value, x[1].value, x[2].value};
        T y = plain_result(op, values);
        const Operands<Real<T>> slopes = op_slopes(op, values, y.value);
        for (std::size_t i = 0; i < x.size(); ++i) y.tangent += guarded_product(slopes[i], x[i].tangent);
        return y;
    } else {
        return plain_result(op, x);
    }
}

}  // namespace

template <class T>
std::array<T, 3> FormulaValues<T>::operands_at(const FormulaStep& step, int column) const {
    Operands<T> x = {};
    for (std::size_t i = 0; i < step.operands.size(); ++i) x[i] = values_[place_of(step.operands[i], column)];
    return x;
}

template <class T>
void FormulaValues<T>::evaluate_step(const FormulaStep& step, const T* inputs) {
    const auto rounded = [&](T y) {
        return in_floats_ ? changing<T>(static_cast<float>(value_of(y)), result_of(y)) : y;
    };
    T* own = &values_[step.first_value];
    if (step.op == FormulaOp::input) {
        std::transform(inputs + step.first_input, inputs + step.first_input + step.width, own, rounded);
    } else if (step.op == FormulaOp::constant) {
        *own = step.constant;
    } else if (step.op == FormulaOp::join) {
        for (const Slice& operand : step.operands)
            own = std::copy_n(&values_[place_of(operand, 0)], operand.count, own);
    } else if (step.op == FormulaOp::sum || step.op == FormulaOp::largest) {
        const Slice& operand = step.operands.front();
        const FormulaOp op = step.op == FormulaOp::sum ? FormulaOp::add : FormulaOp::max;
        *own = values_[place_of(operand, 0)];
        for (int column = 1; column < operand.count; ++column)
            *own = rounded(op_result<T>(op, {*own, values_[place_of(operand, column)], 0}));
    } else {
        for (int column = 0; column < step.width; ++column)
            own[column] = rounded(op_result(step.op, operands_at(step, column)));
    }
}

template <class T>
std::span<const T> FormulaValues<T>::evaluate(const T* inputs) {
    for (const FormulaStep& step : formula_.steps) evaluate_step(step, inputs);
    return std::span(values_).subspan(place_of(formula_.result, 0), formula_.width());
}

template <class T>
void FormulaValues<T>::hand_back(const FormulaStep& step, int column, T* dx) {
    const T y = values_[step.first_value + column];
    const T dy = gradients_[step.first_value + column];
    if (step.op == FormulaOp::input) {
        dx[step.first_input + column] += dy;
    } else if (step.op == FormulaOp::join) {
        gradients_[place_of(columns_of(step.operands, column, 1).front(), 0)] += dy;
    } else if (step.op == FormulaOp::sum || step.op == FormulaOp::largest) {
        for (int term = 0; term < step.operands.front().count; ++term) {
            const std::size_t place = place_of(step.operands.front(), term);
            if (step.op == FormulaOp::largest && value_of(values_[place]) < value_of(y)) continue;
            gradients_[place] += dy;
            if (step.op == FormulaOp::largest) break;
        }
    } else {
        const Operands<T> slopes = op_slopes(step.op, operands_at(step, column), y);
        for (std::size_t i = 0; i < step.operands.size(); ++i)
            gradients_[place_of(step.operands[i], column)] += guarded_product(dy, slopes[i]);
    }
}

template <class T>
void FormulaValues<T>::add_input_gradient(const T* dy, T* dx) {
    gradients_.assign(values_.size(), 0);
    std::copy_n(dy, formula_.width(), &gradients_[place_of(formula_.result, 0)]);
    for (auto step = formula_.steps.rbegin(); step != formula_.steps.rend(); ++step) {
        for (int column = 0; column < step->width; ++column) hand_back(*step, column, dx);
    }
}

#define KILN_INSTANTIATE(T) template class FormulaValues<T>;
KILN_FOR_EACH_SCALAR(KILN_INSTANTIATE)
#undef KILN_INSTANTIATE

}  // namespace kiln::detail
