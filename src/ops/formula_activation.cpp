#include "ops/formula_activation.hpp"

#include "ops/formula_parser.hpp"

#include <fmt/format.h>

namespace kiln::detail {
namespace {

template <class R>
struct Curve {
    R value;
    R slope;
    R curvature;
};

template <class R>
Curve<R> curve_of(const Formula& formula, R z) {
    FormulaValues<Dual<R>> values(formula);
    const Dual<R> moving(z, 1);
    const Dual<R> one = 1;
    const R value = values.evaluate(&moving).front().value;
    Dual<R> slope;
    values.add_input_gradient(&one, &slope);
    return {value, slope.value, slope.tangent};
}

Formula parse_activation(const Keys& keys, std::string_view text) {
    const Slice z{0, 0, 1};
    const FormulaNames names{
        [&](std::string_view name) { return name == "z" ? std::optional(z) : std::nullopt; },
        [](std::string_view name) { return fmt::format("expected z, which is a neuron's sum, got \"{}\"", name); }};
    return parse_formula(keys, text, names).formula;
}

/// Whether two values are worked out alike, whatever the order of a sum or a product.
bool are_alike(const Formula& a, const Slice& of_a, const Formula& b, const Slice& of_b) {
    const FormulaStep& first = a.steps[of_a.node];
    const FormulaStep& second = b.steps[of_b.node];
    if (first.op != second.op || first.constant != second.constant || first.width != second.width) return false;
    const auto alike = [&](const Slice& x, const Slice& y) { return are_alike(a, x, b, y); };
    if (std::ranges::equal(first.operands, second.operands, alike)) return true;
    return (first.op == FormulaOp::add || first.op == FormulaOp::multiply) &&
           alike(first.operands[0], second.operands[1]) && alike(first.operands[1], second.operands[0]);
}

/// Whether its structure shows that f(kz) = k f(z) for every k > 0. It is then a line on either side of 0.
bool is_two_lines(const Formula& formula) {
    enum Degree { zero, constant, linear, other };  // 0 is both constant and linear.
    const auto common = [](Degree a, Degree b) { return a == zero ? b : b == zero || a == b ? a : other; };
    std::vector<Degree> degrees;
    for (const FormulaStep& step : formula.steps) {
        const auto of = [&](std::size_t operand) { return degrees[step.operands[operand].node]; };
        Degree degree = other;
        switch (step.op) {
            case FormulaOp::input: degree = linear; break;
            case FormulaOp::constant: degree = step.constant == 0 ? zero : constant; break;
            case FormulaOp::negate:
            case FormulaOp::abs: degree = of(0); break;
            case FormulaOp::add:
            case FormulaOp::subtract:
            case FormulaOp::min:
            case FormulaOp::max: degree = common(of(0), of(1)); break;
            case FormulaOp::less:
            case FormulaOp::less_or_equal: degree = common(of(0), of(1)) == other ? other : constant; break;
            case FormulaOp::multiply: degree = of(0) <= constant ? of(1) : of(1) <= constant ? of(0) : other; break;
            case FormulaOp::divide: degree = of(1) == constant ? of(0) : other; break;
            case FormulaOp::select: degree = of(0) == constant ? common(of(1), of(2)) : other; break;
            default: break;
        }
        degrees.push_back(degree);
    }
    return degrees[formula.result.node] == linear;
}

std::optional<Activation> built_in_equal(const Keys& keys, const Formula& formula) {
    using namespace activations;
    if (is_two_lines(formula) && curve_of(formula, 1.0).value == 1) {
        const auto slope = static_cast<float>(-curve_of(formula, -1.0).value);
        if (slope == 0) return Activation::of<ReLU>();
        if (slope == 1) return Activation::of<None>();
        if (slope > 0 && slope < 1) return Activation::of<LeakyReLU>(slope);
    }
    for (const auto& [text, activation] :
         {std::pair{"sigmoid(z)", Activation::of<Sigmoid>()}, {"z * sigmoid(z)", Activation::of<SiLU>()}}) {
        const Formula known = parse_activation(keys, text);
        if (are_alike(formula, formula.result, known, known.result)) return activation;
    }
    return {};
}

/// Samples the sums of ordinary size.
Activation measured(Formula formula) {
    constexpr int kSamples = 1024;
    constexpr double kSpread = 0.5;
    constexpr double kFar = 16;
    constexpr double kHuge = 1000;
    double total = 0;
    double slopes = 0;
    double curvatures = 0;
    for (int i = 0; i < kSamples; ++i) {
        const double z = 8 * kSpread * ((i + 0.5) / kSamples - 0.5);
        const double weight = std::exp(-z * z / (2 * kSpread * kSpread));
        const Curve<double> curve = curve_of(formula, z);
        if (!std::isfinite(curve.slope + curve.curvature)) continue;
        total += weight;
        slopes += weight * curve.slope * curve.slope;
        curvatures += weight * curve.curvature * curve.curvature;
    }
    const auto tamed = [=](double ratio, double least) {
        return static_cast<float>(std::isnormal(ratio) ? std::clamp(std::sqrt(ratio), least, kHuge) : 1);
    };
    const bool explodes = std::abs(curve_of(formula, kFar).value) + std::abs(curve_of(formula, -kFar).value) > kHuge;
    return {.formula = std::make_shared<ActivationFormula>(ActivationFormula{
                std::move(formula), tamed(slopes / total, 1 / kHuge), tamed(curvatures / slopes, 1), explodes})};
}

}  // namespace

Activation read_formula_activation(Keys& keys) {
    Formula formula = parse_activation(keys, read_formula_text(keys));
    if (formula.width() != 1)
        keys.refuse_key("formula", fmt::format("expected one value for each z, got {}", formula.width()));
    // Padding, and rows that add no gradient, go through a network as zeros.
    if (const Curve<float> curve = curve_of(formula, 0.0F);
        !std::isfinite(curve.value + curve.slope + curve.curvature)) {
        keys.refuse_key("formula",
                        "an activation and its two derivatives must be finite at z = 0; "
                        "guard it with select, or make it a Formula node of a graph");
    }
    const std::optional<Activation> built_in = built_in_equal(keys, formula);
    return built_in ? *built_in : measured(std::move(formula));
}

}  // namespace kiln::detail
