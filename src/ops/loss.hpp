#pragma once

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
    huber
};

struct Loss {
    LossKind kind = LossKind::relative_l2;
    float delta = 1;  ///< Of Huber.

    /// Why it does not suit a model. Empty if it does.
    [[nodiscard]] std::string problem(int n_outputs) const {
        if (kind != LossKind::relative_l2_luminance || n_outputs >= 3) return {};
        return "RelativeL2Luminance needs at least 3 outputs, not " + std::to_string(n_outputs);
    }
};

}  // namespace kiln::detail
