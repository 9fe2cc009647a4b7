// The operations of a formula. Each has its value on floats, and its slopes on any scalar.
//
// `Element` is the precision whose functions they use. With float, sums, products, quotients and roots round as the
// host's do.
#pragma once

#include "dual.cuh"

namespace kiln::device::formula {

/// A factor of 0 wins, even over one that is not finite.
template <class T>
KILN_DEVICE T guarded_product(T a, T b) {
    return is_zero(a) || is_zero(b) ? T{} : a * b;
}

template <class Op, class Element, class T, int Count>
KILN_DEVICE T apply(const T (&x)[Count]) {
    if constexpr (kSame<T, float>) {
        return Op::template value<Element>(x);
    } else {
        using Inner = decltype(T::value);
        Inner values[Count];
#pragma unroll
        for (int i = 0; i < Count; ++i) values[i] = x[i].value;
        T y{apply<Op, Element>(values)};
        Inner slopes[Count] = {};
        Op::template slopes<Element>(values, y.value, slopes);
#pragma unroll
        for (int k = 0; k < static_cast<int>(sizeof(y.slope) / sizeof(Inner)); ++k) {
#pragma unroll
            for (int i = 0; i < Count; ++i) {
                const Inner term =
                    Op::kNeedsGuard ? guarded_product(x[i].slope[k], slopes[i]) : x[i].slope[k] * slopes[i];
                y.slope[k] = i == 0 ? term : y.slope[k] + term;
            }
        }
        return y;
    }
}

template <class Op, class Element, class T, class... Others>
KILN_DEVICE T call(T first, Others... others) {
    const T x[] = {first, others...};
    return apply<Op, Element>(x);
}

struct Smooth {
    static constexpr bool kNeedsGuard = false;
};
/// Its slope may be infinite, or it passes over an operand that may not be finite.
struct Guarded {
    static constexpr bool kNeedsGuard = true;
};

constexpr bool kMinimumKeepsNan = TCNN_MIN_GPU_ARCH >= 80;

KILN_DEVICE float unless_unordered(const float* x, float value) {
    return x[0] != x[0] || x[1] != x[1] ? not_a_number() : value;
}
template <class T>
KILN_DEVICE T truth(bool holds) {
    return T{holds ? 1.0F : 0.0F};
}

// clang-format off
#define KILN_VALUE template <class Element> static KILN_DEVICE float value(const float* x)
#define KILN_SLOPES template <class Element, class T> \
    static KILN_DEVICE void slopes([[maybe_unused]] const T* x, [[maybe_unused]] T y, [[maybe_unused]] T* by)

struct Flat : Guarded { KILN_SLOPES {} };

struct Add : Smooth {
    KILN_VALUE { return x[0] + x[1]; }
    KILN_SLOPES { by[0] = by[1] = T{1}; }
};
struct Subtract : Smooth {
    KILN_VALUE { return x[0] - x[1]; }
    KILN_SLOPES { by[0] = T{1}; by[1] = T{-1}; }
};
struct Multiply : Smooth {
    KILN_VALUE { return kIs16Bits<Element> ? x[0] * x[1] : rounded_product(x[0], x[1]); }
    KILN_SLOPES { by[0] = x[1]; by[1] = x[0]; }
};
struct Divide : Guarded {
    KILN_VALUE { return kIs16Bits<Element> ? x[0] * reciprocal<Element>(x[1]) : x[0] / x[1]; }
    KILN_SLOPES { by[0] = reciprocal<Element>(x[1]); by[1] = y * by[0] * -1.0F; }
};
struct Negate : Smooth {
    KILN_VALUE { return -x[0]; }
    KILN_SLOPES { by[0] = T{-1}; }
};

struct Less : Flat { KILN_VALUE { return unless_unordered(x, truth<float>(x[0] < x[1])); } };
struct LessOrEqual : Flat { KILN_VALUE { return unless_unordered(x, truth<float>(x[0] <= x[1])); } };
struct Equal : Flat { KILN_VALUE { return unless_unordered(x, truth<float>(x[0] == x[1])); } };
struct Unequal : Flat { KILN_VALUE { return unless_unordered(x, truth<float>(x[0] != x[1])); } };
struct Floor : Flat { KILN_VALUE { return floorf(x[0]); } };
struct StopGradient : Flat { KILN_VALUE { return x[0]; } };

struct Abs : Smooth {
    KILN_VALUE { return fabsf(x[0]); }
    KILN_SLOPES { by[0] = T{value_of(x[0]) > 0 ? 1.0F : value_of(x[0]) < 0 ? -1.0F : 0.0F}; }
};
struct Sqrt : Guarded {
    KILN_VALUE { return square_root<Element>(x[0]); }
    KILN_SLOPES { by[0] = reciprocal<Element>(y + y); }
};
struct NormRoot : Sqrt {
    KILN_SLOPES { by[0] = value_of(x[0]) == 0 ? T{} : reciprocal<Element>(y + y); }
};
struct Exp : Smooth {
    KILN_VALUE { return exponential<Element>(x[0]); }
    KILN_SLOPES { by[0] = y; }
};
struct Log : Guarded {
    KILN_VALUE { return kIs16Bits<Element> ? ptx::log2(x[0]) * 0.693147181F : logf(x[0]); }
    KILN_SLOPES { by[0] = reciprocal<Element>(x[0]); }
};
struct Cos;
struct Sin : Smooth {
    KILN_VALUE { return sine<Element>(x[0]); }
    KILN_SLOPES { by[0] = call<Cos, Element>(x[0]); }
};
struct Cos : Smooth {
    KILN_VALUE { return kIs16Bits<Element> ? ptx::cos(x[0]) : cospif(x[0] * (1 / kPi)); }
    KILN_SLOPES { by[0] = call<Sin, Element>(x[0]) * -1.0F; }
};
struct Tanh : Smooth {
    KILN_VALUE { return hyperbolic_tangent<Element>(x[0]); }
    KILN_SLOPES { by[0] = 1.0F - y * y; }
};
struct Sigmoid : Smooth {
    KILN_VALUE { return logistic<Element>(x[0]); }
    KILN_SLOPES { by[0] = y * (1.0F - y); }
};

struct Min : Guarded {
    KILN_VALUE { return kMinimumKeepsNan ? ptx::min_or_nan(x[0], x[1]) : unless_unordered(x, fminf(x[0], x[1])); }
    KILN_SLOPES { by[0] = truth<T>(value_of(x[0]) <= value_of(x[1])); by[1] = 1.0F - by[0]; }
};
struct Max : Guarded {
    KILN_VALUE { return kMinimumKeepsNan ? ptx::max_or_nan(x[0], x[1]) : unless_unordered(x, fmaxf(x[0], x[1])); }
    KILN_SLOPES { by[0] = truth<T>(value_of(x[0]) >= value_of(x[1])); by[1] = 1.0F - by[0]; }
};
struct Pow : Guarded {
    KILN_VALUE { return powf(x[0], x[1]); }
    KILN_SLOPES {
        by[0] = guarded_product(x[1], call<Pow, Element>(x[0], x[1] - 1.0F));
        by[1] = guarded_product(y, call<Log, Element>(x[0]));
    }
};
struct Select : Guarded {
    KILN_VALUE { return x[0] != x[0] ? not_a_number() : x[0] != 0 ? +x[1] : +x[2]; }
    KILN_SLOPES { by[1] = truth<T>(value_of(x[0]) != 0); by[2] = 1.0F - by[1]; }
};
#undef KILN_VALUE
#undef KILN_SLOPES
// clang-format on

}  // namespace kiln::device::formula
