#include "stages/row_stages.hpp"

#include "stages/network_source.hpp"

namespace kiln::detail {
namespace {

/// Each warp writes through a buffer that turns its rows round.
constexpr int kTransposingBytes = kWarpgroup * (kWarp + 1) * static_cast<int>(sizeof(float));

}  // namespace

EncodeStage::EncodeStage(const PlanLayout& layout, std::optional<int> slot, Purpose needed_for)
    : Stage{needed_for, kWarpgroup, kWarpgroup, layout.is_second_order() ? 0 : kTransposingBytes}, tape_slot(slot) {}

StageSource EncodeStage::source(const PlanLayout& layout) const {
    const Subgraph& subgraph = layout.subgraph;
    StageSource source{"encode"};
    if (layout.is_second_order()) {
        return source.call("training/second_order.cuh", "run_encode_tangents<{}, {}, {}, Encoding, {}>", threads,
                           subgraph.n_inputs, subgraph.n_outputs, tape_slot.has_value());
    }
    // A chain mutes rows by itself.
    const bool mutes = layout.is_training() && layout.kind == PlanKind::layered;
    if (mutes) source.includes.emplace("training/silent_rows.cuh");
    return source.call("encode.cuh", "run_encode<{}, {}, {}, {}<{}>>", threads, layout.unrolled_encoding,
                       mutes ? fmt::format("Muted<Encoding, {}>", subgraph.n_outputs) : "Encoding",
                       tape_slot ? "ToTape" : "Output", subgraph.encoding.width);
}

StageSource SeedStage::source(const PlanLayout& layout) const {
    return StageSource{"seed"}.call("training/destinations.cuh", "run_seed<{}, {}, {}>", threads, tape_slot.has_value(),
                                    NetworkWriter(layout).seed());
}

StageSource FactorStage::source(const PlanLayout& layout) const {
    return StageSource{"factor_gradients"}.call("training/factor_gradients.cuh",
                                                "run_factor_gradients<{}, {}, Encoding>", threads, layout.order_type());
}

InputGradientStage::InputGradientStage() : Stage{Purpose::input_gradient, kWarpgroup, kWarpgroup, kTransposingBytes} {}

StageSource InputGradientStage::source(const PlanLayout& layout) const {
    return StageSource{"input_gradient"}.call("training/input_gradient.cuh", "run_input_gradient<{}, {}, {}, Encoding>",
                                              threads, layout.subgraph.n_inputs, layout.order_type());
}

}  // namespace kiln::detail
