#pragma once

#include "ops/formula.hpp"
#include "ops/keys.hpp"

#include <memory>
#include <string>

namespace kiln::detail {

enum class LossKind {
    l2,
    relative_l2,
    relative_l2_luminance,
    l1,
    relative_l1,
    mape,
    smape,
    cross_entropy,
    variance,
    huber,
    formula
};

struct Loss {
    LossKind kind = LossKind::relative_l2;
    float delta = 1;  ///< Of Huber.

    /// Of a prediction and then a target: of one column of each, unless it mixes columns.
    std::shared_ptr<const Formula> formula = {};

    [[nodiscard]] bool mixes_columns() const { return formula && (formula->n_inputs != 2 || formula->width() != 1); }
    /// Why it does not suit a model. Empty if it does.
    [[nodiscard]] std::string problem(int n_outputs) const;
    [[nodiscard]] bool is_same_function(const Loss& other) const {
        return kind == other.kind && (!formula || *formula == *other.formula);
    }
};

Formula read_loss_formula(Keys& keys, int n_outputs);

}  // namespace kiln::detail
