#pragma once

#include "ops/octaves.hpp"

#include <numbers>

namespace kiln::detail {

struct Frequency {
    int n_frequencies = 12;

    static constexpr std::string_view kOtypes[] = {"Frequency"};

    static Frequency read(Keys& keys, const Reading& /*reading*/) { return {read_octaves(keys)}; }

    [[nodiscard]] int width(int n_inputs) const { return 2 * n_frequencies * n_inputs; }
    [[nodiscard]] PartTraits traits(int /*n_inputs*/) const { return {.steepness = std::ldexp(1.0F, n_frequencies)}; }

    template <class T>
    void encode(const Sample& /*sample*/, Coordinates inputs, T* features) const {
        using std::cos, std::sin;
        for (const Coordinate& x : inputs) {
            for (int k = 0; k < n_frequencies; ++k) {
                const T angle = angle_at<T>(x, k);
                *features++ = sin(angle);
                *features++ = cos(angle);
            }
        }
    }

    template <class T>
    void add_input_gradient(const Sample& /*sample*/, Coordinates inputs, const T* dy, T* dx) const {
        using std::cos, std::sin;
        for (std::size_t d = 0; d < inputs.size(); ++d) {
            for (int k = 0; k < n_frequencies; ++k, dy += 2) {
                const T angle = angle_at<T>(inputs[d], k);
                dx[d] += std::ldexp(std::numbers::pi_v<Real<T>>, k) * (dy[0] * cos(angle) - dy[1] * sin(angle));
            }
        }
    }

    [[nodiscard]] DeviceType device_type(const DevicePlace& place) const {
        return each_input("encodings/frequency.cuh", place, fmt::format("Frequency<{}, Stored>", n_frequencies));
    }

private:
    template <class T>
    static T angle_at(const Coordinate& x, int octave) {
        constexpr auto kPi = std::numbers::pi_v<Real<T>>;
        return changing<T>(2 * kPi * static_cast<Real<T>>(phase(x.value, octave - 1)),
                           std::ldexp(kPi, octave) * static_cast<Real<T>>(x.direction));
    }
};

}  // namespace kiln::detail
