#include <kiln/model.hpp>

#include "base/access.hpp"
#include "base/fail.hpp"
#include "config/initial_params.hpp"
#include "model/program.hpp"
#include "model/stream_workspaces.hpp"
#include "model/views.hpp"
#include "reference/evaluate.hpp"

#include <atomic>
#include <cmath>

namespace kiln {
namespace detail {

struct ModelState {
    ModelState(const Engine& owner, const Config& description)
        : engine(owner),
          config(description),
          spec(*Access::state(config)),
          processor(Access::state(engine)->backend().processor()),
          params(engine, static_cast<std::size_t>(spec.n_params) * sizeof(float)) {
        if (processor == nullptr) return;
        plan = Access::state(engine)->plan(spec, processor->architecture());
        workspace_bytes = ScratchLayout(plan).preferred_bytes();
    }

    /// Loads the kernels and fills their working copy, unless that has been done.
    const Program& prepared(Stream stream) {
        if (is_prepared.load(std::memory_order_acquire)) return *program;
        const std::lock_guard lock(preparing);
        if (!is_prepared) {
            refuse_while_capturing(stream);
            program = std::make_unique<Program>(*Access::state(engine), spec, plan);
            program->pack(params.data<float>(), stream);
            engine.synchronize({stream});  // The next call may come on another stream.
            is_prepared.store(true, std::memory_order_release);
        }
        return *program;
    }

    [[nodiscard]] auto workspace_allocator(Stream stream) const {
        return [this, stream] {
            refuse_while_capturing(stream);
            return Workspace(engine, workspace_bytes);
        };
    }

    void refuse_while_capturing(Stream stream) const {
        if (processor->is_capturing(stream)) {
            fail(ErrorKind::argument,
                 "this call must load or allocate, which a capturing stream cannot; call prepare with the stream "
                 "before the capture begins");
        }
    }

    Engine engine;
    Config config;
    const Spec& spec;
    const Processor* processor;  ///< Null on the cpu device, which needs none of what follows `params`.
    Buffer params;
    Plan plan;
    std::size_t workspace_bytes = 0;
    std::mutex preparing;
    std::atomic<bool> is_prepared = false;
    std::unique_ptr<Program> program;
    StreamWorkspaces workspaces;
};

}  // namespace detail

Model::Model(const Engine& engine, const Config& config, const ModelOptions& options)
    : state_(std::make_shared<detail::ModelState>(engine, config)) {
    const std::uint64_t seed = options.seeding == Seeding::trainer ? detail::trainer_seed(options.seed) : options.seed;
    set_params(detail::initial_params(state_->spec, seed));
}

const Config& Model::config() const {
    return state_->config;
}

void Model::prepare(const PrepareOptions& options) const {
    if (state_->processor == nullptr || !options.passes.infer) return;
    state_->prepared(options.stream);
    if (state_->workspace_bytes != 0) {
        state_->workspaces.reserve(options.stream, state_->workspace_allocator(options.stream));
    }
}

void Model::infer(const ConstView& input, const View& output, const InferOptions& options) const {
    detail::ModelState& state = *state_;
    detail::check_views(state.spec, input, output);
    if (std::isnan(options.max_level)) detail::fail(ErrorKind::argument, "max_level is NaN; expected a fraction");
    if (output.rows == 0 || output.cols == 0) return;

    if (state.processor == nullptr) {
        const std::span params(state.params.data<const float>(), static_cast<std::size_t>(state.spec.n_params));
        detail::reference::evaluate(state.spec, params, input, output, options.max_level);
        return;
    }
    const detail::Program& program = state.prepared(options.stream);
    if (options.workspace != nullptr || state.workspace_bytes == 0) {
        program.infer(input, output, options.max_level, options.workspace, options.stream);
    } else {
        state.workspaces.use(options.stream, state.workspace_allocator(options.stream),
                             [&](const Workspace& workspace) {
                                 program.infer(input, output, options.max_level, &workspace, options.stream);
                             });
    }
}

std::size_t Model::workspace_bytes(const Passes& passes) const {
    return passes.infer ? state_->workspace_bytes : 0;
}

std::vector<float> Model::params(const StreamOptions& options) const {
    std::vector<float> values(static_cast<std::size_t>(state_->spec.n_params));
    state_->params.download(values, {.stream = options.stream});
    return values;
}

void Model::set_params(std::span<const float> params, const StreamOptions& options) {
    if (std::cmp_not_equal(params.size(), state_->spec.n_params)) {
        detail::fail(ErrorKind::argument, "the model has {} parameters, but was given {}", state_->spec.n_params,
                     params.size());
    }
    state_->params.upload(params, {.stream = options.stream});
    if (state_->is_prepared) {
        sync_params(options.stream);
        state_->engine.synchronize(options);
    }
}

float* Model::params_data() {
    return state_->params.data<float>();
}

void Model::sync_params(Stream stream) {
    if (state_->processor != nullptr) state_->prepared(stream).pack(params_data(), stream);
}

}  // namespace kiln
