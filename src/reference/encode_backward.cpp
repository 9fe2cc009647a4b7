#include "config/padding.hpp"
#include "reference/encode.hpp"
#include "reference/encoding_terms.hpp"
#include "reference/grid.hpp"

#include <algorithm>
#include <vector>

namespace kiln::detail::reference {
namespace {

using std::cos;
using std::sin;

template <class T>
T quartic_kernel(T u) {
    return std::abs(value_of(u)) >= 1 ? T(0) : T(15) / 16 * (1 - u * u) * (1 - u * u);
}

/// Adds to the gradients of the inputs of one encoding that is no composite.
template <class T>
struct InputGradientAdder {
    const Sample& sample;
    std::span<const Coordinate> inputs;
    const T* dy;
    T* dx;

    void operator()(const Empty&) {}
    void operator()(const Composite&) {}

    void operator()(const Identity& identity) {
        for (std::size_t d = 0; d < inputs.size(); ++d) dx[d] += identity.scale * dy[d];
    }

    void operator()(const Frequency& frequency) {
        for (std::size_t d = 0; d < inputs.size(); ++d) {
            for (int k = 0; k < frequency.n_frequencies; ++k, dy += 2) {
                const T angle = frequency_angle<T>(inputs[d], k);
                dx[d] += std::ldexp(std::numbers::pi_v<Real<T>>, k) * (dy[0] * cos(angle) - dy[1] * sin(angle));
            }
        }
    }

    void operator()(const TriangleWave& wave) {
        for (std::size_t d = 0; d < inputs.size(); ++d) {
            for (int k = 0; k < wave.n_frequencies; ++k) {
                dx[d] += std::ldexp(Real<T>(past_trough<Real<T>>(inputs[d], k) < 0 ? -2 : 2), k) * *dy++;
            }
        }
    }

    void operator()(const OneBlob& blob) {
        for (std::size_t d = 0; d < inputs.size(); ++d, dy += blob.n_bins) {
            across_bins<T>(blob, inputs[d].as<T>(), quartic_kernel<T>,
                           [&](int bin, T growth) { dx[d] -= T(blob.n_bins) * growth * dy[bin]; });
        }
    }

    void operator()(const SphericalHarmonics& harmonics) {
        const auto axis = [&](int d) { return 2 * inputs[d].as<T>() - 1; };
        Azimuth<T> azimuth;
        Azimuth<T> azimuth_slope{0, 0};  // Along X. Along Y it is i times this.
        for (int m = 0; m < harmonics.degree; ++m) {
            across_bands(m, harmonics.degree, axis(2), [&](int l, T polar, T polar_slope) {
                const T of_real = 2 * dy[l * l + l + m];
                const T of_imag = m > 0 ? 2 * dy[l * l + l - m] : 0;
                dx[0] += polar * (of_real * azimuth_slope.real + of_imag * azimuth_slope.imag);
                dx[1] += polar * (of_imag * azimuth_slope.real - of_real * azimuth_slope.imag);
                dx[2] += polar_slope * (of_real * azimuth.real + of_imag * azimuth.imag);
            });
            azimuth_slope = {-T(m + 1) * azimuth.real, -T(m + 1) * azimuth.imag};
            azimuth = azimuth.of_next_order(axis(0), axis(1));
        }
    }

    void operator()(const Grid& grid) { add_position_gradient(grid, sample.params, sample.max_level, inputs, dy, dx); }
};

/// Each factor's gradient is `dy` times all the others. Dividing it out of the product would fail on a zero.
template <class T>
void product_backward(const std::vector<Encoding>& parts, const Sample& sample, const T* dy,
                      EncodingGradients<T>& gradients) {
    const auto width = static_cast<std::size_t>(parts.front().width);
    std::vector<T> factors(parts.size() * width);
    for (std::size_t i = 0; i < parts.size(); ++i) encode(parts[i], sample, factors.data() + i * width);
    for (std::size_t i = 0; i < parts.size(); ++i) {
        std::vector<T> part_dy(dy, dy + width);
        for (std::size_t at = 0; at < factors.size(); ++at) {
            if (at / width != i) part_dy[at % width] *= factors[at];
        }
        encode_backward(parts[i], sample, part_dy.data(), gradients);
    }
}

}  // namespace

template <class T>
void encode_backward(const Encoding& encoding, const Sample& sample, const T* dy, EncodingGradients<T>& gradients) {
    if (const auto* composite = std::get_if<Composite>(&encoding.kind)) {
        if (composite->reduction == Reduction::product)
            return product_backward(composite->parts, sample, dy, gradients);
        for (const Encoding& part : composite->parts) {
            encode_backward(part, sample, dy, gradients);
            if (composite->reduction == Reduction::concatenation) dy += part.width;
        }
        return;
    }
    if (gradients.grid_columns != nullptr && std::holds_alternative<Grid>(encoding.kind)) {
        gradients.grid_columns = std::copy_n(dy, encoding.width, gradients.grid_columns);
    }
    if (gradients.inputs != nullptr) {
        std::visit(InputGradientAdder<T>{sample, sample.inputs.subspan(encoding.first_input, encoding.n_inputs),
                                         dy + first_feature_column(encoding), gradients.inputs + encoding.first_input},
                   encoding.kind);
    }
}

template void encode_backward(const Encoding&, const Sample&, const float*, EncodingGradients<float>&);
template void encode_backward(const Encoding&, const Sample&, const double*, EncodingGradients<double>&);
template void encode_backward(const Encoding&, const Sample&, const Dual<float>*, EncodingGradients<Dual<float>>&);
template void encode_backward(const Encoding&, const Sample&, const Dual<double>*, EncodingGradients<Dual<double>>&);

}  // namespace kiln::detail::reference
