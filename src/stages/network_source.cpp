#include "stages/network_source.hpp"

#include "stages/sizes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace kiln::detail {
namespace {

constexpr std::uint32_t kKeepsAll = ~0U;

bool keeps_all(const PlanLayout& plan) {
    return std::ranges::all_of(plan.taped, &TapedLayer::is_joint);
}

std::string on_tape(std::string_view matrix, const TapedLayer& taped, std::uint32_t kept) {
    return fmt::format("OnTape{{.matrix = {}, .slope_slot = {}, .kept = {:#x}U}}", matrix, taped.slope_slot, kept);
}

/// Gives only the shape of an MMA that never runs.
std::string unused_matmul(int inputs, int outputs) {
    return fmt::format("Dense<DenseShape{{.inputs = {}, .outputs = {}}}, activations::None, Stored>", padded(inputs),
                       padded(outputs));
}

}  // namespace

std::string listed(std::string_view name, const std::vector<std::string>& types) {
    return fmt::format("{}<\n        {}>", name, fmt::join(types, ",\n        "));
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
                       plan_.half_sums ? "Packed<Fp16>" : "FloatPair",
                       plan_.has_global_weights ? ", GlobalPanel<Stored>" : "");
}

std::string NetworkWriter::mma_header() const {
    return plan_.instruction == Instruction::fma     ? "mma/fma.cuh"
           : plan_.instruction == Instruction::wgmma ? "mma/wgmma.cuh"
                                                     : "mma/mma_sync.cuh";
}

std::string NetworkWriter::subtile_header() const {
    return plan_.instruction == Instruction::wgmma ? "training/warpgroup_subtile.cuh" : "training/outer_product.cuh";
}

std::string NetworkWriter::with_biases(const std::string& weights, std::size_t first, std::size_t end) const {
    for (const MatrixPlan& matrix : std::span(plan_.matrices).subspan(first, end - first)) {
        if (matrix.bias_stride != 0)
            return fmt::format("WithBiases<{}, {}>", weights, matrix.bias_offset - plan_.matrices[first].offset);
    }
    return weights;
}

std::string NetworkWriter::dense(const MatrixPlan& matrix, bool is_linear) const {
    const bool is_whole = matrix.panel_depth == matrix.inputs && matrix.bands == 1;
    // The last band may reach past what the next layer takes.
    const int taken = padded(shape_of(layers_[matrix.layer], matrix.role).outputs);
    const std::string bands = fmt::format(", .panel_depth = {}, .bands = {}, .band_width = {}", matrix.panel_depth,
                                          matrix.bands, matrix.band_outputs);
    return fmt::format("Dense<DenseShape{{.inputs = {}, .outputs = {}{}{}}}, {}, Stored>", matrix.inputs,
                       std::min(taken, matrix.band_outputs * matrix.bands),
                       matrix.bias_stride != 0 ? ", .biased = true" : "", is_whole ? "" : bands,
                       (is_linear ? Activation{} : layers_[matrix.layer].activation).device_type());
}

std::string NetworkWriter::mlp(std::size_t first_layer) const {
    std::vector<std::string> types;
    for (const LayerRun& run : layer_runs(layers_.subspan(first_layer, layers_[first_layer].mlp_layers))) {
        const std::string type = dense(plan_.matrix(first_layer + run.first, MatrixRole::forward), false);
        types.push_back(run.count == 1 ? type : fmt::format("Repeat<{}, {}>", run.count, type));
    }
    return listed("Mlp", types);
}

std::string NetworkWriter::thread_mlp() const {
    std::vector<std::string> types;
    for (const LayerRun& run : layer_runs(layers_)) {
        const Layer& layer = layers_[run.first];
        const MatrixPlan& matrix = plan_.matrix(run.first, MatrixRole::forward);
        types.push_back(fmt::format(
            "ThreadLayers<ThreadShape{{.count = {}, .first_input = {}, .inputs = {}, "
            ".outputs = {}, .offset = {}, .bias_offset = {}}}, {}>",
            run.count, layer.is_first() || layer.skip_inputs != 0 ? 0 : plan_.subgraph.encoding.width, matrix.inputs,
            layer.outputs, matrix.offset, layer.bias ? matrix.bias_offset : -1, layer.activation.device_type()));
    }
    return listed("ThreadMlp", types);
}

std::string NetworkWriter::chain() const {
    constexpr std::size_t kLongestInBits = 30;
    std::vector<std::string> types;
    for (const LayerRun& run : layer_runs(layers_, keeps_all(plan_) ? SIZE_MAX : kLongestInBits)) {
        const Layer& shape = layers_[run.first];
        const TapedLayer& taped = plan_.taped[run.first];
        const std::string type = fmt::format(
            "Trained<{}, {},\n            {}, NoGradient, {}>", forward(run.first, 0),
            dense(plan_.matrix(run.first, MatrixRole::backward), true),
            on_tape(taped_matrix(run.first, shape, taped, shape.inputs), taped, kept_bits(run)), skip(run.first));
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
        types.push_back(fmt::format(
            "Trained<{}, {},\n            {}, {}, {}>",
            is_segment && i + 1 == summed.shapes.size() ? unused_matmul(shape.inputs, shape.outputs)
                                                        : forward(layer, summed.matrix),
            is_segment && i == 0 ? unused_matmul(shape.outputs, shape.inputs)
                                 : dense(plan_.matrix(layer, MatrixRole::backward, summed.matrix), true),
            on_tape(taped_matrix(i, shape, taped, layers_[layer].inputs), taped, kKeepsAll),
            block_gradient(taped.subtile, layers_[layer], shape.bias), is_segment ? "NoSkip" : skip(layer)));
    }
    return listed("Chain", types);
}

std::string NetworkWriter::summing_shape(const SummedLayers& summed, int threads) const {
    return fmt::format(
        "ChainShape{{.threads = {}, .team = {}, .tiles = {}, .tile_slots = {}, .shared_tape_offset = {}, "
        ".ones_stride = {}}}",
        threads, summed.team, summed.tiles, summed.record_slots, summed.tape_offset,
        summed.has_ones ? plan_.tile_stride() : 0);
}

/// With a wiring, each MLP applies its own.
std::string NetworkWriter::output_activation() const {
    return (layers_.empty() || plan_.subgraph.wiring ? Activation{} : layers_.back().activation).device_type();
}

std::string NetworkWriter::seed() const {
    constexpr std::string_view kLosses[] = {"l2",     "relative_l2", "relative_l2_luminance", "l1",       "relative_l1",
                                            "mape",   "smape",       "cross_entropy",         "variance", "huber",
                                            "formula"};
    const Subgraph& subgraph = plan_.subgraph;
    if (plan_.is_second_order()) return fmt::format("TangentSeed<{}, {}>", subgraph.n_outputs, output_activation());
    const Loss& loss = subgraph.loss;
    const std::string formula = loss.formula ? fmt::format(", {}<{}>", loss.mixes_columns() ? "RowLoss" : "ElementLoss",
                                                           loss.formula->device_type())
                                             : "";
    return fmt::format("Seed<{}, {}, Loss::{}, {}{}>", subgraph.n_outputs, output_activation(),
                       kLosses[static_cast<int>(loss.kind)], !layers_.empty(), formula);
}

/// The output activation belongs to whatever turns the pass round.
std::string NetworkWriter::forward(std::size_t layer, std::size_t first_matrix) const {
    return dense(plan_.matrix(layer, MatrixRole::forward, first_matrix), layers_[layer].is_last());
}

std::string NetworkWriter::skip(std::size_t layer) const {
    return layers_[layer].skip_inputs == 0 ? "NoSkip" : dense(plan_.matrix(layer, MatrixRole::skip), true);
}

std::string NetworkWriter::block_gradient(const SubtilePlan& subtile, const Layer& layer, bool biased) const {
    if (layer.is_frozen) return "NoGradient";
    const std::string type =
        !subtile.by_warpgroup
            ? fmt::format("WarpSubtile<{}, {}, {}>", subtile.outputs / 16, subtile.inputs / 16, bias_stride(layer))
        : subtile.swapped ? fmt::format("WarpgroupSubtile<{}, {}, true>", subtile.inputs / 64, subtile.outputs)
                          : fmt::format("WarpgroupSubtile<{}, {}, false>", subtile.outputs / 64, subtile.inputs);
    return fmt::format("BlockGradient<{}, {}, {}, {}>", type, subtile.subtiles_down, subtile.subtiles_across, biased);
}

std::uint32_t NetworkWriter::kept_bits(const LayerRun& run) const {
    if (keeps_all(plan_)) return plan_.operation == Operation::embedded ? 0 : kKeepsAll;
    std::uint32_t bits = 0;
    for (std::size_t i = 0; i <= run.count; ++i) {
        if (run.first + i == layers_.size() || plan_.taped[run.first + i].is_joint) bits |= 1U << i;
    }
    return bits;
}

std::string warp_part_source(const PlanLayout& plan, std::string_view inputs, int first_output,
                             std::int64_t weight_offset) {
    std::string text = fmt::format(R"(using PartEncoding = Encoding;
struct Part {{
    using Element = Stored;
    using Encoding = PartEncoding;
    using Inputs = RowPieces<{}>;
    static constexpr Piece kOutputs = {{0, {}, {}}};
    static constexpr i64 kWeightOffset = {};
    static constexpr bool kUnrolled = {};
    static constexpr int kTiles = {};
)",
                                   inputs, first_output, plan.subgraph.n_outputs, weight_offset, plan.unrolled_encoding,
                                   plan.embedded_tiles);
    if (plan.subgraph.layers.empty()) return text + "};\n";
    const NetworkWriter network(plan);
    text += fmt::format("    using Mma = {};\n    using Weights = {};\n    using Network = {};\n", network.mma(),
                        network.with_biases("GlobalWeights<Stored>", 0, plan.matrices.size()), network.mlp(0));
    if (plan.operation != Operation::embedded) return text + "};\n";
    return text + fmt::format(R"(    static constexpr int kLayers = {};
    static constexpr i64 kGainOffset = {};
    static constexpr int kSlopeSlots = {};
    using OutputActivation = {};
    using RoundTrip = {};
    static constexpr int kWidestLayer = {};
    using ThreadNetwork = {};
}};
)",
                              plan.subgraph.layers.size(), plan.gain_offset.value_or(0), plan.tile_slots,
                              network.output_activation(), network.chain(),
                              padded(std::ranges::max(plan.subgraph.layers, {}, &Layer::outputs).outputs),
                              network.thread_mlp());
}

}  // namespace kiln::detail
