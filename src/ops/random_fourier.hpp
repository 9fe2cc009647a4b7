#pragma once

#include "base/fused.hpp"
#include "ops/limits.hpp"
#include "ops/part.hpp"

#include <numbers>

namespace kiln::detail {

/// The sine and cosine of 2 pi b . x, for each row b of a projection. That is among the parameters, but never trained.
struct RandomFourier {
    int n_frequencies = 0;
    float scale = 0;  ///< The standard deviation that the projection is drawn with.
    int n_dims = 0;
    std::int64_t param_offset = 0;

    static constexpr std::string_view kOtypes[] = {"RandomFourier"};
    static RandomFourier read(Keys& keys, const Reading& reading) {
        if (reading.n_inputs > limits::kProjectedInputs)
            keys.refuse(fmt::format("RandomFourier takes at most {} inputs, not {}", limits::kProjectedInputs,
                                    reading.n_inputs));
        RandomFourier part{keys.integer("n_frequencies", 32, {1, limits::kWidth / 2}), 10, reading.n_inputs};
        keys.read("scale", part.scale, Reals::positive);
        return part;
    }

    [[nodiscard]] std::int64_t n_params() const { return std::int64_t{n_frequencies} * n_dims; }
    [[nodiscard]] int width(int /*n_inputs*/) const { return 2 * n_frequencies; }
    [[nodiscard]] PartTraits traits(int n_inputs) const {
        return {.code_points = 2 * n_inputs,
                .operations = n_frequencies * n_inputs / 2,
                .working_registers = 24 + n_inputs,
                .steepness = 2 * std::numbers::pi_v<float>};
    }

    template <class T>
    void encode(const Sample& sample, Coordinates inputs, T* features) const {
        using std::cos, std::sin;
        for (int k = 0; k < n_frequencies; ++k) {
            const T angle = angle_of<T>(row_of(sample, k), inputs);
            *features++ = sin(angle);
            *features++ = cos(angle);
        }
    }

    template <class T>
    void add_input_gradient(const Sample& sample, Coordinates inputs, const T* dy, T* dx) const {
        using std::cos, std::sin;
        for (int k = 0; k < n_frequencies; ++k, dy += 2) {
            const float* row = row_of(sample, k);
            const T angle = angle_of<T>(row, inputs);
            const T pull = dy[0] * cos(angle) - dy[1] * sin(angle);
            for (int d = 0; d < n_dims; ++d) dx[d] += 2 * std::numbers::pi_v<Real<T>> * row[d] * pull;
        }
    }

    [[nodiscard]] DeviceType device_type(const DevicePlace& place) const {
        return {"encodings/random_fourier.cuh", fmt::format("RandomFourier<{}, {}, {}, Stored>",
                                                            given_inputs_type(place), n_frequencies, place.first_copy)};
    }

private:
    [[nodiscard]] const float* row_of(const Sample& sample, int frequency) const {
        return &sample.params[param_offset + std::int64_t{frequency} * n_dims];
    }

    /// The turns are summed in floats whatever T is: at a large scale, their rounding is part of the format.
    template <class T>
    static T angle_of(const float* row, Coordinates inputs) {
        float turns = 0;
        double rate = 0;
        for (const Coordinate& x : inputs) {
            turns = fused_multiply_add(*row, x.rounded, turns);
            rate += *row++ * x.direction;
        }
        return 2 * std::numbers::pi_v<Real<T>> * changing<T>(turns - std::round(turns), static_cast<Real<T>>(rate));
    }
};

}  // namespace kiln::detail
