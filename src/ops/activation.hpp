#pragma once

#include "ops/activations.hpp"
#include "ops/formula.hpp"

#include <memory>
#include <span>
#include <string>

namespace kiln::detail {

/// A formula of z, with what sampling it has shown.
struct ActivationFormula : Formula {
    float typical_slope = 1;
    float steepness = 1;
    bool explodes = false;
};

/// One of activations.hpp with its parameter, or a formula.
struct Activation {
    activations::Any kind = {};
    float parameter = 0;
    std::shared_ptr<const ActivationFormula> formula = {};  ///< If there is one, the other two do not count.

    template <class Kind>
    static Activation of(float given = Kind::kTraits.parameter) {
        return {Kind{}, given};
    }

    /// Every one, with its default parameter.
    static std::span<const Activation> all();
    static std::vector<std::string_view> names();

    /// Reads the name under `key`, and then the parameter's own key. In place of the name, it takes an object with a
    /// formula.
    static Activation read(Keys& keys, std::string_view key, std::string_view fallback);

    template <class Kind>
    [[nodiscard]] bool is() const {
        return !formula && std::holds_alternative<Kind>(kind);
    }

    [[nodiscard]] bool operator==(const Activation& other) const {
        if (formula || other.formula) return formula && other.formula && *formula == *other.formula;
        return kind.index() == other.kind.index() && parameter == other.parameter;
    }

    [[nodiscard]] ActivationTraits traits() const;
    [[nodiscard]] float typical_slope() const;
    [[nodiscard]] std::string device_type() const;

    /// How many times quicker than by default it bends.
    [[nodiscard]] float steepness() const {
        if (formula) return formula->steepness;
        return traits().parameter_scales_input ? parameter / traits().parameter : 1;
    }

    /// Whether a derivative up to this order jumps: at zero, unless it is a formula.
    [[nodiscard]] bool has_kink(int order) const { return traits().kink_order != 0 && traits().kink_order <= order; }

    /// The reference maths, on float, double or a Dual of either.
    template <class T>
    void apply(std::span<T> values) const;

    /// Multiplies each gradient by the slope at the matching sum.
    template <class T>
    void multiply_by_slope(std::span<const T> sums, std::span<T> gradients) const;
};

}  // namespace kiln::detail
