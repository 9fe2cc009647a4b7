#pragma once

#include "ops/part.hpp"

#include <cmath>
#include <numbers>

namespace kiln::detail {

struct SphericalHarmonics {
    int degree = 4;
    bool pads_after = false;

    static constexpr std::string_view kOtypes[] = {"SphericalHarmonics"};

    static SphericalHarmonics read(Keys& keys, const Reading& reading) {
        if (reading.n_inputs != 3)
            keys.refuse(fmt::format("SphericalHarmonics takes 3 inputs, not {}", reading.n_inputs));
        return {keys.integer("degree", 4, {1, 8}), reading.kernels == TcnnKernels::jit};
    }

    [[nodiscard]] int width(int /*n_inputs*/) const { return degree * degree; }

    [[nodiscard]] PartTraits traits(int n_inputs) const {
        return {.pads_in_front = !pads_after,
                .is_written_by_columns = true,
                .code_points = width(n_inputs),
                .working_registers = 8 + width(n_inputs),
                .steepness = 2.0F * static_cast<float>(degree)};
    }

    template <class T>
    void encode(const Sample& /*sample*/, Coordinates inputs, T* features) const {
        const auto axis = [&](int d) { return 2 * inputs[d].as<T>() - 1; };
        Azimuth<T> azimuth;
        for (int m = 0; m < degree; ++m) {
            across_bands(m, axis(2), [&](int l, T polar, T /*slope*/) {
                if (m > 0) features[l * l + l - m] = polar * azimuth.imag;
                features[l * l + l + m] = polar * azimuth.real;
            });
            azimuth = azimuth.of_next_order(axis(0), axis(1));
        }
    }

    template <class T>
    void add_input_gradient(const Sample& /*sample*/, Coordinates inputs, const T* dy, T* dx) const {
        const auto axis = [&](int d) { return 2 * inputs[d].as<T>() - 1; };
        Azimuth<T> azimuth;
        Azimuth<T> azimuth_slope{0, 0};  // Along X. Along Y it is i times this.
        for (int m = 0; m < degree; ++m) {
            across_bands(m, axis(2), [&](int l, T polar, T polar_slope) {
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

    [[nodiscard]] DeviceType device_type(const DevicePlace& place) const {
        return {"encodings/harmonics.cuh",
                fmt::format("SphericalHarmonics<{}, {}, {}>", place.first_input, degree, place.ranges)};
    }

private:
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
    void across_bands(int m, T z, Emit emit) const {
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
};

}  // namespace kiln::detail
