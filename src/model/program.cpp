#include "model/program.hpp"

#include "base/fail.hpp"
#include "base/integers.hpp"
#include "codegen/unit.hpp"
#include "model/views.hpp"
#include "plan/scratch.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

/// Keeps the counters inside a kernel within 32 bits.
constexpr std::int64_t kMostRowsPerLaunch = std::int64_t{1} << 24;

bool serves(Purpose purpose, const device::TrainArgs& args, bool feature_gradient) {
    switch (purpose) {
        case Purpose::always: break;
        case Purpose::loss: return args.with_loss;
        case Purpose::feature_gradient: return feature_gradient;
        case Purpose::param_gradients: return args.gradients != nullptr;
        case Purpose::input_gradient: return args.input_gradient.data != nullptr;
    }
    return true;
}

char* aligned_start(const Workspace& workspace) {
    const auto address = reinterpret_cast<std::uintptr_t>(workspace.data());
    return static_cast<char*>(workspace.data()) + (round_up(address, ScratchLayout::kAlignment) - address);
}

}  // namespace

Program::Program(const EngineState& engine, const Spec& spec, const Plan& plan)
    : plan_(plan), processor_(engine.processor("a kernel")), has_tables_(spec.n_params > n_matrix_params(spec)) {
    std::vector<std::string> entries;
    for (const Stage& stage : plan.stages) entries.push_back(stage.kernel);
    entries.emplace_back(kPackKernel);
    if (plan.is_training) entries.emplace_back(kClearKernel);
    const std::vector<LoadedKernel> kernels = processor_.load(engine.units().request(spec, plan), entries);

    for (std::size_t i = 0; i < plan.stages.size(); ++i) {
        const Stage& stage = plan.stages[i];
        const int per_sm = processor_.blocks_per_sm(kernels[i].function, stage.threads, stage.shared_bytes);
        stages_.push_back({kernels[i].function, std::int64_t{std::max(per_sm, 1)} * processor_.sm_count()});
        if (stage.weight_bytes != 0) wave_ = std::int64_t{processor_.sm_count()} * stage.threads;
    }
    pack_ = kernels[plan.stages.size()].function;
    if (plan.is_training) clear_ = kernels.back().function;
}

bool Program::wants_feature_gradient(const Call& call) const {
    return call.input_gradient.data != nullptr || (has_tables_ && call.common.gradients != nullptr);
}

bool Program::needs_workspace(const Call& call) const {
    return ScratchLayout(plan_, wants_feature_gradient(call)).is_needed();
}

void Program::run(const Call& call, const Workspace* workspace) const {
    const bool feature_gradient = wants_feature_gradient(call);
    const ScratchLayout scratch(plan_, feature_gradient);
    const std::int64_t rows = call.input.rows;
    std::int64_t chunk = kMostRowsPerLaunch;
    device::TrainArgs args = call.common;
    if (scratch.is_needed()) {
        if (workspace->bytes() < scratch.least_bytes()) {
            fail(ErrorKind::argument, "the workspace has {} bytes; this call needs at least {}, and is fastest with {}",
                 workspace->bytes(), scratch.least_bytes(), scratch.preferred_bytes());
        }
        chunk = scratch.chunk_rows(workspace->bytes(), std::min(rows, chunk), wave_);
        args.tape = aligned_start(*workspace);
        args.tile_slots = plan_.tile_slots;
    }
    if (scratch.has_columns()) {
        auto* columns = reinterpret_cast<float*>(aligned_start(*workspace) + scratch.columns_offset(chunk));
        args.output = {.data = columns, .row_stride = 1, .col_stride = chunk};
        args.input_sums = columns + plan_.float_columns * chunk;
    }

    if (device::ClearArgs clear = call.clear; clear.record != nullptr)
        launch_helper(clear_, clear.count / 4, 1, &clear, call.stream);
    args.batch_rows = rows;
    for (args.first_row = 0; args.first_row < rows; args.first_row += chunk) {
        args.rows = std::min<std::int64_t>(chunk, rows - args.first_row);
        args.covered_rows = plan_.is_training ? round_up(args.rows, scratch.granule()) : args.rows;
        args.input = kernel_view(call.input, args.first_row);
        if (call.common.row_max_level != nullptr) args.row_max_level = call.common.row_max_level + args.first_row;
        if (plan_.is_training) {
            args.signal = kernel_view(call.signal, args.first_row);
            args.pdf = kernel_view(call.pdf, args.first_row);
            args.input_gradient = kernel_view(call.input_gradient, args.first_row);
        } else {
            args.output = kernel_view(call.output, args.first_row);
        }
        for (std::size_t i = 0; i < stages_.size(); ++i) {
            if (serves(plan_.stages[i].purpose, args, feature_gradient)) run_stage(i, args, call.stream);
        }
    }
}

void Program::run_stage(std::size_t index, device::TrainArgs args, Stream stream) const {
    const Stage& stage = plan_.stages[index];
    const std::int64_t most_blocks = stages_[index].most_blocks;
    if (stage.weight_bytes != 0) {
        args.weights =
            static_cast<const char*>(args.weights) + plan_.matrices[stage.matrix].offset * plan_.element_bytes;
    }
    args.input_slot = stage.input_slot;
    args.output_slot = stage.output_slot;
    args.slope_slot = stage.slope_slot;

    std::int64_t across = std::min<std::int64_t>(divide_up(args.covered_rows, stage.team), most_blocks);
    std::int64_t down = 1;
    if (stage.kind == StageKind::tape_gradients) {
        // Each block ends by adding its whole square to the gradient, which a short run of rows would not repay.
        constexpr std::int64_t kLeastRows = 256;
        across = stage.parts;
        down = std::max<std::int64_t>(1, std::min<std::int64_t>(most_blocks / across, args.covered_rows / kLeastRows));
    } else if (stage.kind == StageKind::scatter) {
        // Few enough blocks a level that summing a small one locally pays, yet several levels' worth to a wave.
        constexpr std::int64_t kBlocksPerLevel = 64;
        across = std::min<std::int64_t>(divide_up(args.rows, stage.threads),
                                        std::max(kBlocksPerLevel, most_blocks / stage.parts));
        down = stage.parts;
    }
    void* arguments = plan_.is_training ? static_cast<void*>(&args) : static_cast<device::InferArgs*>(&args);
    processor_.launch(stages_[index].function,
                      {.grid = {static_cast<unsigned>(across), static_cast<unsigned>(down), 1},
                       .block = {static_cast<unsigned>(stage.threads), 1, 1},
                       .shared_bytes = static_cast<unsigned>(stage.shared_bytes),
                       .stream = stream},
                      &arguments);
}

void Program::launch_helper(cuda::Function function, std::int64_t elements, std::size_t jobs, void* arguments,
                            Stream stream) const {
    constexpr unsigned kThreads = 256;
    const auto blocks = std::clamp<std::int64_t>(divide_up(elements, kThreads), 1, 8LL * processor_.sm_count());
    processor_.launch(function,
                      {.grid = {static_cast<unsigned>(blocks), static_cast<unsigned>(jobs), 1},
                       .block = {kThreads, 1, 1},
                       .stream = stream},
                      &arguments);
}

void Program::pack(const device::PackJob* jobs, std::size_t count, std::int64_t largest, Stream stream) const {
    device::PackArgs args{jobs};
    if (count != 0) launch_helper(pack_, largest, count, &args, stream);
}

}  // namespace kiln::detail
