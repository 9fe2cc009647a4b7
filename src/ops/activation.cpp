#include "ops/activation.hpp"

#include "ops/formula_activation.hpp"
#include "ops/part.hpp"

#include <utility>

namespace kiln::detail {
namespace {

template <class... Kinds>
auto with_defaults(const std::variant<Kinds...>& /*any*/) {
    return std::array{Activation::of<Kinds>()...};
}

}  // namespace

std::span<const Activation> Activation::all() {
    static const auto activations = with_defaults(activations::Any());
    return activations;
}

std::vector<std::string_view> Activation::names() {
    std::vector<std::string_view> names;
    for (const Activation& activation : all()) names.push_back(activation.traits().name);
    return names;
}

Activation Activation::read(Keys& keys, std::string_view key, std::string_view fallback) {
    if (const std::unique_ptr<Keys> object = keys.inner(key)) {
        Activation activation = read_formula_activation(*object);
        keys.close_inner(key, *object);
        return activation;
    }
    Activation activation = all()[keys.choose(key, fallback, names())];
    const ActivationTraits traits = activation.traits();
    if (!traits.key.empty() && keys.has(traits.key)) keys.read(traits.key, activation.parameter, traits.allowed);
    return activation;
}

ActivationTraits Activation::traits() const {
    if (!formula) return std::visit([]<class Kind>(Kind) { return Kind::kTraits; }, kind);
    return {.name = "Formula",
            .kink_order = formula->has_kinks() ? 1 : 0,
            .explodes = formula->explodes,
            .is_in_tcnn = false};
}

float Activation::typical_slope() const {
    if (formula) return formula->typical_slope;
    return std::visit([&]<class Kind>(Kind) { return Kind::typical_slope(parameter); }, kind);
}

std::string Activation::device_type() const {
    if (formula) return fmt::format("activations::Formula<{}>", formula->device_type());
    const std::string type = fmt::format("activations::{}", traits().name);
    return traits().key.empty() ? type : fmt::format("{}<{}>", type, float_bits(parameter));
}

template <class T>
void Activation::apply(std::span<T> values) const {
    if (formula) {
        FormulaValues<T> steps(*formula);
        for (T& z : values) z = steps.evaluate(&z).front();
        return;
    }
    const Real<T> k = parameter;
    const auto apply_kind = [&]<class Kind>(Kind) {
        for (T& z : values) {
            if constexpr (kIsDual<T>) {
                z = {Kind::value(z.value, k), Kind::slope(z.value, k) * z.tangent};
            } else {
                z = Kind::value(z, k);
            }
        }
    };
    std::visit(apply_kind, kind);
}

template <class T>
void Activation::multiply_by_slope(std::span<const T> sums, std::span<T> gradients) const {
    if (formula) {
        FormulaValues<T> steps(*formula);
        for (std::size_t i = 0; i < sums.size(); ++i) {
            const T of_value = std::exchange(gradients[i], 0);
            steps.evaluate(&sums[i]);
            steps.add_input_gradient(&of_value, &gradients[i]);
        }
        return;
    }
    const Real<T> k = parameter;
    const auto multiply = [&]<class Kind>(Kind) {
        for (std::size_t i = 0; i < sums.size(); ++i) {
            if constexpr (kIsDual<T>) {
                gradients[i] *= {Kind::slope(sums[i].value, k), Kind::curvature(sums[i].value, k) * sums[i].tangent};
            } else {
                gradients[i] *= Kind::slope(sums[i], k);
            }
        }
    };
    std::visit(multiply, kind);
}

#define KILN_INSTANTIATE(T)                              \
    template void Activation::apply(std::span<T>) const; \
    template void Activation::multiply_by_slope(std::span<const T>, std::span<T>) const;
KILN_FOR_EACH_SCALAR(KILN_INSTANTIATE)
#undef KILN_INSTANTIATE

}  // namespace kiln::detail
