#include "runtime/gpu_executor.hpp"

#include "base/fail.hpp"
#include "codegen/embedded_source.hpp"

#include <algorithm>
#include <bit>

namespace kiln::detail {

GpuExecutor::GpuExecutor(const Backend& backend, const Units& units, ScratchPool& pool, const Spec& spec,
                         Parameters& parameters)
    : backend_(backend),
      processor_(*backend.processor()),
      units_(units),
      pool_(pool),
      spec_(spec),
      parameters_(parameters) {
    for (const Operation operation : {Operation::inference, Operation::training, Operation::second_order}) {
        Pass& pass = pass_of(operation);
        pass.plan = units.plan(operation, spec, processor_.architecture());
        pass.workspace_bytes = ScratchLayout(pass.plan).preferred_bytes();
    }
}

void GpuExecutor::prepare(const PrepareOptions& options) {
    for (const Operation operation : operations_of(options.passes)) prepared(operation, options.stream);
    const std::size_t bytes = workspace_bytes(options.passes, options.max_rows);
    if (bytes != 0 && !options.own_workspace) pool_.reserve(backend_, scratch_, options.stream, bytes);
}

std::size_t GpuExecutor::workspace_bytes(const Passes& passes, std::int64_t max_rows) const {
    std::size_t most = 0;
    for (const Operation operation : operations_of(passes)) {
        const Pass& pass = passes_[static_cast<std::size_t>(operation)];
        const std::size_t for_rows = max_rows != 0 ? ScratchLayout(pass.plan).bytes_for(max_rows) : SIZE_MAX;
        most = std::max(most, std::min(pass.workspace_bytes, for_rows));
    }
    return most;
}

void GpuExecutor::infer_with_gradient(Call call, int output_column) {
    prepared(Operation::training, call.stream);
    call.signal = unit_gradient_->view(call.input.rows, output_column);
    run(Operation::training, true, call);
}

device::EmbeddedArgs GpuExecutor::embedded_args(Stream stream) {
    if (const std::string problem = embedding_problem(spec_); !problem.empty())
        fail(ErrorKind::argument, "this model cannot be called from a kernel: {}", problem);
    prepared(Operation::embedded, stream);
    const WorkingCopies::Copy copy = copy_of(Operation::embedded, true);
    return {copy.matrices, copy.tables, embedded_layout_};
}

void GpuExecutor::refresh(Stream stream, bool reset_averages) {
    if (has_copies_) copies_->refresh_all(*housekeeping_, params(), reset_averages, stream);
}

void GpuExecutor::load_and_refresh(Stream stream) {
    if (!has_copies_) prepared(Operation::inference, stream);
    refresh(stream, true);
}

void GpuExecutor::refresh_after_step(Stream stream) {
    copies_->refresh_after_step(*housekeeping_, params(), stream);
}

std::unique_ptr<Optimizer> GpuExecutor::make_optimizer(const Spec& spec, const device::StepRecord* record,
                                                       Stream stream) {
    refuse_while_capturing(backend_, stream);
    const Kernels kernels = load(Operation::training, {units_.optimizer(spec_, processor_.architecture())}, stream);
    if (averages_weights(spec.optimizer)) start_averaging(stream);
    OptimizerTargets targets = parameters_.optimizer_targets(record, stream);
    targets.mirrors = copies_->table_mirrors();
    return make_gpu_optimizer(backend_, kernels, spec, targets, stream);
}

GpuExecutor::Pass& GpuExecutor::prepared(Operation operation, Stream stream) {
    Pass& pass = pass_of(operation);
    if (!pass.is_prepared.load(std::memory_order_acquire)) load(operation, {}, stream);
    return pass;
}

Kernels GpuExecutor::load(Operation operation, std::vector<Unit> others, Stream stream) {
    const std::lock_guard lock(preparing_);
    Pass& pass = pass_of(operation);
    if (pass.is_prepared) return processor_.load(std::move(others));
    refuse_while_capturing(backend_, stream);
    std::vector<Unit> needed;
    if (operation == Operation::embedded) {
        pass.plan = units_.plan(operation, spec_, processor_.architecture());
        embedded_layout_ = embedded_layout(spec_, pass.plan);
    } else {
        needed = units_.stages(spec_, pass.plan);
    }
    std::ranges::move(others, std::back_inserter(needed));
    if (!housekeeping_) needed.push_back(units_.housekeeping(spec_, processor_.architecture()));
    Kernels kernels = processor_.load(std::move(needed));
    install(operation, kernels, stream);
    return kernels;
}

void GpuExecutor::install(Operation operation, const Kernels& kernels, Stream stream) {
    Pass& pass = pass_of(operation);
    const Housekeeping& housekeeping = housekeeping_ ? *housekeeping_ : housekeeping_.emplace(processor_, kernels);
    parameters_.initialize_grids([&](float* values, std::uint64_t seed) {
        housekeeping.initialize_grids(spec_, values, seed, stream);
        backend_.synchronize(stream);
    });
    if (operation != Operation::embedded)
        pass.program = std::make_unique<Program>(backend_, housekeeping, spec_, pass.plan, kernels, stream);
    if (pass.plan.is_training() && !spare_record_) spare_record_ = backend_.allocate(sizeof(device::StepRecord));
    if (operation == Operation::training) unit_gradient_.emplace(backend_, spec_.n_outputs, stream);
    {
        const std::lock_guard changing(copies_mutex_);
        if (!has_copies_) copies_.emplace(backend_, spec_, pass_of(Operation::inference).plan, stream);
        if (operation != Operation::inference) copies_->add(pass.plan, stream);
    }
    if (!has_copies_) {
        copies_->refresh_all(housekeeping, params(), false, stream);
    } else if (operation != Operation::inference) {
        copies_->refresh_newest(housekeeping, params(), stream);
    }
    backend_.synchronize(stream);  // The next call may come on another stream.
    has_copies_ = true;
    pass.is_prepared.store(true, std::memory_order_release);
}

void GpuExecutor::start_averaging(Stream stream) {
    const std::lock_guard lock(preparing_);
    if (parameters_.has_averages()) return;
    if (graph_reads_only_copy_) {
        fail(ErrorKind::argument,
             "a graph was captured with this model's only copy of the weights, but this optimizer needs a second one "
             "for its averages; prepare the Trainer before capturing any call but infer");
    }
    DeviceFloats averages(backend_, spec_.n_params);
    {
        const std::lock_guard changing(copies_mutex_);
        copies_->add_averages(averages.data(), stream);
    }
    parameters_.keep_averages(std::move(averages));
    refresh(stream, true);
    backend_.synchronize(stream);
}

WorkingCopies::Copy GpuExecutor::copy_of(Operation operation, bool averaged) {
    const std::lock_guard lock(copies_mutex_);
    return copies_->of(operation, averaged);
}

void GpuExecutor::run(Operation operation, bool averaged, Call call) {
    Pass& pass = prepared(operation, call.stream);
    const Program& program = *pass.program;
    const WorkingCopies::Copy copy = copy_of(operation, averaged);
    const bool keeps_its_copy = parameters_.has_averages() || (operation == Operation::inference && averaged);
    if (!keeps_its_copy && averages_weights(spec_.optimizer) && backend_.is_capturing(call.stream))
        graph_reads_only_copy_ = true;
    call.common.weights = copy.matrices;
    call.common.tables = copy.tables;
    if (pass.plan.is_training() && call.common.record == nullptr)
        call.common.record = static_cast<device::StepRecord*>(spare_record_.get());
    if (call.clear.count != 0 || call.common.with_loss) call.clear.record = call.common.record;

    if (const Workspace* own = call.workspace)
        return program.run(call, {static_cast<char*>(own->data()), own->bytes()});
    const ScratchLayout& layout = program.scratch_for(call);
    if (!layout.is_needed()) return program.run(call, {});
    const auto bytes_for = [&](std::int64_t rows) { return std::min(pass.workspace_bytes, layout.bytes_for(rows)); };
    const std::size_t bytes = bytes_for(call.input.rows);
    // Growing by powers of two, all the blocks that a model has had are less than twice the last.
    const auto ample_rows = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(call.input.rows)));
    const ScratchPool::Need need{bytes, bytes_for(ample_rows), backend_.is_capturing(call.stream)};
    ScratchPool::Block& block = pool_.take(backend_, scratch_, call.stream, need);
    const std::lock_guard lock(block.queueing);
    // The rest of a larger block stays unused, so that other models do not change how the rows are cut into chunks.
    program.run(call, {static_cast<char*>(block.memory.get()), bytes});
}

}  // namespace kiln::detail
