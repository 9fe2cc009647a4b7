// Puts a formula together, step by step. Like steps are shared.
#pragma once

#include "ops/formula.hpp"

#include <functional>
#include <optional>

namespace kiln::detail {

/// A formula, and what it reads: some columns of values that the caller numbers, such as a graph's nodes.
struct BoundFormula {
    Formula formula;
    Slices inputs;
};

/// Each function returns some columns of a step's value. Operands must be equally wide, or one column wide.
class FormulaBuilder {
public:
    Slice read(const Slice& variable);
    Slice constant(float value);
    Slice apply(FormulaOp op, const Slices& operands);
    Slice join(const Slices& operands);
    /// The steps of another formula. `value_of` gives what it is to have for some columns of one of its variables.
    Slice include(const Formula& other, const Slices& inputs, const std::function<Slice(const Slice&)>& value_of);

    [[nodiscard]] int n_steps() const { return static_cast<int>(steps_.size()); }
    [[nodiscard]] int n_values() const { return steps_.empty() ? 0 : steps_.back().first_value + steps_.back().width; }

    /// Its inputs are these variables if any are given, and else the least run of each one's columns that it reads.
    [[nodiscard]] BoundFormula finish(const Slice& result, Slices inputs = {}) const;

private:
    Slice add(FormulaStep step);
    /// The step that gives all of this value and nothing more, if it has that operation.
    [[nodiscard]] const FormulaStep* made_by(const Slice& value, FormulaOp op) const;
    [[nodiscard]] bool is_constant(const Slice& value, float number) const;
    /// Of `1 + exp(-x)`, the x.
    std::optional<Slice> logistic_argument(const Slice& denominator);
    std::optional<Slice> simplified(FormulaOp op, const Slices& operands);

    std::vector<FormulaStep> steps_;
    std::vector<std::pair<std::size_t, Slice>> reads_;  ///< Each `input` step, with its variable.
};

}  // namespace kiln::detail
