#include "model/program.hpp"

#include "base/fail.hpp"
#include "base/integers.hpp"
#include "codegen/unit.hpp"
#include "model/views.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

/// Keeps the counters inside a kernel within 32 bits.
constexpr std::int64_t kMostRowsPerLaunch = std::int64_t{1} << 24;

}  // namespace

Program::Program(const EngineState& engine, const Spec& spec, const Plan& plan)
    : spec_(spec), plan_(plan), processor_(engine.processor("a kernel")), scratch_(plan) {
    std::vector<std::string> entries;
    for (const Stage& stage : plan.stages) entries.push_back(stage.kernel);
    entries.emplace_back(kPackKernel);
    const std::vector<LoadedKernel> kernels = processor_.load(engine.request(spec, plan), entries);

    for (std::size_t i = 0; i < plan.stages.size(); ++i) {
        const Stage& stage = plan.stages[i];
        const int per_sm = processor_.blocks_per_sm(kernels[i].function, stage.threads, stage.shared_bytes);
        stages_.push_back({kernels[i].function, std::int64_t{std::max(per_sm, 1)} * processor_.sm_count()});
    }
    pack_ = kernels.back().function;
    working_copy_ = engine.backend().allocate(static_cast<std::size_t>(plan.working_elements * plan.element_bytes));
}

template <class Arguments>
void Program::launch(cuda::Function function, std::int64_t blocks, int threads, int shared_bytes, Stream stream,
                     Arguments arguments) const {
    void* pointer = &arguments;
    processor_.launch(function,
                      {.grid = {static_cast<unsigned>(blocks), 1, 1},
                       .block = {static_cast<unsigned>(threads), 1, 1},
                       .shared_bytes = static_cast<unsigned>(shared_bytes),
                       .stream = stream},
                      &pointer);
}

void Program::pack(const float* params, Stream stream) const {
    const auto copy = [&](std::int64_t from, std::int64_t to, device::PackArgs args) {
        constexpr int kThreads = 256;
        args.source = params + from;
        args.destination = static_cast<char*>(working_copy_.get()) + to * plan_.element_bytes;
        const auto blocks = std::min<std::int64_t>(divide_up(args.count, kThreads), 8LL * processor_.sm_count());
        launch(pack_, blocks, kThreads, 0, stream, args);
    };
    for (std::size_t i = 0; i < plan_.matrices.size(); ++i) {
        const Layer& layer = spec_.layers[i];
        const MatrixPlan& matrix = plan_.matrices[i];
        copy(layer.param_offset, matrix.offset,
             {.count = matrix.elements(),
              .rows = layer.outputs,
              .cols = layer.inputs,
              .padded_cols = matrix.inputs,
              .slab_rows = matrix.band_outputs,
              .slab_cols = matrix.slab_depth,
              .slab_stride = matrix.slab_stride});
    }
    const std::vector<const Encoding*> grids = grids_of(spec_.encoding);
    for (std::size_t i = 0; i < grids.size(); ++i) {
        const Grid& grid = std::get<Grid>(grids[i]->kind);
        copy(grid.param_offset, plan_.grids[i].offset, {.count = grid.n_params});
    }
}

void Program::infer(const ConstView& input, const ConstView& output, float max_level, const Workspace* workspace,
                    Stream stream) const {
    std::int64_t chunk = kMostRowsPerLaunch;
    char* scratch = nullptr;
    if (scratch_.is_needed()) {
        if (workspace->bytes() < scratch_.least_bytes()) {
            fail(ErrorKind::argument,
                 "the workspace has {} bytes; this model needs at least {}, and is fastest with {}", workspace->bytes(),
                 scratch_.least_bytes(), scratch_.preferred_bytes());
        }
        const std::int64_t wave = stages_.back().most_blocks * plan_.stages.back().threads;
        chunk = std::min(chunk, scratch_.chunk_rows(workspace->bytes(), wave));
        const auto address = reinterpret_cast<std::uintptr_t>(workspace->data());
        scratch = static_cast<char*>(workspace->data()) + (round_up(address, ScratchLayout::kAlignment) - address);
    }

    for (std::int64_t first_row = 0; first_row < input.rows; first_row += chunk) {
        device::InferArgs args{.input = kernel_view(input, first_row),
                               .output = kernel_view(output, first_row),
                               .rows = std::min(chunk, input.rows - first_row),
                               .params = working_copy_.get(),
                               .max_level = max_level};
        for (std::size_t i = 0; i < stages_.size(); ++i) {
            const Stage& stage = plan_.stages[i];
            args.scratch_in = args.scratch_out;
            args.scratch_out = scratch + scratch_.offset(i, chunk);
            if (stage.kind == StageKind::layer) {
                args.first_weight = plan_.matrices[static_cast<std::size_t>(stage.first_layer)].offset;
            }
            const auto blocks = std::min<std::int64_t>(divide_up(args.rows, stage.team), stages_[i].most_blocks);
            launch(stages_[i].function, blocks, stage.threads, stage.shared_bytes, stream, args);
        }
    }
}

}  // namespace kiln::detail
