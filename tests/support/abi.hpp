// Compares a call as kiln declares it with the one in NVIDIA's header.
#pragma once

#include <type_traits>

namespace kiln::test {

/// A type as kiln's tables spell it: `int` for an enumeration, and `void` for what a handle points to.
template <class T>
struct Plain {
    static_assert(!std::is_enum_v<T> || requires { requires sizeof(T) == sizeof(int); });
    using Type = std::conditional_t<std::is_enum_v<T>, int, std::conditional_t<std::is_class_v<T>, void, T>>;
};

template <class T>
struct Plain<T*> {
    using Type = typename Plain<T>::Type*;
};

template <class Result, class... Parameters>
struct Plain<Result (*)(Parameters...)> {
    using Type = typename Plain<Result>::Type (*)(typename Plain<Parameters>::Type...);
};

template <class Ours, class Theirs>
constexpr bool kSameCall = std::is_same_v<Ours, typename Plain<Theirs>::Type>;

}  // namespace kiln::test
