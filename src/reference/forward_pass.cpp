#include "reference/forward_pass.hpp"

#include <algorithm>

namespace kiln::detail::reference {

std::vector<Step> steps_of(const ModelGraph& model) {
    std::vector<bool> is_read(model.nodes.size());
    for (const Slice& output : model.outputs) is_read[output.node] = true;
    std::vector<Step> steps;
    for (std::size_t node = model.nodes.size(); node-- > 0;) {
        if (!is_read[node] || model.nodes[node].is_input()) continue;
        steps.push_back({model.features_of(node), node, model.layers_of(node)});
        for (const Slice& input : steps.back().inputs) is_read[input.node] = true;
    }
    std::ranges::reverse(steps);
    return steps;
}

void ForwardPass::keep_to_model_range() {
    if (model.precision != Precision::fp16) return;
    half_range_network.emplace(params.begin(), params.begin() + n_network_params(model));
    for (float& value : *half_range_network) value = in_half_range(value);
}

}  // namespace kiln::detail::reference
