#include "model/model_state.hpp"

#include "base/access.hpp"
#include "base/fail.hpp"
#include "codegen/embedded_source.hpp"
#include "config/initial_params.hpp"

#include <algorithm>
#include <bit>

namespace kiln::detail {

std::vector<float> download_floats(const Buffer& buffer, Stream stream) {
    std::vector<float> values(buffer.bytes() / sizeof(float));
    buffer.download(values, {.stream = stream});
    return values;
}

ModelState::ModelState(const Engine& owner, const Config& description, float* memory)
    : engine(owner),
      config(description),
      spec(*Access::state(config)),
      backend(Access::state(engine)->backend()),
      processor(backend.processor()),
      params(backend, spec.n_params, memory) {
    if (processor == nullptr) return;
    for (const Operation operation : {Operation::inference, Operation::training, Operation::second_order}) {
        Pass& pass = pass_of(operation);
        pass.plan = Access::state(engine)->units().plan(operation, spec, processor->architecture());
        pass.workspace_bytes = ScratchLayout(pass.plan).preferred_bytes();
    }
}

void ModelState::initialize(std::uint64_t seed, Stream stream) {
    const bool defers = processor != nullptr && params.is_owned() && spec.n_params > n_network_params(spec);
    params.upload(defers ? initial_network_params(spec, seed) : initial_params(spec, seed),
                  params.is_owned() ? backend.own_stream() : stream);
    untrainable_start = new_model_problem(spec);
    if (defers) grid_seed_ = seed;
}

void ModelState::skip_initializing() {
    const std::lock_guard lock(preparing_);
    grid_seed_.reset();
    untrainable_start.clear();
}

const DeviceFloats& ModelState::weights(bool averaged) {
    const std::lock_guard lock(preparing_);
    if (grid_seed_) {
        // Only the grids: a layer may have been set since.
        const std::vector<float> initial = initial_params(spec, *grid_seed_);
        const auto first = static_cast<std::size_t>(n_network_params(spec));
        backend.upload(params.data() + first, initial.data() + first, (initial.size() - first) * sizeof(float),
                       backend.own_stream());
        grid_seed_.reset();
    }
    return vector_of(averaged);
}

std::vector<float> ModelState::download_network(bool averaged, Stream stream) const {
    return vector_of(averaged).download(stream, static_cast<std::size_t>(n_network_params(spec)));
}

void ModelState::refuse_while_capturing(Stream stream) const {
    if (processor != nullptr && processor->is_capturing(stream)) {
        fail(ErrorKind::argument,
             "this call must load or allocate, which a capturing stream cannot; call prepare for this pass, with the "
             "stream, before the capture begins");
    }
}

ModelState::Pass& ModelState::prepared(Operation operation, Stream stream) {
    Pass& pass = pass_of(operation);
    if (!pass.is_prepared.load(std::memory_order_acquire)) load(operation, {}, stream);
    return pass;
}

Kernels ModelState::prepare_with_optimizer(Stream stream) {
    if (processor == nullptr) return {};
    return load(Operation::training, {Access::state(engine)->units().optimizer(spec, processor->architecture())},
                stream);
}

Kernels ModelState::load(Operation operation, std::vector<Unit> others, Stream stream) {
    const std::lock_guard lock(preparing_);
    Pass& pass = pass_of(operation);
    const Units& units = Access::state(engine)->units();
    if (pass.is_prepared) return processor->load(std::move(others));
    refuse_while_capturing(stream);
    std::vector<Unit> needed;
    if (operation == Operation::embedded) {
        pass.plan = units.plan(operation, spec, processor->architecture());
        embedded_layout_ = embedded_layout(spec, pass.plan);
    } else {
        needed = units.stages(spec, pass.plan);
    }
    std::ranges::move(others, std::back_inserter(needed));
    if (!housekeeping_) needed.push_back(units.housekeeping(spec, processor->architecture()));
    Kernels kernels = processor->load(std::move(needed));
    install(operation, kernels, stream);
    return kernels;
}

void ModelState::install(Operation operation, const Kernels& kernels, Stream stream) {
    Pass& pass = pass_of(operation);
    const Housekeeping& housekeeping = housekeeping_ ? *housekeeping_ : housekeeping_.emplace(*processor, kernels);
    if (grid_seed_) {
        housekeeping.initialize_grids(spec, params.data(), *grid_seed_, stream);
        engine.synchronize({stream});
        grid_seed_.reset();
    }
    if (operation != Operation::embedded)
        pass.program = std::make_unique<Program>(backend, housekeeping, spec, pass.plan, kernels, stream);
    if (pass.plan.is_training() && !spare_record_) spare_record_.emplace(engine, sizeof(device::StepRecord));
    if (operation == Operation::training) (void)unit_gradient(0, 0, stream);
    {
        const std::lock_guard changing(copies_mutex_);
        if (!has_copies_) copies_.emplace(backend, spec, pass_of(Operation::inference).plan, stream);
        if (operation != Operation::inference) copies_->add(pass.plan, stream);
    }
    if (!has_copies_) {
        copies_->refresh_all(housekeeping, params.data(), false, stream);
    } else if (operation != Operation::inference) {
        copies_->refresh_newest(housekeeping, params.data(), stream);
    }
    engine.synchronize({stream});  // The next call may come on another stream.
    has_copies_ = true;
    pass.is_prepared.store(true, std::memory_order_release);
}

WorkingCopies::Copy ModelState::copy_of(Operation operation, bool averaged) {
    const std::lock_guard lock(copies_mutex_);
    return copies_->of(operation, averaged);
}

void ModelState::prepare(const PrepareOptions& options) {
    const Passes& passes = options.passes;
    if (passes.train || ((passes.backward || passes.second) && !options.own_gradients)) gradients(options.stream);
    if (processor == nullptr) return;
    for (const Operation operation : operations_of(passes)) prepared(operation, options.stream);
    const std::size_t bytes = workspace_bytes(passes, options.max_rows);
    if (bytes != 0 && !options.own_workspace)
        Access::state(engine)->scratch().reserve(backend, scratch_, options.stream, bytes);
}

std::size_t ModelState::workspace_bytes(const Passes& passes, std::int64_t max_rows) const {
    if (max_rows < 0) fail(ErrorKind::argument, "max_rows is {}; expected a count of rows, or 0 for any", max_rows);
    std::size_t most = 0;
    for (const Operation operation : operations_of(passes)) {
        const Pass& pass = passes_[static_cast<std::size_t>(operation)];
        const std::size_t for_rows = max_rows != 0 ? ScratchLayout(pass.plan).bytes_for(max_rows) : SIZE_MAX;
        most = std::max(most, std::min(pass.workspace_bytes, for_rows));
    }
    return most;
}

void ModelState::run(Operation operation, bool averaged, Call call, const Workspace* workspace) {
    Pass& pass = prepared(operation, call.stream);
    const Program& program = *pass.program;
    const WorkingCopies::Copy copy = copy_of(operation, averaged);
    const bool keeps_its_copy = is_averaging_ || (operation == Operation::inference && averaged);
    if (!keeps_its_copy && averages_weights(spec.optimizer) && processor->is_capturing(call.stream))
        graph_reads_only_copy_ = true;
    call.common.weights = copy.matrices;
    call.common.tables = copy.tables;
    if (pass.plan.is_training() && call.common.record == nullptr)
        call.common.record = spare_record_->data<device::StepRecord>();
    if (call.clear.count != 0 || call.common.with_loss) call.clear.record = call.common.record;

    if (workspace != nullptr) return program.run(call, {static_cast<char*>(workspace->data()), workspace->bytes()});
    const ScratchLayout& layout = program.scratch_for(call);
    if (!layout.is_needed()) return program.run(call, {});
    const auto bytes_for = [&](std::int64_t rows) { return std::min(pass.workspace_bytes, layout.bytes_for(rows)); };
    const std::size_t bytes = bytes_for(call.input.rows);
    // Growing by powers of two, all the blocks that a model has had are less than twice the last.
    const auto ample_rows = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(call.input.rows)));
    const ScratchPool::Need need{bytes, bytes_for(ample_rows), processor->is_capturing(call.stream)};
    ScratchPool::Block& block = Access::state(engine)->scratch().take(backend, scratch_, call.stream, need);
    const std::lock_guard lock(block.queueing);
    // The rest of a larger block stays unused, so that other models do not change how the rows are cut into chunks.
    program.run(call, {static_cast<char*>(block.memory.get()), bytes});
}

device::EmbeddedArgs ModelState::embedded_args(Stream stream) {
    prepared(Operation::embedded, stream);
    const WorkingCopies::Copy copy = copy_of(Operation::embedded, true);
    return {copy.matrices, copy.tables, embedded_layout_};
}

void ModelState::refresh(Stream stream, bool load, bool reset_averages) {
    for (std::size_t i = 0; reset_averages && i < optimizers_.size(); ++i) {
        if (const std::shared_ptr<Optimizer> optimizer = optimizers_[i].lock()) optimizer->restart_averages(stream);
    }
    if (processor == nullptr) {
        if (averages_ && reset_averages) std::ranges::copy(params.span(), averages_->data());
        return;
    }
    if (!has_copies_ && load) prepared(Operation::inference, stream);
    if (has_copies_) copies_->refresh_all(*housekeeping_, params.data(), reset_averages, stream);
}

void ModelState::refresh_after_step(Stream stream) {
    if (processor != nullptr) copies_->refresh_after_step(*housekeeping_, params.data(), stream);
}

void ModelState::watch(const std::shared_ptr<Optimizer>& optimizer) {
    std::erase_if(optimizers_, [](const std::weak_ptr<Optimizer>& old) { return old.expired(); });
    optimizers_.push_back(optimizer);
}

const DeviceFloats& ModelState::gradients(Stream stream) {
    const std::lock_guard lock(preparing_);
    if (!gradients_) {
        refuse_while_capturing(stream);
        DeviceFloats zeros(backend, spec.n_params);
        backend.clear(zeros.data(), zeros.span().size_bytes(), stream);
        backend.synchronize(stream);
        gradients_ = std::move(zeros);
    }
    return *gradients_;
}

ConstView ModelState::unit_gradient(std::int64_t rows, int column, Stream stream) {
    const std::lock_guard lock(preparing_);
    if (!one_among_zeros_) {
        refuse_while_capturing(stream);
        std::vector<float> values(2 * static_cast<std::size_t>(spec.n_outputs) + 1);
        values[values.size() / 2] = 1;
        DeviceFloats uploaded(backend, std::ssize(values));
        uploaded.upload(values, stream);
        one_among_zeros_ = std::move(uploaded);
    }
    return {one_among_zeros_->data() + spec.n_outputs - column, DType::fp32, rows, spec.n_outputs, 0, 1};
}

const DeviceFloats& ModelState::start_averaging(Stream stream) {
    const std::lock_guard lock(preparing_);
    if (averages_) return *averages_;
    if (graph_reads_only_copy_) {
        fail(ErrorKind::argument,
             "a graph was captured with this model's only copy of the weights, but this optimizer needs a second one "
             "for its averages; prepare the Trainer before capturing any call but infer");
    }
    if (processor != nullptr) prepared(Operation::training, stream);
    DeviceFloats averages(backend, spec.n_params);
    if (processor != nullptr) {
        const std::lock_guard changing(copies_mutex_);
        copies_->add_averages(averages.data(), stream);
    }
    averages_ = std::move(averages);
    is_averaging_ = true;
    refresh(stream, false);
    engine.synchronize({stream});
    return *averages_;
}

std::vector<TableMirror> ModelState::table_mirrors() const {
    return copies_ ? copies_->table_mirrors() : std::vector<TableMirror>();
}

}  // namespace kiln::detail
