#include "reference/encode.hpp"

#include "reference/grid.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <vector>

namespace kiln::detail::reference {
namespace {

/// 2^exponent * x less the nearest integer. It is exact, so high octaves are as accurate as low ones.
template <class T>
T phase(float x, int exponent) {
    const double turns = std::ldexp(double{x}, exponent);
    return static_cast<T>(turns - std::rint(turns));
}

/// The integral of the quartic kernel up to `u`.
template <class T>
T blob_integral(T u) {
    if (u <= -1) return 0;
    if (u >= 1) return 1;
    return T(0.5) + T(15) / 16 * u * (1 - 2 * u * u / 3 + u * u * u * u / 5);
}

/// The real harmonics of order m and -m, for every band below `degree`, at a direction that need not be unit.
template <class T>
void harmonics_of_order(int m, int degree, T z, std::complex<T> azimuth, T* features) {
    // The m-th derivative of the Legendre polynomial of band l, by its recurrence in l.
    T legendre = 1;
    T previous = 0;
    for (int k = 1; k <= m; ++k) legendre *= T(2 * k - 1);
    for (int l = m; l < degree; ++l) {
        T norm_squared = T(2 * l + 1) / (4 * std::numbers::pi_v<T>);
        for (int k = l - m + 1; k <= l + m; ++k) norm_squared /= T(k);
        const T polar = std::sqrt(m == 0 ? norm_squared : 2 * norm_squared) * legendre;
        if (m > 0) features[l * l + l - m] = polar * azimuth.imag();
        features[l * l + l + m] = polar * azimuth.real();

        const T next = (T(2 * l + 1) * z * legendre - T(l + m) * previous) / T(l + 1 - m);
        previous = legendre;
        legendre = next;
    }
}

/// Writes the features of one encoding, and leaves its padding alone.
template <class T>
struct FeatureWriter {
    const Sample& sample;
    std::span<const float> inputs;
    T* out;

    void operator()(const Empty&) {}

    void operator()(const Identity& identity) {
        for (const float x : inputs) *out++ = T(identity.scale) * x + identity.offset;
    }

    void operator()(const Frequency& frequency) {
        for (const float x : inputs) {
            for (int k = 0; k < frequency.n_frequencies; ++k) {
                const T angle = 2 * std::numbers::pi_v<T> * phase<T>(x, k - 1);
                *out++ = std::sin(angle);
                *out++ = std::cos(angle);
            }
        }
    }

    void operator()(const TriangleWave& wave) {
        for (const float x : inputs) {
            for (int k = 0; k < wave.n_frequencies; ++k) {
                const T turns = phase<T>(x, k - 1) + T(k % 4) / 4;
                *out++ = 4 * std::abs(turns - std::floor(turns) - T(0.5)) - 1;
            }
        }
    }

    void operator()(const OneBlob& blob) {
        const auto n = static_cast<T>(blob.n_bins);
        for (const float x : inputs) {
            const auto up_to_edge = [&](int edge) {
                return blob_integral(T(edge) - n - n * x) + blob_integral(T(edge) - n * x) +
                       blob_integral(T(edge) + n - n * x);
            };
            T left = up_to_edge(0);
            for (int k = 0; k < blob.n_bins; ++k) {
                const T right = up_to_edge(k + 1);
                *out++ = right - left;
                left = right;
            }
        }
    }

    void operator()(const SphericalHarmonics& harmonics) {
        const auto axis = [&](int d) { return 2 * T(inputs[d]) - 1; };
        std::complex<T> azimuth = 1;  // (-1)^m (X + iY)^m
        for (int m = 0; m < harmonics.degree; ++m) {
            harmonics_of_order(m, harmonics.degree, axis(2), azimuth, out);
            azimuth *= -std::complex<T>(axis(0), axis(1));
        }
    }

    void operator()(const Grid& grid) { encode_grid(grid, sample.params, sample.max_level, inputs, out); }

    void operator()(const Composite& composite) {
        if (composite.reduction == Reduction::concatenation) {
            for (const Encoding& part : composite.parts) {
                encode(part, sample, out);
                out += part.width;
            }
            return;
        }
        const bool sum = composite.reduction == Reduction::sum;
        std::vector<T> term(static_cast<std::size_t>(composite.parts.front().width));
        std::fill_n(out, term.size(), T(sum ? 0 : 1));
        for (const Encoding& part : composite.parts) {
            encode(part, sample, term.data());
            for (std::size_t i = 0; i < term.size(); ++i) out[i] = sum ? out[i] + term[i] : out[i] * term[i];
        }
    }
};

}  // namespace

template <class T>
void encode(const Encoding& encoding, const Sample& sample, T* features) {
    const bool pads_in_front = std::holds_alternative<SphericalHarmonics>(encoding.kind);
    const T padding_value = std::holds_alternative<Grid>(encoding.kind) ? 0 : 1;
    std::fill_n(features + (pads_in_front ? 0 : encoding.width - encoding.padding), encoding.padding, padding_value);
    std::visit(FeatureWriter<T>{sample, sample.inputs.subspan(encoding.first_input, encoding.n_inputs),
                                features + (pads_in_front ? encoding.padding : 0)},
               encoding.kind);
}

template void encode(const Encoding&, const Sample&, float*);
template void encode(const Encoding&, const Sample&, double*);

}  // namespace kiln::detail::reference
