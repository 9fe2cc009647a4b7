#pragma once

#include "ops/activations.hpp"
#include "ops/dual.hpp"

#include <span>
#include <string>

namespace kiln::detail {

/// One of activations.hpp, with its parameter.
struct Activation {
    activations::Any kind = {};
    float parameter = 0;

    template <class Kind>
    static Activation of(float given = Kind::kTraits.parameter) {
        return {Kind{}, given};
    }

    /// Every one, with its default parameter.
    static std::span<const Activation> all();
    static std::vector<std::string_view> names();

    /// Reads the name under `key`, and then the parameter's own key.
    static Activation read(Keys& keys, std::string_view key, std::string_view fallback);

    template <class Kind>
    [[nodiscard]] bool is() const {
        return std::holds_alternative<Kind>(kind);
    }

    [[nodiscard]] bool operator==(const Activation& other) const {
        return kind.index() == other.kind.index() && parameter == other.parameter;
    }

    [[nodiscard]] const ActivationTraits& traits() const;
    [[nodiscard]] float typical_slope() const;
    [[nodiscard]] std::string device_type() const;

    /// How many times quicker than by default it bends.
    [[nodiscard]] float steepness() const {
        return traits().parameter_scales_input ? parameter / traits().parameter : 1;
    }

    /// Whether a derivative up to this order jumps at zero.
    [[nodiscard]] bool has_kink(int order) const { return traits().kink_order != 0 && traits().kink_order <= order; }

    /// The reference maths, on float, double or a Dual of either.
    template <class T>
    void apply(std::span<T> values) const;

    /// Multiplies each gradient by the slope at the matching sum.
    template <class T>
    void multiply_by_slope(std::span<const T> sums, std::span<T> gradients) const;
};

}  // namespace kiln::detail
