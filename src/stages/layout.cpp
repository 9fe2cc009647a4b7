#include "stages/layout.hpp"

#include <algorithm>

namespace kiln::detail {

int MatrixPlan::panels() const {
    return bands * divide_up(inputs, panel_depth);
}

const MatrixPlan& PlanLayout::matrix(std::size_t layer, MatrixRole role, std::size_t from) const {
    return *std::ranges::find_if(std::span(matrices).subspan(from),
                                 [&](const MatrixPlan& one) { return one.layer == layer && one.role == role; });
}

MatrixShape shape_of(const Layer& layer, MatrixRole role) {
    if (role == MatrixRole::forward) return {layer.outputs, layer.inputs, 0};
    if (role == MatrixRole::skip) return {layer.skip_inputs, layer.outputs, 0};
    return {layer.inputs - layer.skip_inputs, layer.outputs, layer.skip_inputs};
}

std::string_view name_of(Operation operation) {
    constexpr std::string_view kNames[] = {"inference", "training", "second_order", "embedded"};
    return kNames[static_cast<int>(operation)];
}

std::string_view name_of(PlanKind kind) {
    constexpr std::string_view kNames[] = {"encoding", "resident", "streamed", "layered"};
    return kNames[static_cast<int>(kind)];
}

std::string_view name_of(Instruction instruction) {
    constexpr std::string_view kNames[] = {"none", "mma.sync", "wgmma", "fma"};
    return kNames[static_cast<int>(instruction)];
}

}  // namespace kiln::detail
