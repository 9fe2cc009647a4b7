#pragma once

#include "ops/activation.hpp"
#include "ops/part.hpp"

namespace kiln::detail {

/// An activation as a node of its own. Only a graph can name one, so it has no `kOtypes`.
struct Activated {
    Activation activation;

    [[nodiscard]] static int width(int n_inputs) { return n_inputs; }
    [[nodiscard]] PartTraits traits(int /*n_inputs*/) const { return {.steepness = activation.steepness()}; }

    template <class T>
    void encode(const Sample& /*sample*/, Coordinates inputs, T* features) const {
        for (std::size_t d = 0; d < inputs.size(); ++d) features[d] = inputs[d].as<T>();
        activation.apply(std::span(features, inputs.size()));
    }

    template <class T>
    void add_input_gradient(const Sample& /*sample*/, Coordinates inputs, const T* dy, T* dx) const {
        for (std::size_t d = 0; d < inputs.size(); ++d) {
            const T z = inputs[d].as<T>();
            T gradient = dy[d];
            if (!is_all_zeros(std::span(dy + d, 1))) activation.multiply_by_slope<T>({&z, 1}, {&gradient, 1});
            dx[d] += gradient;
        }
    }

    [[nodiscard]] DeviceType device_type(const DevicePlace& place) const {
        return each_input("encodings/activated.cuh", place,
                          fmt::format("Activated<{}, Stored>", activation.device_type()));
    }
};

}  // namespace kiln::detail
