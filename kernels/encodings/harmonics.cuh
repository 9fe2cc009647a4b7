#pragma once

#include "encodings/ranges.cuh"

namespace kiln::device {

/// The factor in front of each harmonic of degree l and order +-m.
template <int Degree>
struct HarmonicFactors {
    float of[Degree][Degree] = {};

    __device__ constexpr HarmonicFactors() {
        for (int l = 0; l < Degree; ++l) {
            for (int m = 0; m <= l; ++m) {
                double square = (2 * l + 1) / (4 * 3.14159265358979324) * (m == 0 ? 1 : 2);
                for (int i = l - m + 1; i <= l + m; ++i) square /= i;
                double root = 1;  // Newton's method, as sqrt is not constexpr.
                for (int i = 0; i < 32; ++i) root = (root + square / root) / 2;
                of[l][m] = static_cast<float>(m % 2 == 0 ? root : -root);
            }
        }
    }
};

template <int FirstInput, int Degree, class Ranges>
struct SphericalHarmonics {
    static constexpr int kFirstInput = FirstInput;
    static constexpr int kInputs = 3;
    static constexpr int kWidth = Degree * Degree;

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& row, int column, Sink& sink) {
        using T = typename Row::Scalar;
        constexpr HarmonicFactors<Degree> kFactors;
        const auto axis = [&](int input) { return multiply_add(Ranges::to_unit(row.input(input), input), 2, -1); };
        const T x = axis(FirstInput);
        const T y = axis(FirstInput + 1);
        const T z = axis(FirstInput + 2);

        T values[kWidth];
        T real{1};  // Of (x + iy)^m.
        T imaginary{};
        float diagonal = 1;  // The m-th derivative of the m-th Legendre polynomial.
#pragma unroll
        for (int m = 0; m < Degree; ++m) {
            T legendre{diagonal};
            T previous{};
#pragma unroll
            for (int l = m; l < Degree; ++l) {
                const T scaled = legendre * kFactors.of[l][m];
                values[l * l + l - m] = scaled * imaginary;
                values[l * l + l + m] = scaled * real;  // Second, so that it wins for m = 0.
                const auto steps = static_cast<float>(l + 1 - m);
                const T next = z * legendre * (static_cast<float>(2 * l + 1) / steps) -
                               previous * (static_cast<float>(l + m) / steps);
                previous = legendre;
                legendre = next;
            }
            const T next_real = real * x - imaginary * y;
            imaginary = real * y + imaginary * x;
            real = next_real;
            diagonal *= static_cast<float>(2 * m + 1);
        }
#pragma unroll
        for (int i = 0; i < kWidth; ++i) sink.put(column + i, values[i]);
    }
};

}  // namespace kiln::device
