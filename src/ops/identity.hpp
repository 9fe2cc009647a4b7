#pragma once

#include "ops/part.hpp"

namespace kiln::detail {

struct Identity {
    float scale = 1;
    float offset = 0;

    static constexpr std::string_view kOtypes[] = {"Identity"};

    static Identity read(Keys& keys, const Reading& /*reading*/) {
        return {keys.real("scale", 1), keys.real("offset", 0)};
    }

    [[nodiscard]] static int width(int n_inputs) { return n_inputs; }
    [[nodiscard]] PartTraits traits(int /*n_inputs*/) const { return {.steepness = std::abs(scale)}; }

    template <class T>
    void encode(const Sample& /*sample*/, Coordinates inputs, T* features) const {
        for (const Coordinate& x : inputs) *features++ = scale * x.as<T>() + offset;
    }

    template <class T>
    void add_input_gradient(const Sample& /*sample*/, Coordinates inputs, const T* dy, T* dx) const {
        for (std::size_t d = 0; d < inputs.size(); ++d) dx[d] += scale * dy[d];
    }

    [[nodiscard]] std::string features_type() const {
        return fmt::format("Identity<{}, {}>", float_bits(scale), float_bits(offset));
    }

    [[nodiscard]] DeviceType device_type(const DevicePlace& place) const {
        return each_input("encodings/identity.cuh", place, features_type());
    }
};

}  // namespace kiln::detail
