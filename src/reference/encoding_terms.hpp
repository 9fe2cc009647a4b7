// What the features of the parameterless encodings, and their slopes, are both made from.
#pragma once

#include "config/spec.hpp"
#include "reference/dual.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace kiln::detail::reference {

/// 2^exponent * x less the nearest integer. It is exact, so high octaves are as accurate as low ones.
inline double phase(float x, int exponent) {
    const double turns = std::ldexp(double{x}, exponent);
    return turns - std::rint(turns);
}

template <class T>
T frequency_angle(Coordinate x, int octave) {
    constexpr auto kPi = std::numbers::pi_v<Real<T>>;
    return changing<T>(2 * kPi * static_cast<Real<T>>(phase(x.value, octave - 1)),
                       std::ldexp(kPi, octave) * x.direction);
}

/// How far a triangle wave is past its trough, in periods: from -0.5 to 0.5.
template <class T>
T past_trough(Coordinate x, int octave) {
    const double turns = phase(x.value, octave - 1) + (octave % 4) / 4.0;
    return changing<T>(static_cast<Real<T>>(turns - std::floor(turns) - 0.5),
                       std::ldexp(Real<T>(x.direction), octave - 1));
}

/// Calls `emit(bin, difference)` with how much `kernel`, centred on x and repeated on either side, grows over each bin.
template <class T, class Kernel, class Emit>
void across_bins(const OneBlob& blob, T x, Kernel kernel, Emit emit) {
    const int n_bins = blob.n_bins;
    const int run = std::min(n_bins, 32);
    const auto n = static_cast<Real<T>>(n_bins);
    const auto at_edge = [&](int edge) {
        return kernel(T(edge) - n - n * x) + kernel(T(edge) - n * x) + kernel(T(edge) + n - n * x);
    };
    T left = at_edge(0);
    for (int bin = 0; bin < n_bins; ++bin) {
        const T right = at_edge(bin + 1);
        emit(bin, (blob.warp_wrapped && (bin + 1) % run == 0 ? at_edge(bin + 1 - run) : right) - left);
        left = right;
    }
}

/// (-1)^m (X + iY)^m, the factor of the harmonics of order m that depends on X and Y.
template <class T>
struct Azimuth {
    T real = 1;
    T imag = 0;

    [[nodiscard]] Azimuth of_next_order(T x, T y) const { return {imag * y - real * x, -(real * y + imag * x)}; }
};

/// Calls `emit(l, polar, slope)` for each band of order m: the factor of its harmonics that depends on z, and the
/// derivative of that.
template <class T, class Emit>
void across_bands(int m, int degree, T z, Emit emit) {
    using R = Real<T>;
    // The m-th derivative of the Legendre polynomial of band l, and the next derivative, by their recurrences in l.
    T legendre = 1;
    T previous = 0;
    T slope = 0;
    for (int k = 1; k <= m; ++k) legendre *= T(2 * k - 1);
    for (int l = m; l < degree; ++l) {
        R norm_squared = R(2 * l + 1) / (4 * std::numbers::pi_v<R>);
        for (int k = l - m + 1; k <= l + m; ++k) norm_squared /= R(k);
        const R norm = std::sqrt(m == 0 ? norm_squared : 2 * norm_squared);
        emit(l, norm * legendre, norm * slope);

        slope = z * slope + T(l + m + 1) * legendre;
        const T next = (T(2 * l + 1) * z * legendre - T(l + m) * previous) / R(l + 1 - m);
        previous = legendre;
        legendre = next;
    }
}

}  // namespace kiln::detail::reference
