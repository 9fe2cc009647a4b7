#include "reference/encode.hpp"

#include "config/padding.hpp"
#include "reference/encoding_terms.hpp"
#include "reference/grid.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace kiln::detail::reference {
namespace {

using std::cos;
using std::sin;

/// The integral of the quartic kernel up to `u`.
template <class T>
T blob_integral(T u) {
    if (value_of(u) <= -1) return 0;
    if (value_of(u) >= 1) return 1;
    return T(0.5) + T(15) / 16 * u * (1 - 2 * u * u / 3 + u * u * u * u / 5);
}

/// Writes the features of one encoding, and leaves its padding alone.
template <class T>
struct FeatureWriter {
    const Sample& sample;
    std::span<const Coordinate> inputs;
    T* out;

    void operator()(const Empty&) {}

    void operator()(const Identity& identity) {
        for (const Coordinate x : inputs) *out++ = identity.scale * x.as<T>() + identity.offset;
    }

    void operator()(const Frequency& frequency) {
        for (const Coordinate x : inputs) {
            for (int k = 0; k < frequency.n_frequencies; ++k) {
                const T angle = frequency_angle<T>(x, k);
                *out++ = sin(angle);
                *out++ = cos(angle);
            }
        }
    }

    void operator()(const TriangleWave& wave) {
        for (const Coordinate x : inputs) {
            for (int k = 0; k < wave.n_frequencies; ++k) {
                const T past = past_trough<T>(x, k);
                *out++ = 4 * (value_of(past) < 0 ? -past : past) - 1;
            }
        }
    }

    void operator()(const OneBlob& blob) {
        for (const Coordinate x : inputs) {
            across_bins<T>(blob, x.as<T>(), blob_integral<T>, [&](int, T share) { *out++ = share; });
            if (blob.warp_wrapped) out[-1] += 1;
            if (!std::isfinite(x.value)) std::fill(out - blob.n_bins, out, std::numeric_limits<float>::quiet_NaN());
        }
    }

    void operator()(const SphericalHarmonics& harmonics) {
        const auto axis = [&](int d) { return 2 * inputs[d].as<T>() - 1; };
        Azimuth<T> azimuth;
        for (int m = 0; m < harmonics.degree; ++m) {
            across_bands(m, harmonics.degree, axis(2), [&](int l, T polar, T /*slope*/) {
                if (m > 0) out[l * l + l - m] = polar * azimuth.imag;
                out[l * l + l + m] = polar * azimuth.real;
            });
            azimuth = azimuth.of_next_order(axis(0), axis(1));
        }
    }

    void operator()(const Grid& grid) { encode_grid(grid, sample, inputs, out); }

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
    std::fill_n(features + first_padding_column(encoding), encoding.padding, padding_value(encoding));
    std::visit(FeatureWriter<T>{sample, sample.inputs.subspan(encoding.first_input, encoding.n_inputs),
                                features + first_feature_column(encoding)},
               encoding.kind);
}

template void encode(const Encoding&, const Sample&, float*);
template void encode(const Encoding&, const Sample&, double*);
template void encode(const Encoding&, const Sample&, Dual<float>*);
template void encode(const Encoding&, const Sample&, Dual<double>*);

}  // namespace kiln::detail::reference
