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

RowsByInstance::RowsByInstance(const ModelGraph& model, const ConstView& input, const float* row_weights) {
    const int column = model.instance_column();
    for (std::int64_t row = 0; row < input.rows; ++row) {
        const float index = load(input, row, column);
        const bool is_valid = index >= 0 && index < static_cast<float>(model.n_instances) && index == std::floor(index);
        const bool is_ignored = row_weights != nullptr && row_weights[row] == 0;
        (is_ignored ? ignored : is_valid ? of_instances[static_cast<int>(index)] : invalid).push_back(row);
    }
}

void ForwardPass::for_each_instance(const float* row_weights,
                                    const std::function<void(const ForwardPass&, std::int64_t)>& run,
                                    const std::function<void(std::int64_t, float)>& give_up) const {
    if (!model.has_instances()) return run(*this, 0);
    const RowsByInstance sorted(model, input, row_weights);
    ForwardPass own = *this;
    for (const auto& [instance, rows] : sorted.of_instances) {
        own.params = params.subspan(instance * model.instance_params, model.instance_params);
        own.own_rows = rows;
        if (has_half_range()) own.keep_to_model_range();
        run(own, instance * model.instance_params);
    }
    for (const std::int64_t row : sorted.invalid) give_up(row, std::numeric_limits<float>::quiet_NaN());
    for (const std::int64_t row : sorted.ignored) give_up(row, 0);
}

void ForwardPass::keep_to_model_range() {
    if (model.precision != Precision::fp16) return;
    half_range_network.emplace(params.begin(), params.begin() + n_network_params(model));
    for (float& value : *half_range_network) value = in_half_range(value);
}

}  // namespace kiln::detail::reference
