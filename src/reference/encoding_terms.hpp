// What the features of the parameterless encodings, and their slopes, are both made from.
#pragma once

#include <cmath>
#include <numbers>

namespace kiln::detail::reference {

/// 2^exponent * x less the nearest integer. It is exact, so high octaves are as accurate as low ones.
inline double phase(float x, int exponent) {
    const double turns = std::ldexp(double{x}, exponent);
    return turns - std::rint(turns);
}

template <class T>
T frequency_angle(float x, int octave) {
    return 2 * std::numbers::pi_v<T> * static_cast<T>(phase(x, octave - 1));
}

/// How far a triangle wave is past its trough, in periods: from -0.5 to 0.5.
template <class T>
T past_trough(float x, int octave) {
    const double turns = phase(x, octave - 1) + (octave % 4) / 4.0;
    return static_cast<T>(turns - std::floor(turns) - 0.5);
}

/// Calls `emit(bin, difference)` with how much `kernel`, centred on x and repeated on either side, grows over each bin.
template <class T, class Kernel, class Emit>
void across_bins(int n_bins, float x, Kernel kernel, Emit emit) {
    const auto n = static_cast<T>(n_bins);
    const auto at_edge = [&](int edge) {
        return kernel(T(edge) - n - n * x) + kernel(T(edge) - n * x) + kernel(T(edge) + n - n * x);
    };
    T left = at_edge(0);
    for (int bin = 0; bin < n_bins; ++bin) {
        const T right = at_edge(bin + 1);
        emit(bin, right - left);
        left = right;
    }
}

/// Calls `emit(l, polar, slope)` for each band of order m: the factor of its harmonics that depends on z, and the
/// derivative of that.
template <class T, class Emit>
void across_bands(int m, int degree, T z, Emit emit) {
    // The m-th derivative of the Legendre polynomial of band l, and the next derivative, by their recurrences in l.
    T legendre = 1;
    T previous = 0;
    T slope = 0;
    for (int k = 1; k <= m; ++k) legendre *= T(2 * k - 1);
    for (int l = m; l < degree; ++l) {
        T norm_squared = T(2 * l + 1) / (4 * std::numbers::pi_v<T>);
        for (int k = l - m + 1; k <= l + m; ++k) norm_squared /= T(k);
        const T norm = std::sqrt(m == 0 ? norm_squared : 2 * norm_squared);
        emit(l, norm * legendre, norm * slope);

        slope = z * slope + T(l + m + 1) * legendre;
        const T next = (T(2 * l + 1) * z * legendre - T(l + m) * previous) / T(l + 1 - m);
        previous = legendre;
        legendre = next;
    }
}

}  // namespace kiln::detail::reference
