#pragma once

#include <kiln/view.hpp>

#include "runtime/device_floats.hpp"

namespace kiln::detail {

/// Output gradients that are 1 in one column and 0 in the others: all are views of a single 1 among zeros.
class UnitGradient {
public:
    UnitGradient(const Backend& backend, int n_outputs, Stream stream)
        : n_outputs_(n_outputs), memory_(backend, 2 * n_outputs + 1) {
        std::vector<float> values(memory_.span().size());
        values[values.size() / 2] = 1;
        memory_.upload(values, stream);
    }

    [[nodiscard]] View view(std::int64_t rows, std::int64_t columns, int column) const {
        return {memory_.data() + n_outputs_ - column, DType::fp32, rows, columns, 0, 1};
    }

private:
    int n_outputs_;
    DeviceFloats memory_;
};

}  // namespace kiln::detail
