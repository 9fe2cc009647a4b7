#include "ops/formula.hpp"

#include "ops/part.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace kiln::detail {
namespace {

/// In the order of `FormulaOp`. From `Add` on, they are those of kernels/formula_ops.cuh.
constexpr std::string_view kNames[] = {
    "Input", "Constant",    "Join",    "Sum",     "Largest", "Add",  "Subtract", "Multiply", "Divide",      "Negate",
    "Less",  "LessOrEqual", "Equal",   "Unequal", "Abs",     "Sqrt", "NormRoot", "Exp",      "Log",         "Sin",
    "Cos",   "Tanh",        "Sigmoid", "Floor",   "Min",     "Max",  "Pow",      "Select",   "StopGradient"};

bool uses_any(const Formula& formula, std::initializer_list<FormulaOp> ops) {
    return std::ranges::any_of(formula.steps,
                               [&](const FormulaStep& step) { return std::ranges::count(ops, step.op) != 0; });
}

std::string device_columns(const Formula& formula, const Slice& slice) {
    return fmt::format("formula::Columns{{{}, {}}}", formula.steps[slice.node].first_value + slice.first, slice.count);
}

std::string device_step(const Formula& formula, const FormulaStep& step) {
    if (step.op == FormulaOp::input)
        return fmt::format("formula::Read<{}, {}, {}>", step.first_value, step.first_input, step.width);
    if (step.op == FormulaOp::constant)
        return fmt::format("formula::Constant<{}, {}>", step.first_value, float_bits(step.constant));

    std::vector<std::string> operands;
    for (const Slice& operand : step.operands) operands.push_back(device_columns(formula, operand));
    if (step.op == FormulaOp::join)
        return fmt::format("formula::Join<{}, {}>", step.first_value, fmt::join(operands, ", "));
    if (step.op == FormulaOp::sum || step.op == FormulaOp::largest)
        return fmt::format("formula::Reduce<formula::{}, {}, {}>", step.op == FormulaOp::sum ? "Add" : "Max",
                           step.first_value, operands.front());
    return fmt::format("formula::Map<formula::{}, formula::Columns{{{}, {}}}, {}>", name_of(step.op), step.first_value,
                       step.width, fmt::join(operands, ", "));
}

}  // namespace

std::string_view name_of(FormulaOp op) {
    return kNames[static_cast<int>(op)];
}

bool Formula::has_kinks() const {
    using enum FormulaOp;
    return uses_any(*this, {largest, less, less_or_equal, equal, unequal, abs, floor, min, max, select});
}

bool Formula::may_explode() const {
    return uses_any(*this, {FormulaOp::exp, FormulaOp::pow});
}

std::string Formula::device_type() const {
    std::string listed;
    for (const FormulaStep& step : steps) listed += ",\n    " + device_step(*this, step);
    return fmt::format("formula::Program<{}, {}, {}{}>", n_inputs, n_values(), device_columns(*this, result), listed);
}

}  // namespace kiln::detail
