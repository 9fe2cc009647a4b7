// A formula as a small graph of operations on one row. formula_parser.hpp makes one from text.
#pragma once

#include "graph/graph.hpp"
#include "ops/dual.hpp"

#include <array>
#include <span>
#include <string>
#include <vector>

namespace kiln::detail {

enum class FormulaOp {
    input,
    constant,
    join,
    sum,  ///< These two give one value for all of their operand's columns.
    largest,
    // The rest go column by column, and stretch an operand that has only one.
    add,
    subtract,
    multiply,
    divide,
    negate,
    less,
    less_or_equal,
    equal,
    unequal,
    abs,
    sqrt,
    norm_root,  ///< A square root whose slope at 0 is 0.
    exp,
    log,
    sin,
    cos,
    tanh,
    sigmoid,
    floor,
    min,
    max,
    pow,
    select,
    stop_gradient,
};

std::string_view name_of(FormulaOp op);

struct FormulaStep {
    FormulaOp op = FormulaOp::constant;
    Slices operands = {};  ///< Of the values of earlier steps.
    int width = 1;
    float constant = 0;
    int first_input = 0;  ///< Of an `input` step, among the formula's inputs.
    int first_value = 0;  ///< Where its value starts, when those of all the steps lie side by side.

    bool operator==(const FormulaStep&) const = default;
};

struct Formula {
    std::vector<FormulaStep> steps;
    Slice result;
    int n_inputs = 0;

    bool operator==(const Formula&) const = default;

    [[nodiscard]] int width() const { return result.count; }
    [[nodiscard]] int n_values() const { return steps.back().first_value + steps.back().width; }
    /// Whether its value or its slope may jump.
    [[nodiscard]] bool has_kinks() const;
    [[nodiscard]] bool may_explode() const;

    /// The `formula::Program` of kernels/formula.cuh.
    [[nodiscard]] std::string device_type() const;
};

/// The reference maths of a formula, on float, double or a Dual of either.
template <class T>
class FormulaValues {
public:
    /// With `in_floats`, each step is rounded to fp32 whatever T is.
    explicit FormulaValues(const Formula& formula, bool in_floats = false)
        : formula_(formula), in_floats_(in_floats), values_(formula.n_values()) {}

    /// The result holds until the next call.
    std::span<const T> evaluate(const T* inputs);
    /// After `evaluate`: adds to `dx`, which has one for each input.
    void add_input_gradient(const T* dy, T* dx);

private:
    [[nodiscard]] std::size_t place_of(const Slice& operand, int column) const {
        return formula_.steps[operand.node].first_value + operand.first + (operand.count == 1 ? 0 : column);
    }
    [[nodiscard]] std::array<T, 3> operands_at(const FormulaStep& step, int column) const;
    void evaluate_step(const FormulaStep& step, const T* inputs);
    void hand_back(const FormulaStep& step, int column, T* dx);

    const Formula& formula_;
    bool in_floats_;
    std::vector<T> values_;
    std::vector<T> gradients_;
};

}  // namespace kiln::detail
