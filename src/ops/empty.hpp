#pragma once

#include "ops/part.hpp"

namespace kiln::detail {

/// No features, only padding.
struct Empty {
    bool pads_with_zeros = false;

    static constexpr std::string_view kOtypes[] = {"Empty"};

    static Empty read(Keys& /*keys*/, const Reading& reading) { return {reading.kernels == TcnnKernels::jit}; }

    [[nodiscard]] static int width(int /*n_inputs*/) { return 0; }
    [[nodiscard]] PartTraits traits(int /*n_inputs*/) const { return {.padding_value = pads_with_zeros ? 0.0F : 1.0F}; }

    template <class T>
    void encode(const Sample& /*sample*/, Coordinates /*inputs*/, T* /*features*/) const {}

    template <class T>
    void add_input_gradient(const Sample& /*sample*/, Coordinates /*inputs*/, const T* /*dy*/, T* /*dx*/) const {}

    [[nodiscard]] static DeviceType device_type(const DevicePlace& /*place*/) {
        return {"encodings/composite.cuh", "Padding<0, 1>"};
    }
};

}  // namespace kiln::detail
