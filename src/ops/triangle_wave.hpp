#pragma once

#include "ops/octaves.hpp"

namespace kiln::detail {

struct TriangleWave {
    int n_frequencies = 12;

    static constexpr std::string_view kOtypes[] = {"TriangleWave"};

    static TriangleWave read(Keys& keys, const Reading& /*reading*/) { return {read_octaves(keys)}; }

    [[nodiscard]] int width(int n_inputs) const { return n_frequencies * n_inputs; }
    [[nodiscard]] PartTraits traits(int /*n_inputs*/) const { return {.steepness = std::ldexp(1.0F, n_frequencies)}; }

    template <class T>
    void encode(const Sample& /*sample*/, Coordinates inputs, T* features) const {
        for (const Coordinate& x : inputs) {
            for (int k = 0; k < n_frequencies; ++k) {
                const T past = past_trough<T>(x, k);
                *features++ = 4 * (value_of(past) < 0 ? -past : past) - 1;
            }
        }
    }

    template <class T>
    void add_input_gradient(const Sample& /*sample*/, Coordinates inputs, const T* dy, T* dx) const {
        for (std::size_t d = 0; d < inputs.size(); ++d) {
            for (int k = 0; k < n_frequencies; ++k) {
                dx[d] += std::ldexp(Real<T>(past_trough<Real<T>>(inputs[d], k) < 0 ? -2 : 2), k) * *dy++;
            }
        }
    }

    [[nodiscard]] DeviceType device_type(const DevicePlace& place) const {
        return each_input("encodings/triangle_wave.cuh", place, fmt::format("TriangleWave<{}>", n_frequencies));
    }

private:
    /// How far the wave is past its trough, in periods: from -0.5 to 0.5.
    template <class T>
    static T past_trough(const Coordinate& x, int octave) {
        const double turns = phase(x.value, octave - 1) + (octave % 4) / 4.0;
        return changing<T>(static_cast<Real<T>>(turns - std::floor(turns) - 0.5),
                           std::ldexp(Real<T>(x.direction), octave - 1));
    }
};

}  // namespace kiln::detail
