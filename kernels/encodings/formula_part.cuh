// Formulas of a row's inputs: as features, and as the inputs of another part.
#pragma once

#include "dual.cuh"
#include "encodings/ranges.cuh"
#include "formula.cuh"

namespace kiln::device {

/// Like `GivenInputs`, but it gives a formula's results.
template <int First, class Ranges, class Formula>
struct FormulaInputs {
    using Given = GivenInputs<First, Formula::kInputs, Ranges>;
    static constexpr int kFirstInput = First;
    static constexpr int kInputs = Formula::kInputs;
    static constexpr int kWidth = Formula::kWidth;

    template <class T>
    static KILN_DEVICE void convert(const T* raw, T* values) {
        T inputs[kInputs];
        Given::convert(raw, inputs);
        Formula::evaluate(inputs, values);
    }
};

template <class Inputs>
struct FormulaPart;
template <int First, class Ranges, class Formula>
struct FormulaPart<FormulaInputs<First, Ranges, Formula>> {
    static constexpr int kWidth = Formula::kWidth;

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& row, int column, Sink& sink) {
        typename Row::Scalar values[kWidth];
        read_inputs<FormulaInputs<First, Ranges, Formula>>(row, values);
#pragma unroll(Row::kUnrolled ? kWidth : 1)
        for (int i = 0; i < kWidth; ++i) sink.put(column + i, values[i]);
    }

    /// Calls `add(input, gradient)` for each. One pass backward serves any number of them.
    template <class Row, class Gradient, class Add>
    static KILN_DEVICE void differentiate(const Row& row, int column, const Gradient& gradient, const Add& add) {
        using T = typename Row::Scalar;
        constexpr int kInputs = Formula::kInputs;
        T inputs[kInputs];
        read_inputs<GivenInputs<First, kInputs, Ranges>>(row, inputs);
        T of_values[kWidth];
#pragma unroll(kWidth <= formula::kMostUnrolledColumns ? kWidth : 1)
        for (int i = 0; i < kWidth; ++i) of_values[i] = gradient(column + i);
        T of_inputs[kInputs] = {};
        Formula::differentiate(inputs, of_values, of_inputs);
#pragma unroll(kInputs <= formula::kMostUnrolledColumns ? kInputs : 1)
        for (int i = 0; i < kInputs; ++i)
            add(First + i, of_inputs[i] * Ranges::to_unit(Dual<1>{0, {1}}, First + i).slope[0]);
    }
};

/// `Part` reads a formula's results, from the first on, as its row.
template <class Inputs, class Part>
struct Warped {
    static constexpr int kFirstInput = Inputs::kFirstInput;
    static constexpr int kInputs = Inputs::kInputs;
    static constexpr int kWidth = Part::kWidth;

    template <class Row, class Sink>
    static KILN_DEVICE void encode(const Row& row, int column, Sink& sink) {
        WarpedRow<Row> warped{row, {}};
        read_inputs<Inputs>(row, warped.results);
        Part::encode(warped, column, sink);
    }

private:
    template <class Row>
    struct WarpedRow : Row {
        typename Row::Scalar results[Inputs::kWidth];

        [[nodiscard]] KILN_DEVICE auto input(int column) const { return results[column]; }
    };
};

}  // namespace kiln::device
