#include "ops/formula_builder.hpp"

#include <algorithm>
#include <bit>
#include <map>

namespace kiln::detail {

Slice FormulaBuilder::add(FormulaStep step) {
    const auto known = std::ranges::find_if(steps_, [&](const FormulaStep& earlier) {
        return step.op != FormulaOp::input && earlier.op == step.op && earlier.operands == step.operands &&
               std::bit_cast<std::uint32_t>(earlier.constant) == std::bit_cast<std::uint32_t>(step.constant);
    });
    const Slice value{static_cast<std::size_t>(known - steps_.begin()), 0, step.width};
    step.first_value = n_values();
    if (known == steps_.end()) steps_.push_back(std::move(step));
    return value;
}

Slice FormulaBuilder::read(const Slice& variable) {
    for (const auto& [step, known] : reads_) {
        const int offset = variable.first - known.first;
        if (known.node == variable.node && offset >= 0 && offset + variable.count <= known.count)
            return {step, offset, variable.count};
    }
    reads_.emplace_back(steps_.size(), variable);
    return add({.op = FormulaOp::input, .width = variable.count});
}

Slice FormulaBuilder::constant(float value) {
    return add({.op = FormulaOp::constant, .constant = value});
}

Slice FormulaBuilder::join(const Slices& operands) {
    return operands.size() == 1 ? operands.front() : add({FormulaOp::join, operands, width_of(operands)});
}

Slice FormulaBuilder::apply(FormulaOp op, const Slices& operands) {
    if (const std::optional<Slice> simpler = simplified(op, operands)) return *simpler;
    const bool reduces = op == FormulaOp::sum || op == FormulaOp::largest;
    return add({op, operands, reduces ? 1 : std::ranges::max(operands, {}, &Slice::count).count});
}

const FormulaStep* FormulaBuilder::made_by(const Slice& value, FormulaOp op) const {
    const FormulaStep& step = steps_[value.node];
    return step.op == op && step.width == value.count ? &step : nullptr;
}

bool FormulaBuilder::is_constant(const Slice& value, float number) const {
    return made_by(value, FormulaOp::constant) != nullptr && steps_[value.node].constant == number;
}

std::optional<Slice> FormulaBuilder::logistic_argument(const Slice& denominator) {
    const FormulaStep* sum = made_by(denominator, FormulaOp::add);
    for (std::size_t one = 0; sum != nullptr && one < 2; ++one) {
        const FormulaStep* power = made_by(sum->operands[1 - one], FormulaOp::exp);
        if (power != nullptr && is_constant(sum->operands[one], 1))
            return apply(FormulaOp::negate, Slices(power->operands));
    }
    return {};
}

std::optional<Slice> FormulaBuilder::simplified(FormulaOp op, const Slices& operands) {
    constexpr int kMostFactors = 8;
    const Slice first = operands.front();
    if (op == FormulaOp::negate) {
        if (const FormulaStep* number = made_by(first, FormulaOp::constant)) return constant(-number->constant);
        if (const FormulaStep* negation = made_by(first, FormulaOp::negate)) return negation->operands.front();
    }
    // A small whole power is far quicker as a product.
    for (int factors = 1; op == FormulaOp::pow && factors <= kMostFactors; ++factors) {
        if (!is_constant(operands[1], static_cast<float>(factors))) continue;
        Slice product = first;
        for (int i = 1; i < factors; ++i) product = apply(FormulaOp::multiply, {product, first});
        return product;
    }
    // Written out, a logistic has no slope where its exponential overflows.
    if (const std::optional<Slice> x = op == FormulaOp::divide ? logistic_argument(operands[1]) : std::nullopt) {
        const Slice logistic = apply(FormulaOp::sigmoid, {*x});
        return is_constant(first, 1) ? logistic : apply(FormulaOp::multiply, {first, logistic});
    }
    return {};
}

Slice FormulaBuilder::include(const Formula& other, const Slices& inputs,
                              const std::function<Slice(const Slice&)>& value_of) {
    Slices values;
    const auto here = [&](const Slice& there) {
        return Slice{values[there.node].node, values[there.node].first + there.first, there.count};
    };
    for (FormulaStep step : other.steps) {
        std::ranges::transform(step.operands, step.operands.begin(), here);
        values.push_back(step.op == FormulaOp::input
                             ? value_of(columns_of(inputs, step.first_input, step.width).front())
                             : add(std::move(step)));
    }
    return here(other.result);
}

BoundFormula FormulaBuilder::finish(const Slice& result, Slices inputs) const {
    std::map<std::size_t, Slice> runs;
    for (const auto& [step, variable] : reads_) {
        Slice& run = runs.try_emplace(variable.node, variable).first->second;
        const int end = std::max(run.first + run.count, variable.first + variable.count);
        run.first = std::min(run.first, variable.first);
        run.count = end - run.first;
    }
    if (inputs.empty()) {
        for (const auto& [node, run] : runs) inputs.push_back(run);
    }

    Formula formula{steps_, result, width_of(inputs)};
    for (const auto& [step, variable] : reads_) {
        const auto run = std::ranges::find(inputs, variable.node, &Slice::node);
        formula.steps[step].first_input = width_of({inputs.begin(), run}) + variable.first - run->first;
    }
    return {std::move(formula), std::move(inputs)};
}

}  // namespace kiln::detail
