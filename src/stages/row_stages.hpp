// The launches that take each row by itself, with no matrix.
#pragma once

#include "stages/stage.hpp"

namespace kiln::detail {

/// An encoding by itself, with its tangents in a second-order pass.
struct EncodeStage : Stage {
    std::optional<int> tape_slot;  ///< Without one, it writes the output.

    EncodeStage(const PlanLayout& layout, std::optional<int> slot, Purpose needed_for = Purpose::always);

    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
    void set_arguments(const PlanLayout& /*layout*/, device::TrainArgs& args) const {
        args.output_slot = tape_slot.value_or(0);
    }
};

/// Starts the backward pass where no chain does, from the loss or from the caller's gradient.
struct SeedStage : Stage {
    std::optional<int> tape_slot;  ///< An encoding alone has none.

    explicit SeedStage(std::optional<int> slot) : Stage{.threads = kWarpgroup, .team = kWarpgroup}, tape_slot(slot) {}

    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
    void set_arguments(const PlanLayout& /*layout*/, device::TrainArgs& args) const {
        args.output_slot = tape_slot.value_or(0);
    }
};

/// Under a product, multiplies each grid's gradient by the other factors.
struct FactorStage : Stage {
    FactorStage() : Stage{Purpose::param_gradients, kWarpgroup, kWarpgroup} {}

    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
};

struct InputGradientStage : Stage {
    InputGradientStage();

    [[nodiscard]] StageSource source(const PlanLayout& layout) const;
};

}  // namespace kiln::detail
