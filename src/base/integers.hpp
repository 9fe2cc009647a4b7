#pragma once

#include <type_traits>

namespace kiln::detail {

template <class T>
constexpr T divide_up(T n, std::type_identity_t<T> divisor) {
    return (n + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T n, std::type_identity_t<T> multiple) {
    return divide_up(n, multiple) * multiple;
}

}  // namespace kiln::detail
