#include "runtime/program.hpp"

#include "base/fail.hpp"
#include "base/integers.hpp"
#include "plan/launch_shapes.hpp"
#include "runtime/views.hpp"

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
    }
    return true;
}

char* aligned_start(std::span<char> workspace) {
    const auto address = reinterpret_cast<std::uintptr_t>(workspace.data());
    return workspace.data() + (round_up(address, ScratchLayout::kAlignment) - address);
}

}  // namespace

Program::Program(const Backend& backend, const Housekeeping& housekeeping, const Spec& spec, const Plan& plan,
                 const Kernels& kernels, Stream stream)
    : spec_(spec),
      plan_(plan),
      processor_(*backend.processor()),
      housekeeping_(housekeeping),
      has_tables_(spec.n_params > n_network_params(spec)),
      scratch_(plan),
      lean_scratch_(plan, false) {
    for (const Stage& stage : plan.stages) {
        const cuda::Function function = kernels.at(stage.kernel).function;
        const int per_sm = processor_.blocks_per_sm(function, stage.threads, stage.shared_bytes);
        stages_.push_back({function, std::int64_t{std::max(per_sm, 1)} * processor_.sm_count()});
        if (stage.weight_bytes != 0) wave_ = std::int64_t{processor_.sm_count()} * stage.threads;
    }
    if (plan.is_training() && spec.deterministic) make_partials(backend, stream);
}

void Program::make_partials(const Backend& backend, Stream stream) {
    std::int64_t copies = 0;
    for (std::size_t i = 0; i < stages_.size(); ++i)
        copies = std::max(copies, most_network_copies(spec_, plan_.stages[i], stages_[i].most_blocks));
    partials_.network_stride = round_up(n_network_params(spec_), 32);
    const std::int64_t network_floats = copies * partials_.network_stride;
    const std::int64_t bounds = std::int64_t{plan_.fixed_point_levels} * device::kBoundSlices;
    const auto bytes = static_cast<std::size_t>(network_floats + bounds + 2 * plan_.fixed_point_words) * sizeof(float);
    partials_memory_ = backend.allocate(bytes);
    partials_.network = static_cast<float*>(partials_memory_.get());
    partials_.bounds = partials_.network + network_floats;
    partials_.tables = reinterpret_cast<unsigned long long*>(partials_.bounds + bounds);
    backend.clear(partials_memory_.get(), bytes, stream);
}

bool Program::wants_feature_gradient(const Call& call) const {
    return call.input_gradient.data != nullptr || (has_tables_ && call.common.gradients != nullptr);
}

const ScratchLayout& Program::scratch_for(const Call& call) const {
    return wants_feature_gradient(call) ? scratch_ : lean_scratch_;
}

void Program::run(const Call& call, std::span<char> workspace) const {
    const std::int64_t rows = call.input.rows;
    const std::size_t bytes = workspace.size();
    const ScratchLayout& scratch = scratch_for(call);
    if (bytes < scratch.least_bytes()) {
        fail(ErrorKind::argument, "the workspace has {} bytes; this call needs at least {}, and is fastest with {}",
             bytes, scratch.least_bytes(), scratch.preferred_bytes());
    }

    std::int64_t chunk = kMostRowsPerLaunch;
    device::TrainArgs args = call.common;
    if (scratch.is_needed()) {
        chunk = scratch.chunk_rows(bytes, std::min(rows, chunk), wave_);
        char* const start = aligned_start(workspace);
        args.tape = start;
        args.tile_slots = plan_.tile_slots;
        args.gathered = start + scratch.gathered_offset(chunk);
        args.gathered_rows = chunk;
        if (scratch.has_columns()) {
            auto* columns = reinterpret_cast<float*>(start + scratch.columns_offset(chunk));
            const std::int64_t stride = chunk * plan_.tile_stride();
            args.output = {.data = columns, .row_stride = 1, .col_stride = stride};
            args.input_sums = columns + plan_.float_columns * stride;
            if (plan_.tile_stride() == 2 && !spec_.layers.empty())
                args.tangent_units = args.input_sums + spec_.n_inputs * stride;
        }
    }

    if (call.clear.record != nullptr) housekeeping_.clear(call.clear, call.stream);
    args.partials = partials_;
    if (plan_.gain_offset) {
        const char* gains = static_cast<const char*>(call.common.weights) + *plan_.gain_offset * plan_.element_bytes;
        args.gains = {reinterpret_cast<const int*>(gains), static_cast<int>(spec_.layers.size())};
    }
    args.batch_rows = rows;
    for (args.first_row = 0; args.first_row < rows; args.first_row += chunk) {
        args.rows = static_cast<int>(std::min<std::int64_t>(chunk, rows - args.first_row));
        args.covered_rows = plan_.is_training()
                                ? round_up(args.rows, static_cast<int>(scratch.granule())) * plan_.tile_stride()
                                : args.rows;
        run_chunk(call, {args, {}});
    }
}

void Program::run_chunk(const Call& call, device::SegmentArgs args) const {
    args.input = kernel_view(call.input, args.first_row);
    if (args.row_max_level != nullptr) args.row_max_level += args.first_row;
    (plan_.is_training() ? args.predictions : args.output) = kernel_view(call.output, args.first_row);
    args.signal = kernel_view(call.signal, args.first_row);
    args.pdf = kernel_view(call.pdf, args.first_row);
    args.input_gradient = kernel_view(call.input_gradient, args.first_row);
    args.direction = kernel_view(call.direction, args.first_row);
    args.first_order = kernel_view(call.first_order, args.first_row);
    for (std::size_t i = 0; i < stages_.size(); ++i) {
        const Stage& stage = plan_.stages[i];
        if (!serves(stage.purpose, args, wants_feature_gradient(call))) continue;
        const std::int64_t first = stage.weight_bytes != 0 ? plan_.matrices[stage.matrix].offset : 0;
        args.weights = static_cast<const char*>(call.common.weights) + first * plan_.element_bytes;
        run_stage(i, args, call.stream);
    }
}

void Program::run_stage(std::size_t index, device::SegmentArgs& args, Stream stream) const {
    const Stage& stage = plan_.stages[index];
    args.input_slot = stage.input_slot;
    args.output_slot = stage.output_slot;
    args.slope_slot = stage.slope_slot;
    if (stage.kind == StageKind::layer) args.layer = static_cast<int>(plan_.matrices[stage.matrix].layer);
    const GridSize size = grid_size(spec_, stage, stages_[index].most_blocks, args.rows, args.covered_rows);
    if (size.across == 0) return;
    args.partials.network_copies += static_cast<int>(network_copies(stage, size));
    args.blocks = size.segments;
    void* arguments = static_cast<device::InferArgs*>(&args);  // Each kernel takes as much of them as it needs.
    processor_.launch(stages_[index].function,
                      {.grid = {static_cast<unsigned>(size.across), static_cast<unsigned>(size.down), 1},
                       .block = {static_cast<unsigned>(stage.threads), 1, 1},
                       .shared_bytes = static_cast<unsigned>(stage.shared_bytes),
                       .stream = stream,
                       .awaits_previous_launch = processor_.architecture().overlapped_launches},
                      &arguments);
}

}  // namespace kiln::detail
