#include "codegen/network_source.hpp"

#include "plan/sizes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

namespace kiln::detail {
namespace {

constexpr std::uint32_t kKeepsAll = ~0U;

bool keeps_all(const Plan& plan) {
    return std::ranges::all_of(plan.taped, &TapedLayer::is_joint);
}

std::string listed(std::string_view name, const std::vector<std::string>& types) {
    return fmt::format("{}<\n        {}>", name, fmt::join(types, ",\n        "));
}

/// Gives only the shape of an MMA that never runs.
std::string unused_matmul(int inputs, int outputs) {
    return fmt::format("Dense<{}, {}, activations::None>", padded(inputs), padded(outputs));
}

}  // namespace

std::string activation_type(const Layer& layer) {
    constexpr std::string_view kNames[] = {"None",        "Relu", "LeakyRelu", "Sigmoid",    "Silu", "Tanh",
                                           "Exponential", "Sine", "Softplus",  "Squareplus", "Gelu", "Elu"};
    const Activation kind = layer.activation;
    std::string type = fmt::format("activations::{}", kNames[static_cast<int>(kind)]);
    if (kind != Activation::leaky_relu && kind != Activation::sine && kind != Activation::softplus) return type;
    return fmt::format("{}<{:#x}U /* {} */>", type, std::bit_cast<std::uint32_t>(layer.activation_parameter),
                       layer.activation_parameter);
}

std::string taped_matrix(std::size_t layer, const Layer& shape, const TapedLayer& taped, int stride) {
    return fmt::format(
        "TapedMatrix{{.layer = {}, .outputs = {}, .inputs = {}, .first_param = {}, .first_bias = {}, .input_slot = {}, "
        ".gradient_slot = {}, .stride = {}}}",
        layer, shape.outputs, shape.inputs, shape.param_offset, shape.bias_offset, taped.input_slot,
        taped.gradient_slot, stride);
}

std::string NetworkWriter::mma() const {
    if (plan_.instruction == Instruction::fma) return "Fma";
    return fmt::format("{}<{}{}>", plan_.instruction == Instruction::wgmma ? "Wgmma" : "MmaSync",
                       plan_.half_sums ? "HalfPair" : "FloatPair",
                       plan_.operation == Operation::embedded ? ", GlobalPanel" : "");
}

std::string NetworkWriter::mma_header() const {
    return plan_.instruction == Instruction::fma     ? "mma/fma.cuh"
           : plan_.instruction == Instruction::wgmma ? "mma/wgmma.cuh"
                                                     : "mma/mma_sync.cuh";
}

std::string NetworkWriter::with_biases(const std::string& weights, const MatrixPlan& first) const {
    return first.bias_stride == 0 ? weights
                                  : fmt::format("WithBiases<{}, {}>", weights, first.bias_offset - first.offset);
}

std::string NetworkWriter::dense(const MatrixPlan& matrix, bool is_linear) const {
    const bool is_whole = matrix.panel_depth == matrix.inputs && matrix.bands == 1;
    // The last band may reach past what the next layer takes.
    const int taken = padded(shape_of(spec_.layers[matrix.layer], matrix.role).outputs);
    return fmt::format(
        "Dense<{}, {}, {}, {}{}>", matrix.inputs, std::min(taken, matrix.band_outputs * matrix.bands),
        activation_type(is_linear ? Layer{} : spec_.layers[matrix.layer]), matrix.bias_stride != 0,
        is_whole ? "" : fmt::format(", {}, {}, {}", matrix.panel_depth, matrix.bands, matrix.band_outputs));
}

std::string NetworkWriter::mlp() const {
    std::vector<std::string> types;
    for (const LayerRun& run : layer_runs(spec_)) {
        const std::string type = dense(plan_.matrix(run.first, MatrixRole::forward), false);
        types.push_back(run.count == 1 ? type : fmt::format("Repeat<{}, {}>", run.count, type));
    }
    return listed("Mlp", types);
}

std::string NetworkWriter::chain() const {
    constexpr std::size_t kLongestInBits = 30;
    std::vector<std::string> types;
    for (const LayerRun& run : layer_runs(spec_, keeps_all(plan_) ? SIZE_MAX : kLongestInBits)) {
        const Layer& shape = spec_.layers[run.first];
        const TapedLayer& taped = plan_.taped[run.first];
        const std::string type = fmt::format(
            "Trained<{}, {},\n            {}, {}, {:#x}U, NoGradient, {}>", forward(run.first, 0),
            dense(plan_.matrix(run.first, MatrixRole::backward), true),
            taped_matrix(run.first, shape, taped, shape.inputs), taped.slope_slot, kept_bits(run), skip(run.first));
        types.push_back(run.count == 1 ? type : fmt::format("RepeatTrained<{}, {}>", run.count, type));
    }
    return listed("Chain", types);
}

std::string NetworkWriter::chain(const SummedLayers& summed, const device::SegmentJob* job) const {
    const bool is_segment = job != nullptr;
    std::vector<std::string> types;
    for (std::size_t i = 0; i < summed.shapes.size(); ++i) {
        const std::size_t layer = summed.first_layer + i;
        const TapedLayer& taped = summed.taped[i];
        Layer shape = summed.shapes[i];
        if (is_segment) shape.param_offset -= job->weight_shift;
        if (is_segment) shape.bias_offset = shape.bias ? shape.bias_offset - job->bias_shift : 0;
        types.push_back(
            fmt::format("Trained<{}, {},\n            {}, {}, {:#x}U, {}, {}>",
                        is_segment && i + 1 == summed.shapes.size() ? unused_matmul(shape.inputs, shape.outputs)
                                                                    : forward(layer, summed.matrix),
                        is_segment && i == 0 ? unused_matmul(shape.outputs, shape.inputs)
                                             : dense(plan_.matrix(layer, MatrixRole::backward, summed.matrix), true),
                        taped_matrix(i, shape, taped, spec_.layers[layer].inputs), taped.slope_slot, kKeepsAll,
                        block_gradient(taped.subtile, shape.bias), is_segment ? "NoSkip" : skip(layer)));
    }
    return listed("Chain", types);
}

std::string NetworkWriter::output_activation() const {
    return activation_type(spec_.layers.empty() ? Layer{} : spec_.layers.back());
}

int NetworkWriter::bias_stride() const {
    return spec_.layers.front().bias ? plan_.tile_stride() : 0;
}

/// The output activation belongs to whatever turns the pass round.
std::string NetworkWriter::forward(std::size_t layer, std::size_t first_matrix) const {
    return dense(plan_.matrix(layer, MatrixRole::forward, first_matrix), layer + 1 == spec_.layers.size());
}

std::string NetworkWriter::skip(std::size_t layer) const {
    return spec_.layers[layer].skip_inputs == 0 ? "NoSkip" : dense(plan_.matrix(layer, MatrixRole::skip), true);
}

std::string NetworkWriter::block_gradient(const SubtilePlan& subtile, bool biased) const {
    const std::string type =
        !subtile.by_warpgroup
            ? fmt::format("WarpSubtile<{}, {}, {}>", subtile.outputs / 16, subtile.inputs / 16, bias_stride())
        : subtile.swapped ? fmt::format("WarpgroupSubtile<{}, {}, true>", subtile.inputs / 64, subtile.outputs)
                          : fmt::format("WarpgroupSubtile<{}, {}, false>", subtile.outputs / 64, subtile.inputs);
    return fmt::format("BlockGradient<{}, {}, {}, {}>", type, subtile.subtiles_down, subtile.subtiles_across, biased);
}

std::uint32_t NetworkWriter::kept_bits(const LayerRun& run) const {
    if (keeps_all(plan_)) return plan_.operation == Operation::embedded ? 0 : kKeepsAll;
    std::uint32_t bits = 0;
    for (std::size_t i = 0; i <= run.count; ++i) {
        if (run.first + i == spec_.layers.size() || plan_.taped[run.first + i].is_joint) bits |= 1U << i;
    }
    return bits;
}

}  // namespace kiln::detail
