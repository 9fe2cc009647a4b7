#pragma once

#include "ops/formula.hpp"
#include "ops/part.hpp"

#include <memory>

namespace kiln::detail {

/// A formula as a node. Only a graph can name one, so it has no `kOtypes`.
///
/// Every step rounds to fp32, on every device and in the oracle: behind a fine grid, the last bit shows.
struct FormulaNode {
    std::shared_ptr<const Formula> formula;

    [[nodiscard]] int width(int /*n_inputs*/) const { return formula->width(); }
    [[nodiscard]] PartTraits traits(int /*n_inputs*/) const {
        constexpr int kMostLiveValues = 32;
        return {.code_points = static_cast<int>(formula->steps.size()) / 2,
                .operations = formula->n_values(),
                .working_registers = 8 + std::min(formula->n_values(), formula->n_inputs + kMostLiveValues)};
    }

    template <class T>
    void encode(const Sample& /*sample*/, Coordinates inputs, T* features) const {
        FormulaValues<T> values(*formula, true);
        std::ranges::copy(values.evaluate(numbers_of<T>(inputs).data()), features);
    }

    template <class T>
    void add_input_gradient(const Sample& /*sample*/, Coordinates inputs, const T* dy, T* dx) const {
        FormulaValues<T> values(*formula, true);
        values.evaluate(numbers_of<T>(inputs).data());
        values.add_input_gradient(dy, dx);
    }

    [[nodiscard]] DeviceType device_type(const DevicePlace& place) const {
        return {"encodings/formula_part.cuh",
                fmt::format("FormulaPart<{}>", formula_inputs_type(*formula, place.first_input))};
    }

    /// What a formula makes of the subgraph's inputs from that one on.
    static std::string formula_inputs_type(const Formula& formula, int first_input) {
        return fmt::format("FormulaInputs<{}, ModelRanges, {}>", first_input, formula.device_type());
    }

private:
    template <class T>
    static std::vector<T> numbers_of(Coordinates inputs) {
        std::vector<T> numbers;
        for (const Coordinate& x : inputs) numbers.push_back(x.as<T>());
        return numbers;
    }
};

}  // namespace kiln::detail
