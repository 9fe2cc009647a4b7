// Dual numbers: a pass that runs on them also gives the derivative of each result along a direction of the inputs.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <type_traits>

namespace kiln::detail {

template <class R>
struct Dual {
    R value = 0;
    R tangent = 0;

    Dual() = default;
    Dual(R constant) : value(constant) {}
    Dual(R start, R rate) : value(start), tangent(rate) {}

    friend Dual operator-(Dual a) { return {-a.value, -a.tangent}; }
    friend Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.tangent + b.tangent}; }
    friend Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.tangent - b.tangent}; }
    friend Dual operator*(Dual a, Dual b) { return {a.value * b.value, a.value * b.tangent + a.tangent * b.value}; }
    friend Dual operator*(Dual a, R factor) { return {a.value * factor, a.tangent * factor}; }
    friend Dual operator*(R factor, Dual a) { return a * factor; }
    friend Dual operator/(Dual a, R divisor) { return {a.value / divisor, a.tangent / divisor}; }
    friend Dual sin(Dual a) { return {std::sin(a.value), std::cos(a.value) * a.tangent}; }
    friend Dual cos(Dual a) { return {std::cos(a.value), -std::sin(a.value) * a.tangent}; }

    Dual& operator+=(Dual other) { return *this = *this + other; }
    Dual& operator-=(Dual other) { return *this = *this - other; }
    Dual& operator*=(Dual other) { return *this = *this * other; }
};

/// The reference maths is compiled for each of these.
#define KILN_FOR_EACH_SCALAR(MACRO) MACRO(float) MACRO(double) MACRO(Dual<float>) MACRO(Dual<double>)

template <class T>
inline constexpr bool kIsDual = !std::is_floating_point_v<T>;

template <class T>
auto value_of(T number) {
    if constexpr (kIsDual<T>) {
        return number.value;
    } else {
        return number;
    }
}

/// float or double.
template <class T>
using Real = decltype(value_of(T()));

/// What a pass on this type of number is run for: the tangent, where there is one.
template <class T>
Real<T> result_of(T number) {
    if constexpr (kIsDual<T>) {
        return number.tangent;
    } else {
        return number;
    }
}

template <class T>
bool is_all_zeros(std::span<T> numbers) {
    return std::ranges::all_of(numbers, [](auto number) { return value_of(number) == 0 && result_of(number) == 0; });
}

/// A number that changes at `rate`, if its type can say so.
template <class T>
T changing(Real<T> value, [[maybe_unused]] Real<T> rate) {
    if constexpr (kIsDual<T>) {
        return {value, rate};
    } else {
        return value;
    }
}

/// One input of one row. `rounded` keeps the very bits of a float, which a fixed-point position needs.
struct Coordinate {
    float rounded = 0;
    double value = 0;
    double direction = 0;

    Coordinate() = default;

    template <class R>
    Coordinate(R start, R rate) : rounded(static_cast<float>(start)), value(start), direction(rate) {}

    template <class T>
    static Coordinate of(T number) {
        return {value_of(number), kIsDual<T> ? result_of(number) : 0};
    }

    template <class T>
    [[nodiscard]] T as() const {
        return changing<T>(static_cast<Real<T>>(value), static_cast<Real<T>>(direction));
    }
};

}  // namespace kiln::detail
