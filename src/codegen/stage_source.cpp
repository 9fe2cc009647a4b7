#include "codegen/stage_source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <functional>

namespace kiln::detail {
namespace {

constexpr std::string_view kActivations[] = {"none", "relu",        "leaky_relu", "sigmoid",  "silu",
                                             "tanh", "exponential", "sine",       "softplus", "squareplus"};
constexpr std::string_view kLosses[] = {"l2",   "relative_l2", "relative_l2_luminance", "l1",       "relative_l1",
                                        "mape", "smape",       "cross_entropy",         "variance", "huber"};
constexpr std::string_view kListSeparator = ",\n        ";

std::string activation_name(Activation activation) {
    return fmt::format("Activation::{}", kActivations[static_cast<int>(activation)]);
}

class StageWriter {
public:
    StageWriter(const Spec& spec, const Plan& plan, const Stage& stage) : spec_(spec), plan_(plan), stage_(stage) {}

    StageSource write() && {
        switch (stage_.kind) {
            case StageKind::encode:
                call("encode.cuh", "run_encode<{}, {}, Encoding, {}>", stage_.threads, plan_.unrolled_encoding,
                     destination());
                break;
            case StageKind::fused:
                name_product_and_weights();
                name("Network", inference_network());
                call("fused.cuh", "run_fused<{}, {}, Product, Weights, {}, Network, {}>", stage_.threads, stage_.tiles,
                     row_source(), destination());
                break;
            case StageKind::layer:
                name_product_and_weights();
                name("Layer", dense(plan_.matrices[stage_.matrix]));
                call(plan_.is_training ? "training/destinations.cuh" : "layered.cuh",
                     "run_layer<{}, Product, Weights, Layer, {}>", stage_.threads, destination());
                break;
            case StageKind::chain: write_chain(); break;
            case StageKind::seed:
                call("training/destinations.cuh", "run_seed<{}, {}, {}>", stage_.threads,
                     stage_.destination == Destination::tape, seed());
                break;
            case StageKind::tape_gradients: write_tape_gradients(); break;
            case StageKind::scatter: write_scatter(); break;
            case StageKind::input_gradient:
                call("training/input_gradient.cuh", "run_input_gradient<{}, {}, Encoding>", stage_.threads,
                     spec_.n_inputs);
                break;
        }
        return std::move(source_);
    }

private:
    void name(std::string_view alias, std::string_view type) {
        source_.body += fmt::format("    using {} = {};\n", alias, type);
    }

    template <class... Args>
    void call(std::string_view header, fmt::format_string<Args...> function, Args&&... args) {
        source_.includes.emplace_back(header);
        source_.body += fmt::format("    {}(args);\n", fmt::format(function, std::forward<Args>(args)...));
    }

    void name_product_and_weights() {
        const std::string_view sum = plan_.half_sums ? "HalfPair" : "FloatPair";
        if (plan_.instruction == Instruction::fma) {
            source_.includes.emplace_back("products/fma.cuh");
            name("Product", "Fma");
        } else if (plan_.instruction == Instruction::wgmma) {
            source_.includes.emplace_back("products/wgmma.cuh");
            name("Product", fmt::format("Wgmma<{}>", sum));
        } else {
            source_.includes.emplace_back("products/mma_sync.cuh");
            name("Product", fmt::format("MmaSync<{}>", sum));
        }
        const std::string sizes = fmt::format("{}, {}", stage_.threads, stage_.weight_bytes);
        if (stage_.slabs == 0) {
            name("Weights", fmt::format("ResidentWeights<Product, {}>", sizes));
        } else if (plan_.architecture.bulk_copies) {
            source_.includes.emplace_back("bulk_weights.cuh");
            name("Weights", fmt::format("BulkStreamedWeights<{}, {}>", sizes, stage_.slabs));
        } else {
            name("Weights", fmt::format("StreamedWeights<Product, {}, {}>", sizes, stage_.slabs));
        }
    }

    [[nodiscard]] std::string destination() const {
        switch (stage_.destination) {
            case Destination::output: return fmt::format("Output<{}>", stage_.columns);
            case Destination::tape: return fmt::format("ToTape<{}>", stage_.columns);
            case Destination::tape_with_slopes: return fmt::format("ToTapeWithSlopes<{}>", stage_.columns);
            case Destination::feature_gradient: return fmt::format("ToFeatureGradient<{}>", stage_.columns);
            case Destination::tape_through_slopes: break;
        }
        const Layer& earlier = spec_.layers[plan_.matrices[stage_.matrix].layer - 1];
        return fmt::format("ToTapeThroughSlopes<{}, {}>", stage_.columns, activation_name(earlier.activation));
    }

    [[nodiscard]] std::string row_source() const {
        return plan_.stages.front().kind == StageKind::encode
                   ? fmt::format("TapedRows<{}>", spec_.encoding.width)
                   : fmt::format("EncodedRows<Encoding, {}>", spec_.n_inputs);
    }

    [[nodiscard]] std::string seed() const {
        const Activation activation = spec_.layers.empty() ? Activation::none : spec_.layers.back().activation;
        return fmt::format("Seed<{}, {}, Loss::{}>", spec_.n_outputs, activation_name(activation),
                           kLosses[static_cast<int>(spec_.loss.kind)]);
    }

    /// In training the output activation belongs to the seed.
    [[nodiscard]] std::string dense(const MatrixPlan& matrix) const {
        const bool is_linear = matrix.transposed || (plan_.is_training && matrix.layer + 1 == spec_.layers.size());
        const bool is_whole = matrix.slab_depth == matrix.inputs && matrix.bands == 1;
        return fmt::format("Dense<{}, {}, {}{}>", matrix.inputs, matrix.band_outputs * matrix.bands,
                           activation_name(is_linear ? Activation::none : spec_.layers[matrix.layer].activation),
                           is_whole ? "" : fmt::format(", {}, {}", matrix.slab_depth, matrix.bands));
    }

    /// Lists `type(layer, count)` for each run of like layers. The first and the last layer stand alone.
    [[nodiscard]] std::string list_runs(const std::function<std::string(std::size_t, std::size_t)>& type) const {
        const std::size_t last = spec_.layers.size() - 1;
        const auto alike = [&](const Layer& a, const Layer& b) {
            return a.inputs == b.inputs && a.outputs == b.outputs && a.activation == b.activation;
        };
        std::vector<std::string> runs;
        for (std::size_t layer = 0; layer <= last;) {
            std::size_t count = 1;
            const bool may_repeat = layer > 0 && plan_.shared_tile_slots == 0;
            while (may_repeat && layer + count < last && alike(spec_.layers[layer], spec_.layers[layer + count]))
                ++count;
            runs.push_back(type(layer, count));
            layer += count;
        }
        return fmt::format("\n        {}", fmt::join(runs, kListSeparator));
    }

    [[nodiscard]] std::string inference_network() const {
        return fmt::format("Mlp<{}>", list_runs([&](std::size_t layer, std::size_t count) {
                               const std::string type = dense(plan_.matrices[layer]);
                               return count == 1 ? type : fmt::format("Repeat<{}, {}>", count, type);
                           }));
    }

    [[nodiscard]] std::string taped_matrix(std::size_t layer) const {
        const Layer& shape = spec_.layers[layer];
        return fmt::format(
            "TapedMatrix{{.outputs = {}, .inputs = {}, .first_param = {}, .input_slot = {}, .gradient_slot = {}}}",
            shape.outputs, shape.inputs, shape.param_offset, plan_.taped[layer].input_slot,
            plan_.taped[layer].gradient_slot);
    }

    [[nodiscard]] std::string trained_run(std::size_t layer, std::size_t count) const {
        const TapedLayer& taped = plan_.taped[layer];
        const PatchPlan& patch = taped.patch;
        const std::string gradient = plan_.shared_tile_slots == 0
                                         ? "NoGradient"
                                         : fmt::format("BlockGradient<{}, {}, {}, {}>", patch.down, patch.across,
                                                       patch.crew_down, patch.crew_across);
        std::string type = fmt::format("Trained<{}, {},\n            {}, {}, {}>", dense(plan_.matrices[layer]),
                                       dense(plan_.matrices[plan_.matrices.size() - 1 - layer]), taped_matrix(layer),
                                       taped.slope_slot, gradient);
        if (count == 1) return type;
        return fmt::format("RepeatTrained<{}, {}, {}>", count, plan_.taped[layer + 1].input_slot - taped.input_slot,
                           type);
    }

    void write_chain() {
        name_product_and_weights();
        name("Network", fmt::format("Chain<{}>", list_runs(std::bind_front(&StageWriter::trained_run, this))));
        source_.body += fmt::format(
            "    constexpr ChainShape kShape = {{.threads = {}, .tiles = {}, .tile_slots = {}, .shared_tape_offset = "
            "{}}};\n",
            stage_.threads, stage_.tiles, plan_.shared_tile_slots != 0 ? plan_.shared_tile_slots : plan_.tile_slots,
            plan_.shared_tape_offset);
        call("training/chain.cuh", "run_chain<kShape, Product, Weights, {}, Network, {}>", row_source(), seed());
    }

    void write_tape_gradients() {
        source_.declarations = "\nstatic __constant__ const TapedMatrix kMatrices[] = {\n";
        for (std::size_t layer = 0; layer < spec_.layers.size(); ++layer) {
            source_.declarations += fmt::format("    {},\n", taped_matrix(layer));
        }
        source_.declarations += "};\n";
        source_.includes.emplace_back("training/tape_gradients.cuh");
        source_.body = "    run_tape_gradients(args, kMatrices);\n";
    }

    void write_scatter() {
        std::string tables;
        for (std::size_t grid = 0; grid < grids_of(spec_.encoding).size(); ++grid)
            tables += fmt::format(", Table{}", grid);
        call("training/scatter.cuh", "run_scatter<{}, {}, Encoding{}>", stage_.threads, stage_.shared_bytes, tables);
    }

    const Spec& spec_;
    const Plan& plan_;
    const Stage& stage_;
    StageSource source_;
};

}  // namespace

StageSource stage_source(const Spec& spec, const Plan& plan, const Stage& stage) {
    return StageWriter(spec, plan, stage).write();
}

}  // namespace kiln::detail
