#include "model/model_state.hpp"

#include "base/access.hpp"
#include "base/fail.hpp"
#include "model/views.hpp"
#include "plan/scratch.hpp"
#include "reference/evaluate.hpp"
#include "reference/gradients.hpp"

#include <algorithm>
#include <cmath>

namespace kiln::detail {
namespace {

std::span<float> floats_of(const Buffer& buffer) {
    return {buffer.data<float>(), buffer.bytes() / sizeof(float)};
}

void check_max_level(float max_level) {
    if (std::isnan(max_level)) fail(ErrorKind::argument, "max_level is NaN; expected a fraction of the levels");
}

device::TrainArgs common_arguments(const WorkingCopies::Copy& copy, const auto& options) {
    device::TrainArgs args;
    args.weights = copy.matrices.get();
    args.tables = copy.tables.get();
    args.max_level = options.max_level;
    args.row_max_level = options.row_max_level;
    return args;
}

}  // namespace

std::vector<float> download_floats(const Buffer& buffer, Stream stream) {
    std::vector<float> values(buffer.bytes() / sizeof(float));
    buffer.download(values, {.stream = stream});
    return values;
}

ModelState::ModelState(const Engine& owner, const Config& description)
    : engine(owner),
      config(description),
      spec(*Access::state(config)),
      processor(Access::state(engine)->backend().processor()),
      params(engine, static_cast<std::size_t>(spec.n_params) * sizeof(float)) {
    if (processor == nullptr) return;
    for (Pass* pass : {&inference_, &training_}) {
        pass->plan = Access::state(engine)->units().plan(spec, processor->architecture(), pass == &training_);
        pass->workspace_bytes = ScratchLayout(pass->plan).preferred_bytes();
    }
}

void ModelState::refuse_while_capturing(Stream stream) const {
    if (processor != nullptr && processor->is_capturing(stream)) {
        fail(ErrorKind::argument,
             "this call must load or allocate, which a capturing stream cannot; call prepare for this pass, with the "
             "stream, before the capture begins");
    }
}

const Program& ModelState::prepared(Pass& pass, Stream stream) {
    if (pass.is_prepared.load(std::memory_order_acquire)) return *pass.program;
    const std::lock_guard lock(preparing_);
    if (pass.is_prepared) return *pass.program;
    refuse_while_capturing(stream);
    const EngineState& owner = *Access::state(engine);
    pass.program = std::make_unique<Program>(owner, spec, pass.plan);
    if (!copies_) copies_.emplace(owner.backend(), spec, inference_.plan, params.data<float>());
    if (&pass == &training_) {
        copies_->add_training(training_.plan);
        spare_record_.emplace(engine, sizeof(device::StepRecord));
    }
    copies_->refresh_all(*pass.program, false, stream);
    engine.synchronize({stream});  // The next call may come on another stream.
    pass.is_prepared.store(true, std::memory_order_release);
    return *pass.program;
}

const Program* ModelState::any_program() const {
    return inference_.is_prepared  ? inference_.program.get()
           : training_.is_prepared ? training_.program.get()
                                   : nullptr;
}

Workspace ModelState::new_workspace(const Pass& pass, Stream stream) const {
    refuse_while_capturing(stream);
    return {engine, pass.workspace_bytes};
}

void ModelState::prepare(const PrepareOptions& options) {
    const bool trains = options.passes.train || options.passes.backward;
    if (trains) gradients(options.stream);
    for (Pass* pass : {&inference_, &training_}) {
        if (processor == nullptr || !(pass == &training_ ? trains : options.passes.infer)) continue;
        prepared(*pass, options.stream);
        if (pass->workspace_bytes == 0 || options.own_workspace) continue;
        pass->workspaces.reserve(options.stream, [&] { return new_workspace(*pass, options.stream); });
    }
}

std::size_t ModelState::workspace_bytes(const Passes& passes) const {
    return std::max(passes.infer ? inference_.workspace_bytes : 0,
                    passes.train || passes.backward ? training_.workspace_bytes : 0);
}

void ModelState::run(Pass& pass, const Call& call, const Workspace* workspace) {
    if (workspace != nullptr || !pass.program->needs_workspace(call)) {
        pass.program->run(call, workspace);
    } else {
        pass.workspaces.use(
            call.stream, [&] { return new_workspace(pass, call.stream); },
            [&](const Workspace& kept) { pass.program->run(call, &kept); });
    }
}

void ModelState::evaluate(const ConstView& input, const View& output, const InferOptions& options, bool averaged) {
    check_input(spec, input);
    check_written(output, "output", input.rows, spec.n_outputs);
    check_max_level(options.max_level);
    if (output.rows == 0 || output.cols == 0) return;
    if (processor == nullptr) {
        reference::evaluate(spec, floats_of(weights(averaged)), input, output, options.max_level,
                            options.row_max_level);
        return;
    }
    prepared(inference_, options.stream);
    const WorkingCopies::Copy& copy = averaged ? copies_->for_infer() : copies_->for_forward();
    run(inference_,
        {.input = input, .output = output, .common = common_arguments(copy, options), .stream = options.stream},
        options.workspace);
}

void ModelState::differentiate(const GradientCall& call) {
    const BackwardOptions& options = call.options;
    const std::int64_t rows = call.input.rows;
    const bool with_loss = call.record != nullptr;
    check_input(spec, call.input);
    check_read(call.signal, with_loss ? "target" : "output gradient", rows, spec.n_outputs);
    if (is_given(call.pdf)) check_read(call.pdf, "pdf", rows, spec.n_outputs);
    if (is_given(options.input_gradient)) check_written(options.input_gradient, "input gradient", rows, spec.n_inputs);
    check_max_level(options.max_level);
    if (processor == nullptr) return differentiate_on_cpu(call);

    prepared(training_, options.stream);
    Call launch{.input = call.input,
                .signal = call.signal,
                .pdf = call.pdf,
                .input_gradient = options.input_gradient,
                .common = common_arguments(copies_->for_training(), options),
                .stream = options.stream};
    device::TrainArgs& args = launch.common;
    args.gradients = options.gradients == Gradients::skip ? nullptr : gradients(options.stream).data<float>();
    args.record = with_loss ? call.record : spare_record_->data<device::StepRecord>();
    args.with_loss = with_loss;
    args.huber_delta = call.huber_delta;
    if (with_loss) args.weight = static_cast<float>(1 / std::max(1.0, static_cast<double>(rows) * spec.n_outputs));
    const bool overwrites = options.gradients == Gradients::overwrite;
    if (overwrites || with_loss) launch.clear = {args.gradients, overwrites ? spec.n_params : 0, args.record};
    run(training_, launch, options.workspace);
}

void ModelState::differentiate_on_cpu(const GradientCall& call) {
    const BackwardOptions& options = call.options;
    const std::span<float> sums =
        options.gradients == Gradients::skip ? std::span<float>() : floats_of(gradients(nullptr));
    if (options.gradients == Gradients::overwrite) std::ranges::fill(sums, 0.0F);
    std::optional<Spec> edited;
    if (call.record != nullptr && call.huber_delta != spec.loss.delta)
        edited.emplace(spec).loss.delta = call.huber_delta;
    const double loss = reference::backward(edited ? *edited : spec, floats_of(params),
                                            {.input = call.input,
                                             .signal = call.signal,
                                             .with_loss = call.record != nullptr,
                                             .pdf = call.pdf,
                                             .max_level = options.max_level,
                                             .row_max_level = options.row_max_level},
                                            sums, options.input_gradient);
    if (call.record == nullptr) return;
    // As on a GPU, a loss that is not finite spoils the gradients, where a later, separate optimizer step will see it.
    if (!std::isfinite(loss) && !sums.empty()) sums[0] = std::numeric_limits<float>::quiet_NaN();
    const bool finite = std::isfinite(loss) && std::ranges::all_of(sums, [](float sum) { return std::isfinite(sum); });
    *call.record = {static_cast<float>(loss), finite ? 0U : 1U};
}

void ModelState::refresh(Stream stream, bool load, bool reset_averages) {
    if (processor == nullptr) {
        if (averages_ && reset_averages) std::ranges::copy(floats_of(params), averages_->data<float>());
        return;
    }
    const Program* program = any_program();
    if (program == nullptr && load) program = &prepared(inference_, stream);
    if (program != nullptr) copies_->refresh_all(*program, reset_averages, stream);
}

void ModelState::refresh_after_step(Stream stream) const {
    if (processor != nullptr) copies_->refresh_after_step(*training_.program, stream);
}

Buffer& ModelState::gradients(Stream stream) {
    const std::lock_guard lock(preparing_);
    if (!gradients_) {
        refuse_while_capturing(stream);
        gradients_.emplace(engine, std::vector<float>(static_cast<std::size_t>(spec.n_params)));
    }
    return *gradients_;
}

Buffer& ModelState::start_averaging(Stream stream) {
    const std::lock_guard lock(preparing_);
    if (averages_) return *averages_;
    if (processor != nullptr) prepared(training_, stream);
    Buffer averages(engine, params.bytes());
    if (processor != nullptr) copies_->add_averages(averages.data<float>());
    averages_ = std::move(averages);
    refresh(stream, false);
    engine.synchronize({stream});
    return *averages_;
}

std::vector<TableMirror> ModelState::table_mirrors() const {
    return copies_ ? copies_->table_mirrors() : std::vector<TableMirror>();
}

}  // namespace kiln::detail
