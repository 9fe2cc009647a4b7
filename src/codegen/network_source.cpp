#include "codegen/network_source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>

namespace kiln::detail {

std::string activation_type(const Layer& layer) {
    constexpr std::string_view kNames[] = {"None",        "Relu", "LeakyRelu", "Sigmoid",    "Silu", "Tanh",
                                           "Exponential", "Sine", "Softplus",  "Squareplus", "Gelu", "Elu"};
    const Activation kind = layer.activation;
    std::string type = fmt::format("activations::{}", kNames[static_cast<int>(kind)]);
    if (kind != Activation::leaky_relu && kind != Activation::sine && kind != Activation::softplus) return type;
    return fmt::format("{}<{:#x}U /* {} */>", type, std::bit_cast<std::uint32_t>(layer.activation_parameter),
                       layer.activation_parameter);
}

std::string NetworkWriter::product() const {
    if (plan_.instruction == Instruction::fma) return "Fma";
    return fmt::format("{}<{}{}>", plan_.instruction == Instruction::wgmma ? "Wgmma" : "MmaSync",
                       plan_.half_sums ? "HalfPair" : "FloatPair",
                       plan_.operation == Operation::embedded ? ", GlobalSlab" : "");
}

std::string NetworkWriter::product_header() const {
    return plan_.instruction == Instruction::fma     ? "products/fma.cuh"
           : plan_.instruction == Instruction::wgmma ? "products/wgmma.cuh"
                                                     : "products/mma_sync.cuh";
}

std::string NetworkWriter::with_biases(const std::string& weights, const MatrixPlan& first) const {
    return first.bias_stride == 0 ? weights
                                  : fmt::format("WithBiases<{}, {}>", weights, first.bias_offset - first.offset);
}

std::string NetworkWriter::dense(const MatrixPlan& matrix, bool is_linear) const {
    const bool is_whole = matrix.slab_depth == matrix.inputs && matrix.bands == 1;
    return fmt::format("Dense<{}, {}, {}, {}{}>", matrix.inputs, matrix.band_outputs * matrix.bands,
                       activation_type(is_linear ? Layer{} : spec_.layers[matrix.layer]), matrix.bias_stride != 0,
                       is_whole ? "" : fmt::format(", {}, {}", matrix.slab_depth, matrix.bands));
}

std::string NetworkWriter::list_runs(const std::function<std::string(std::size_t, std::size_t)>& type) const {
    const std::size_t last = spec_.layers.size() - 1;
    const auto alike = [](const Layer& a, const Layer& b) {
        return a.inputs == b.inputs && a.outputs == b.outputs && a.activation == b.activation &&
               a.skip_inputs + b.skip_inputs == 0;
    };
    std::vector<std::string> runs;
    for (std::size_t layer = 0; layer <= last;) {
        std::size_t count = 1;
        const bool may_repeat = layer > 0 && plan_.shared_tile_slots == 0;
        while (may_repeat && layer + count < last && alike(spec_.layers[layer], spec_.layers[layer + count])) ++count;
        runs.push_back(type(layer, count));
        layer += count;
    }
    return fmt::format("\n        {}", fmt::join(runs, ",\n        "));
}

std::string NetworkWriter::mlp() const {
    return fmt::format("Mlp<{}>", list_runs([&](std::size_t layer, std::size_t count) {
                           const std::string type = dense(plan_.matrix(layer, MatrixRole::forward), false);
                           return count == 1 ? type : fmt::format("Repeat<{}, {}>", count, type);
                       }));
}

std::string NetworkWriter::chain() const {
    return fmt::format("Chain<{}>", list_runs(std::bind_front(&NetworkWriter::trained_run, this)));
}

std::string NetworkWriter::taped_matrix(std::size_t layer) const {
    const Layer& shape = spec_.layers[layer];
    return fmt::format(
        "TapedMatrix{{.outputs = {}, .inputs = {}, .first_param = {}, .first_bias = {}, .input_slot = {}, "
        ".gradient_slot = {}}}",
        shape.outputs, shape.inputs, shape.param_offset, shape.bias_offset, plan_.taped[layer].input_slot,
        plan_.taped[layer].gradient_slot);
}

std::string NetworkWriter::output_activation() const {
    return activation_type(spec_.layers.empty() ? Layer{} : spec_.layers.back());
}

int NetworkWriter::bias_stride() const {
    return spec_.layers.front().bias ? plan_.tile_stride() : 0;
}

std::string NetworkWriter::trained_run(std::size_t layer, std::size_t count) const {
    const TapedLayer& taped = plan_.taped[layer];
    const PatchPlan& patch = taped.patch;
    const std::string gradient =
        plan_.shared_tile_slots == 0
            ? "NoGradient"
            : fmt::format("BlockGradient<{}, {}, {}, {}, {}, {}>", patch.down, patch.across, patch.crew_down,
                          patch.crew_across, bias_stride(), patch.by_warpgroup);
    const std::string skip =
        spec_.layers[layer].skip_inputs == 0 ? "NoSkip" : dense(plan_.matrix(layer, MatrixRole::skip), true);
    // The output activation belongs to whatever turns the pass round.
    std::string type = fmt::format("Trained<{}, {},\n            {}, {}, {}, {}>",
                                   dense(plan_.matrix(layer, MatrixRole::forward), layer + 1 == spec_.layers.size()),
                                   dense(plan_.matrix(layer, MatrixRole::backward), true), taped_matrix(layer),
                                   taped.slope_slot, gradient, skip);
    if (count == 1) return type;
    return fmt::format("RepeatTrained<{}, {}, {}>", count, plan_.taped[layer + 1].slope_slot - taped.slope_slot, type);
}

}  // namespace kiln::detail
