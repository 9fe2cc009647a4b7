#include "codegen/stage_source.hpp"

#include "codegen/network_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace kiln::detail {
namespace {

constexpr std::string_view kLosses[] = {"l2",   "relative_l2", "relative_l2_luminance", "l1",       "relative_l1",
                                        "mape", "smape",       "cross_entropy",         "variance", "huber"};

class StageWriter {
public:
    StageWriter(const Spec& spec, const Plan& plan, const Stage& stage)
        : spec_(spec), plan_(plan), stage_(stage), network_(spec, plan) {}

    StageSource write() && {
        const int threads = stage_.threads;
        if (is_second_order()) source_.includes.emplace_back("training/second_order.cuh");
        switch (stage_.kind) {
            case StageKind::local_gather:
            case StageKind::gather:
                over_levels("gather.cuh", fmt::format("Gather<{}, {}, {}>", threads,
                                                      stage_.kind == StageKind::local_gather, splits_levels()));
                break;
            case StageKind::encode: write_encode(); break;
            case StageKind::encode_tangents:
                call("training/second_order.cuh", "run_encode_tangents<{}, {}, {}, Encoding, {}>", threads,
                     spec_.n_inputs, spec_.n_outputs, stage_.destination == Destination::tape);
                break;
            case StageKind::fused:
                name_mma_and_weights();
                name("Network", network_.mlp());
                call("fused.cuh", "run_fused<{}, {}, Mma, Weights, {}, Network, {}>", threads, stage_.tiles,
                     row_source(), destination());
                break;
            case StageKind::layer: write_layer(); break;
            case StageKind::chain: write_chain(); break;
            case StageKind::segments: write_segments(); break;
            case StageKind::seed:
                call("training/destinations.cuh", "run_seed<{}, {}, {}>", threads,
                     stage_.destination == Destination::tape, seed());
                break;
            case StageKind::tape_gradients: write_tape_gradients(); break;
            case StageKind::settle_network:
                call("training/partials.cuh", "run_settle_network<{}>", n_network_params(spec_));
                break;
            case StageKind::factor_gradients:
                call("training/factor_gradients.cuh", "run_factor_gradients<{}, {}, Encoding>", threads, order());
                break;
            case StageKind::bound_levels:
                over_levels("training/partials.cuh",
                            fmt::format("BoundLevel<{}, {}, {}>", threads, order(), gradient_columns()));
                break;
            case StageKind::local_scatter: write_scatter("LocalScatter", splits_levels() ? ", true" : ", false"); break;
            case StageKind::scatter: write_scatter("Scatter", ""); break;
            case StageKind::settle_levels:
                over_levels("training/partials.cuh", fmt::format("SettleLevel<{}>", threads));
                break;
            case StageKind::input_gradient:
                call("training/input_gradient.cuh", "run_input_gradient<{}, {}, {}, Encoding>", threads, spec_.n_inputs,
                     order());
                break;
        }
        return std::move(source_);
    }

private:
    [[nodiscard]] bool is_second_order() const { return plan_.operation == Operation::second_order; }
    [[nodiscard]] std::string_view order() const { return is_second_order() ? "SecondOrder" : "FirstOrder"; }

    void name(std::string_view alias, std::string_view type) {
        source_.body += fmt::format("    using {} = {};\n", alias, type);
    }

    template <class... Args>
    void call(std::string_view header, fmt::format_string<Args...> function, Args&&... args) {
        source_.includes.emplace_back(header);
        source_.body += fmt::format("    {}(args);\n", fmt::format(function, std::forward<Args>(args)...));
    }

    void name_mma_and_weights() {
        source_.includes.push_back(network_.mma_header());
        name("Mma", network_.mma());
        const std::string sizes = fmt::format("{}, {}", stage_.threads, stage_.weight_bytes);
        std::string weights;
        if (stage_.panels == 0) {
            weights = fmt::format("ResidentWeights<Mma, {}>", sizes);
        } else if (plan_.architecture.bulk_copies) {
            source_.includes.emplace_back("bulk_weights.cuh");
            weights = fmt::format("BulkStreamedWeights<{}, {}>", sizes, stage_.panels);
        } else {
            weights = fmt::format("StreamedWeights<Mma, {}, {}>", sizes, stage_.panels);
        }
        name("Weights", network_.with_biases(weights, plan_.matrices[stage_.matrix]));
    }

    [[nodiscard]] std::string destination() const {
        const int columns = stage_.columns;
        switch (stage_.destination) {
            case Destination::output: return fmt::format("Output<{}>", columns);
            case Destination::columns: return fmt::format("ToColumns<{}>", columns);
            case Destination::tape: return fmt::format("ToTape<{}>", columns);
            case Destination::tape_with_slopes: return fmt::format("ToTapeWithSlopes<{}, {}>", columns, order());
            case Destination::feature_gradient: return fmt::format("ToFeatureGradient<{}, false>", columns);
            case Destination::feature_gradient_sum: return fmt::format("ToFeatureGradient<{}, true>", columns);
            case Destination::tape_through_slopes: break;
        }
        const Layer& earlier = spec_.layers[plan_.matrices[stage_.matrix].layer - 1];
        return fmt::format("ToTapeThroughSlopes<{}, {}, {}>", columns, order(), activation_type(earlier));
    }

    [[nodiscard]] std::string row_source() const {
        if (plan_.source == RowSource::taped) return fmt::format("TapedRows<{}>", spec_.encoding.width);
        if (plan_.source == RowSource::direct) return fmt::format("DirectRows<Identity<Affine0>, {}>", spec_.n_inputs);
        return fmt::format("EncodedRows<Encoding, {}>", spec_.n_inputs);
    }

    [[nodiscard]] std::string seed() const {
        if (is_second_order()) return fmt::format("TangentSeed<{}, {}>", spec_.n_outputs, network_.output_activation());
        return fmt::format("Seed<{}, {}, Loss::{}, {}>", spec_.n_outputs, network_.output_activation(),
                           kLosses[static_cast<int>(spec_.loss.kind)], !spec_.layers.empty());
    }

    void write_encode() {
        // A chain mutes rows by itself.
        const bool mutes = plan_.is_training() && plan_.kind == PlanKind::layered;
        if (mutes) source_.includes.emplace_back("training/silent_rows.cuh");
        call("encode.cuh", "run_encode<{}, {}, {}, {}>", stage_.threads, plan_.unrolled_encoding,
             mutes ? fmt::format("Muted<Encoding, {}>", spec_.n_outputs) : "Encoding", destination());
    }

    void write_layer() {
        const MatrixPlan& matrix = plan_.matrices[stage_.matrix];
        name_mma_and_weights();
        name("Layer",
             network_.dense(matrix, matrix.role != MatrixRole::forward || stage_.destination == Destination::columns));
        call(plan_.is_training() ? "training/destinations.cuh" : "layered.cuh",
             "run_layer<{}, {}, Mma{}, Weights, Layer, {}>", stage_.threads, plan_.tile_stride(),
             has_half_sums(spec_, plan_, matrix) ? "" : "::Wide", destination());
    }

    /// Returns the `ChainShape`.
    std::string shape_of_summing(const SummedLayers& summed) {
        if (plan_.instruction == Instruction::wgmma) source_.includes.emplace_back("training/warpgroup_subtile.cuh");
        return fmt::format(
            "ChainShape{{.threads = {}, .team = {}, .tiles = {}, .tile_slots = {}, .shared_tape_offset = {}, "
            ".ones_stride = {}}}",
            stage_.threads, summed.team, summed.tiles, summed.record_slots, summed.tape_offset,
            summed.has_ones ? plan_.tile_stride() : 0);
    }

    void write_chain() {
        name_mma_and_weights();
        const bool sums = !stage_.summed.empty();
        name("Network", sums ? network_.chain(stage_.summed.front(), nullptr) : network_.chain());
        source_.body +=
            fmt::format("    constexpr auto kShape = {};\n",
                        sums ? shape_of_summing(stage_.summed.front())
                             : fmt::format("ChainShape{{.threads = {}, .team = {}, .tiles = {}, .tile_slots = {}}}",
                                           stage_.threads, stage_.team, stage_.tiles, plan_.tile_slots));
        call("training/chain.cuh", "run_chain<kShape, Mma, Weights, {}, Network, {}>", row_source(), seed());
    }

    void write_segments() {
        source_.includes.insert(source_.includes.end(), {network_.mma_header(), "training/segment.cuh"});
        source_.declarations = "\nstatic __constant__ const SegmentJob kSegments[] = {\n";
        name("Mma", network_.mma());
        source_.body += "    const SegmentShare share = share_of_block(kSegments, args.blocks);\n";
        std::map<std::string, int> kinds;
        for (const SummedLayers& summed : stage_.summed) {
            // Sums are added four at a time where their offset allows.
            device::SegmentJob job{.weight_shift = summed.shapes.front().param_offset / 4 * 4,
                                   .bias_shift = summed.shapes.front().bias_offset};
            std::string weights = fmt::format("ResidentWeights<Mma, {}, {}>", stage_.threads, summed.weight_bytes);
            if (summed.weight_bytes != 0) {
                job.weights = plan_.matrices[summed.matrix].offset;
                weights = network_.with_biases(weights, plan_.matrices[summed.matrix]);
            }
            const std::string function =
                fmt::format("run_segment<{},\n        Mma, {}, {}, {}>", shape_of_summing(summed), weights, order(),
                            network_.chain(summed, &job));
            const auto [kind, is_new] = kinds.try_emplace(function, static_cast<int>(kinds.size()));
            if (is_new)
                source_.body +=
                    fmt::format("    if (share.job.kind == {}) return {}(args, share);\n", kind->second, function);
            source_.declarations +=
                fmt::format("    {{{}, {}, {}, {}, {}, {}, {}}},\n", kind->second, summed.input_slot,
                            summed.gradient_slot, summed.first_layer, job.weights, job.weight_shift, job.bias_shift);
        }
        source_.declarations += "};\n";
    }

    void write_tape_gradients() {
        source_.declarations = "\nstatic __constant__ const TapedMatrix kMatrices[] = {\n";
        for (std::size_t layer = 0; layer < spec_.layers.size(); ++layer) {
            source_.declarations += fmt::format(
                "    {},\n", taped_matrix(layer, spec_.layers[layer], plan_.taped[layer], spec_.layers[layer].inputs));
        }
        source_.declarations += "};\n";
        source_.includes.emplace_back("training/tape_gradients.cuh");
        source_.body = fmt::format("    run_tape_gradients<{}>(args, kMatrices);\n", network_.bias_stride());
    }

    [[nodiscard]] bool splits_levels() const {
        const auto is_part = [](const device::LevelJob& job) { return job.parts > 1; };
        return stage_.kind != StageKind::gather && std::ranges::any_of(stage_.levels, is_part);
    }

    /// An encoding that says where in scratch the gradient of each grid's features lies.
    [[nodiscard]] std::string gradient_columns() const {
        if (!plan_.has_stage(StageKind::factor_gradients)) return "Encoding";
        std::string parts = fmt::format("Padding<{}, 0>", spec_.encoding.width);
        for (std::size_t grid = 0; grid < plan_.first_gathered.size(); ++grid)
            parts += fmt::format(", Grid<Table{}>", grid);
        return fmt::format("Concatenation<{}>", parts);
    }

    void write_scatter(std::string_view work, std::string_view last_argument) {
        over_levels("training/scatter.cuh",
                    fmt::format("{}<{}, {}, {}, {}{}>", work, stage_.threads, order(), gradient_columns(),
                                spec_.deterministic ? "FixedPointSums" : "FloatSums", last_argument));
    }

    void over_levels(std::string_view header, std::string_view work) {
        source_.declarations = fmt::format("\nstatic __device__ const LevelJob {}_jobs[] = {{\n", stage_.kernel);
        for (const device::LevelJob& job : stage_.levels) {
            source_.declarations += fmt::format("    {{{}, {}, {}, {}, {}, {}, {}}},\n", job.grid, job.level,
                                                job.feature, job.number, job.first_word, job.part, job.parts);
        }
        source_.declarations += "};\n";
        std::string tables;
        for (std::size_t grid = 0; grid < plan_.first_gathered.size(); ++grid) tables += fmt::format(", Table{}", grid);
        source_.includes.emplace_back(header);
        source_.body =
            fmt::format("    run_level_job<{}{}>(args, {}_jobs[blockIdx.y]);\n", work, tables, stage_.kernel);
    }

    const Spec& spec_;
    const Plan& plan_;
    const Stage& stage_;
    NetworkWriter network_;
    StageSource source_;
};

}  // namespace

StageSource stage_source(const Spec& spec, const Plan& plan, const Stage& stage) {
    return StageWriter(spec, plan, stage).write();
}

}  // namespace kiln::detail
