#include "runtime/program.hpp"

#include "base/integers.hpp"
#include "runtime/views.hpp"
#include "stages/unit.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

bool serves(Purpose purpose, const device::TrainArgs& args, bool feature_gradient) {
    switch (purpose) {
        case Purpose::always: break;
        case Purpose::predictions: return args.with_loss || args.predictions.data != nullptr;
        case Purpose::feature_gradient: return feature_gradient;
        case Purpose::param_gradients: return args.gradients != nullptr;
        case Purpose::input_gradient: return args.input_gradient.data != nullptr;
        case Purpose::sorted_gradients: return args.is_sorted && args.gradients != nullptr;
        case Purpose::binned_rows: return args.is_sorted;
    }
    return true;
}

}  // namespace

Program::Program(const Processor& processor, const Plan& plan, const Kernels& kernels)
    : processor_(processor),
      plan_(plan),
      trains_tables_(plan.subgraph.trains_tables()),
      scratch_(plan),
      lean_scratch_(plan, false) {
    const PlanKernels named = kernels_of(plan);
    for (std::size_t i = 0; i < plan.stages.size(); ++i) {
        const Stage& stage = shape_of(plan.stages[i]);
        const cuda::Function function = kernels.at(named.distinct[named.of_stages[i]].entry).function;
        const int per_sm = processor.blocks_per_sm(function, stage.threads, stage.shared_bytes);
        stages_.push_back({function, std::int64_t{std::max(per_sm, 1)} * processor.sm_count()});
        if (std::visit([]<class Kind>(const Kind&) { return std::is_base_of_v<NetworkStage, Kind>; }, plan.stages[i]))
            wave_ = std::int64_t{processor.sm_count()} * stage.threads;
    }
}

std::int64_t Program::most_network_copies() const {
    constexpr std::int64_t kAmpleRows = std::int64_t{1} << 30;
    std::int64_t most = 0;
    for (std::size_t i = 0; i < stages_.size(); ++i) {
        // With fewer blocks, one segment may get more of those that are left over.
        const bool has_segments = std::holds_alternative<SegmentStage>(plan_.stages[i]);
        for (std::int64_t blocks = has_segments ? 1 : stages_[i].most_blocks; blocks <= stages_[i].most_blocks;
             ++blocks)
            most = std::max(most, grid_size(plan_.stages[i], {kAmpleRows, kAmpleRows, blocks}).network_copies);
    }
    return most;
}

bool Program::needs_feature_gradient(const ByRole<View>& views, const device::TrainArgs& args) const {
    return views[Role::input_gradient].data != nullptr || (trains_tables_ && args.gradients != nullptr);
}

std::int64_t Program::open(device::TrainArgs& args, bool feature_gradient, std::span<char> workspace,
                           std::int64_t rows) const {
    const ScratchLayout& scratch = feature_gradient ? scratch_ : lean_scratch_;
    args.covering = {static_cast<int>(scratch.granule()), plan_.tile_stride()};
    if (plan_.gain_offset) {
        const char* gains = static_cast<const char*>(args.weights) + *plan_.gain_offset * plan_.element_bytes;
        args.gains = {reinterpret_cast<const int*>(gains), static_cast<int>(plan_.subgraph.layers.size())};
    }
    const std::int64_t most_rows = kMostRowsPerLaunch / plan_.instance_granule * plan_.instance_granule;
    if (!scratch.is_used(workspace.size(), rows)) return most_rows;
    const std::int64_t chunk = scratch.chunk_rows(workspace.size(), std::min(rows, most_rows), wave_);
    place_scratch(args, scratch, ScratchLayout::aligned(workspace.data()), chunk);
    return chunk;
}

void Program::set_views(device::TrainArgs& args, const ByRole<View>& views, std::int64_t first_row) const {
    args.input = kernel_view(views[Role::input], first_row);
    (plan_.is_training() ? args.predictions : args.output) = kernel_view(views[Role::output], first_row);
    if (!plan_.is_training()) return;
    args.signal = kernel_view(views[Role::signal], first_row);
    args.pdf = kernel_view(views[Role::pdf], first_row);
    args.input_gradient = kernel_view(views[Role::input_gradient], first_row);
    args.direction = kernel_view(views[Role::direction], first_row);
    args.first_order = kernel_view(views[Role::first_order], first_row);
    // A row's weight stands for each of its columns. A row whose outputs are wanted is never silent.
    const device::MatrixView weights{.data = const_cast<float*>(args.row_weights), .row_stride = 1};
    args.voices = args.with_loss ? weights : args.predictions.data == nullptr ? args.signal : device::MatrixView{};
}

void Program::run(const ByRole<View>& views, device::SegmentArgs& args, std::span<char> workspace,
                  Stream stream) const {
    const std::int64_t rows = views[Role::input].rows;
    const bool feature_gradient = needs_feature_gradient(views, args);
    const std::int64_t chunk = open(args, feature_gradient, workspace, rows);
    for (std::int64_t first = 0; first < rows; first += chunk) {
        args.rows = static_cast<int>(std::min<std::int64_t>(chunk, rows - first));
        if (args.first_row != 0) args.overwritten = {};
        args.is_sorted = plan_.sorted_bytes != 0 && args.sorted != nullptr &&
                         (args.rows >= plan_.least_sorted_rows || args.overwritten.size() != 0);
        set_views(args, views, first);
        run_chunk(args, nullptr, args.rows, feature_gradient, stream);
        skip_rows(args, args.rows);
    }
}

void Program::run(const ByRole<View>& views, device::SegmentArgs& args, device::InstanceArgs instances,
                  std::span<char> workspace, Stream stream) const {
    const int places = instances.n_places;
    const bool feature_gradient = needs_feature_gradient(views, args);
    const auto chunk = static_cast<int>(open(args, feature_gradient, workspace, places));
    args.rows = static_cast<int>(views[Role::input].rows);
    set_views(args, views, 0);
    for (; instances.first_place < places; instances.first_place += chunk) {
        instances.n_places = std::min(chunk, places - instances.first_place);
        run_chunk(args, &instances, instances.n_places, feature_gradient, stream);
    }
}

void Program::place_scratch(device::TrainArgs& args, const ScratchLayout& scratch, char* start,
                            std::int64_t chunk) const {
    args.tape = start;
    args.tile_slots = plan_.tile_slots;
    args.gathered = start + scratch.gathered_offset(chunk);
    args.sorted = start + scratch.sorted_offset(chunk);
    args.scratch_rows = chunk;
    if (!scratch.has_columns()) return;
    auto* columns = reinterpret_cast<float*>(start + scratch.columns_offset(chunk));
    const std::int64_t stride = chunk * plan_.tile_stride();
    args.output = {.data = columns, .row_stride = 1, .col_stride = stride};
    args.input_sums = columns + plan_.float_columns * stride;
    if (plan_.is_second_order() && !plan_.subgraph.layers.empty())
        args.tangent_units = args.input_sums + plan_.subgraph.n_inputs * stride;
}

void Program::run_chunk(device::SegmentArgs& args, device::InstanceArgs* instances, int rows, bool feature_gradient,
                        Stream stream) const {
    args.covered_rows = plan_.is_training() ? round_up(rows, args.covering.granule) * plan_.tile_stride() : rows;
    const void* const weights = args.weights;
    const int earlier_copies = args.partials.network_copies;
    for (std::size_t i = 0; i < stages_.size(); ++i) {
        const Stage& stage = shape_of(plan_.stages[i]);
        if (!serves(stage.purpose, args, feature_gradient)) continue;
        const GridSize size =
            grid_size(plan_.stages[i], {rows, args.covered_rows, stages_[i].most_blocks, args.is_sorted});
        if (size.across == 0) continue;
        args.weights = weights;
        std::visit([&](const auto& kind) { kind.set_arguments(plan_, args); }, plan_.stages[i]);
        args.partials.network_copies += static_cast<int>(size.network_copies);
        args.blocks = size.segments;
        void* arguments[] = {static_cast<device::InferArgs*>(&args),
                             instances};  // Each kernel takes as much of them as it needs.
        processor_.launch(stages_[i].function,
                          {.grid = {static_cast<unsigned>(size.across), static_cast<unsigned>(size.down), 1},
                           .block = {static_cast<unsigned>(stage.threads), 1, 1},
                           .shared_bytes = static_cast<unsigned>(stage.shared_bytes),
                           .stream = stream,
                           .awaits_previous_launch = plan_.architecture.overlapped_launches},
                          arguments);
    }
    args.weights = weights;
    args.partials.network_copies = earlier_copies;
}

}  // namespace kiln::detail
