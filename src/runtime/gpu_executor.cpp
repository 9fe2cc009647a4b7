#include "runtime/gpu_executor.hpp"

#include "base/fail.hpp"
#include "schedule/embedded_source.hpp"
#include "schedule/large_grid_planner.hpp"

#include <algorithm>
#include <bit>

namespace kiln::detail {
namespace {

/// Loads all the units at once, and gives the kernels of each group of them.
std::vector<Kernels> load_groups(const Processor& processor, std::vector<std::vector<Unit>> groups) {
    std::vector<Unit> units;
    for (std::vector<Unit>& group : groups) std::ranges::move(group, std::back_inserter(units));
    std::vector<Kernels> loaded = processor.load(std::move(units));
    std::vector<Kernels> kernels;
    auto next = loaded.begin();
    for (const std::vector<Unit>& group : groups) {
        kernels.emplace_back();
        for (std::size_t i = 0; i < group.size(); ++i) kernels.back().merge(*next++);
    }
    return kernels;
}

}  // namespace

GpuExecutor::GpuExecutor(const Backend& backend, const Units& units, Scheduler scheduler, ScratchPool& pool,
                         const Spec& spec, Parameters& parameters)
    : backend_(backend),
      processor_(*backend.processor()),
      units_(units),
      scheduler_(std::move(scheduler)),
      pool_(pool),
      spec_(spec),
      parameters_(parameters),
      inference_(pass_of({Operation::inference}).variants.front().schedule) {
    parameters.keep_marks(marked_params(spec, units.choices()));
}

void GpuExecutor::prepare(const PrepareOptions& options) {
    const OutputSet outputs = output_set(spec_, options.outputs);
    for (const Operation operation : operations_of(options.passes)) {
        prepared({operation, outputs}, options.stream);
        if (options.passes.counted) prepared({operation, outputs, true}, options.stream);
    }
    const std::size_t bytes = workspace_bytes(options.passes, options.max_rows, outputs);
    if (bytes != 0 && !options.own_workspace) pool_.reserve(backend_, scratch_, options.stream, bytes);
}

std::size_t GpuExecutor::workspace_bytes(const Passes& passes, std::int64_t max_rows, OutputSet outputs) {
    std::size_t most = 0;
    for (const Operation operation : operations_of(passes)) {
        for (const Variant& variant : pass_of({operation, outputs}).variants)
            most = std::max(most, variant.workspace.bytes_for(max_rows != 0 ? max_rows : kMostRowsPerLaunch));
    }
    return most;
}

void GpuExecutor::infer_with_gradient(Call& call, int output_column) {
    prepared(Operation::training, call);
    call.views[Role::signal] = unit_gradient_->view(call.rows(), call.views[Role::output].cols, output_column);
    run(Operation::training, true, call);
}

void GpuExecutor::step(Call& call, Optimizer& optimizer) {
    device::StepSums sums{call.common.gradients, call.common.record};
    device::HandOver hand_over;
    if (step_sums_memory_) {
        hand_over = {step_sums_, std::exchange(sums, step_sums_), static_cast<int>(spec_.n_params)};
        call.common.gradients = sums.gradients;
        call.common.record = sums.record;
        call.clear = {};
        // A graph may never be launched, so it must not count as having cleared them.
        if (has_stale_sums_) call.clear = {sums.gradients, spec_.n_params};
    }
    const bool stays_stale = std::exchange(has_stale_sums_, true) && backend_.is_capturing(call.stream);
    backward(call);
    optimizer.step_on(sums, call.stream);
    copies_->refresh_after_step(*housekeeping_, params(), hand_over, call.stream);
    has_stale_sums_ = stays_stale;
}

device::EmbeddedArgs GpuExecutor::embedded_args(OutputSet outputs, bool averaged, Stream stream) {
    const Pass& pass = prepared({Operation::embedded, outputs}, stream);
    const WorkingCopies::Copy copy = copy_of(pass.variants.front(), averaged);
    return {.weights = copy.matrices, .tables = copy.tables, .layout = pass.embedded_layout};
}

void GpuExecutor::refresh(Stream stream, bool reset_averages) {
    if (has_copies_) copies_->refresh_all(*housekeeping_, params(), reset_averages, stream);
}

void GpuExecutor::load_and_refresh(Stream stream, const ChangeNote& note) {
    if (!has_copies_) prepared({Operation::inference}, stream);
    copies_->refresh_all(*housekeeping_, params(), true, stream,
                         {reinterpret_cast<long long*>(note.place), note.value});
}

void GpuExecutor::refresh_after_step(Stream stream) {
    copies_->refresh_after_step(*housekeeping_, params(), {}, stream);
}

std::unique_ptr<Optimizer> GpuExecutor::make_optimizer(const Spec& spec, Stream stream) {
    refuse_while_capturing(backend_, stream);
    const auto optimizer_for = [this](const Architecture& chosen) { return units_.optimizer(spec_, chosen); };
    const Kernels kernels = load(pass_of({Operation::training}), chosen_unit(processor_, optimizer_for), stream);
    if (averages_weights(spec.optimizer)) start_averaging(stream);
    make_step_sums(stream);
    OptimizerTargets targets = parameters_.optimizer_targets(stream);
    targets.mirrors = copies_->table_mirrors();
    return make_gpu_optimizer(backend_, kernels, spec, targets, stream);
}

GpuExecutor::Pass& GpuExecutor::pass_of(PassKey key) {
    key.counts_rows = key.counts_rows && !spec_.has_instances();
    const auto [operation, outputs, counts_rows] = key;
    const std::lock_guard lock(passes_mutex_);
    if (const auto known = passes_.find(key); known != passes_.end()) return known->second;
    Spec asked = spec_;
    keep_outputs(asked, outputs_in(spec_, outputs));
    const bool is_embedded = operation == Operation::embedded;
    if (const std::string problem = is_embedded ? embedding_problem(asked) : ""; !problem.empty())
        fail(ErrorKind::argument, "this model cannot be called from a kernel: {}", problem);
    std::vector<Variant> variants;
    for (BatchSchedule& planned : scheduler_(operation, asked)) {
        if (counts_rows) planned.schedule = counting_rows(std::move(planned.schedule));
        variants.emplace_back(std::move(planned));
    }
    const auto schedule_for = [this, key, asked](const Architecture& other) {
        Schedule schedule = units_.schedule(key.operation, asked, other);
        return key.counts_rows ? counting_rows(std::move(schedule)) : schedule;
    };
    Choice choice =
        processor_.choose(units_.code(variants.front().schedule),
                          [this, schedule_for](const Architecture& other) { return units_.code(schedule_for(other)); });
    if (choice.architecture.target() != processor_.architecture().target()) {
        variants.clear();
        variants.emplace_back(std::move(for_any_batch(schedule_for(choice.architecture)).front()));
    }
    Pass& pass = passes_[key];
    pass.variants = std::move(variants);
    pass.advice = std::move(choice.advice);
    if (is_embedded) pass.embedded_layout = embedded_layout(asked, pass.variants.front().schedule);
    return pass;
}

GpuExecutor::Pass& GpuExecutor::prepared(PassKey key, Stream stream) {
    Pass& pass = pass_of(key);
    if (!pass.is_prepared.load(std::memory_order_acquire)) load(pass, {}, stream);
    return pass;
}

Kernels GpuExecutor::load(Pass& pass, std::optional<Unit> other, Stream stream) {
    const std::lock_guard lock(preparing_);
    const std::span<Variant> missing = pass.is_prepared ? std::span<Variant>() : pass.variants;
    if (!missing.empty()) refuse_while_capturing(backend_, stream);
    std::vector<std::vector<Unit>> groups;
    std::vector<std::size_t> first_groups;
    for (const Variant& variant : missing) {
        first_groups.push_back(groups.size());
        if (variant.schedule.operation != Operation::embedded)
            std::ranges::move(units_.stages(variant.schedule), std::back_inserter(groups));
    }
    for (std::vector<Unit>& group : groups) {
        for (Unit& unit : group) unit.request.advice = pass.advice;
    }
    std::vector<Unit>& shared = groups.emplace_back();
    if (other) shared.push_back(std::move(*other));
    const auto housekeeping_for = [this](const Architecture& chosen) { return units_.housekeeping(spec_, chosen); };
    if (!housekeeping_) shared.push_back(chosen_unit(processor_, housekeeping_for));

    std::vector<Kernels> kernels = load_groups(processor_, std::move(groups));
    if (!housekeeping_) housekeeping_.emplace(processor_, kernels.back());
    for (std::size_t i = 0; i < missing.size(); ++i)
        install(missing[i], std::span(kernels).subspan(first_groups[i]), stream);
    pass.is_prepared.store(true, std::memory_order_release);
    return std::move(kernels.back());
}

void GpuExecutor::install(Variant& variant, std::span<const Kernels> kernels, Stream stream) {
    const Schedule& schedule = variant.schedule;
    const Housekeeping& housekeeping = *housekeeping_;
    parameters_.initialize_grids([&](float* values, std::uint64_t seed) {
        housekeeping.initialize_grids(spec_, values, seed, stream);
        backend_.synchronize(stream);
    });
    if (schedule.operation != Operation::embedded)
        variant.loaded = std::make_unique<LoadedSchedule>(backend_, housekeeping, schedule, kernels, stream);
    if (schedule.is_training() && !spare_record_) spare_record_ = backend_.allocate(sizeof(device::StepRecord));
    if (schedule.operation == Operation::training && !unit_gradient_)
        unit_gradient_.emplace(backend_, spec_.n_outputs, stream);
    {
        const std::lock_guard changing(copies_mutex_);
        if (!has_copies_) copies_.emplace(backend_, spec_, inference_, stream);
        if (&schedule != &inference_) copies_->add(schedule, stream);
    }
    if (!has_copies_) {
        copies_->refresh_all(housekeeping, params(), false, stream);
    } else if (&schedule != &inference_) {
        copies_->refresh_newest(housekeeping, params(), stream);
    }
    backend_.synchronize(stream);  // The next call may come on another stream.
    has_copies_ = true;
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

void GpuExecutor::make_step_sums(Stream stream) {
    constexpr std::int64_t kMostParams = 1 << 17;  // Moving more takes longer than a launch.
    const std::lock_guard lock(preparing_);
    // With several outputs or instances, the clearing also notes which ones the gradients come from.
    if (step_sums_memory_ || spec_.n_params == 0 || spec_.n_params > kMostParams || spec_.outputs.size() > 1 ||
        spec_.has_instances() || parameters_.marks_gradients())
        return;
    const auto floats = static_cast<std::size_t>(round_up(spec_.n_params, 4));
    const std::size_t bytes = floats * sizeof(float) + sizeof(device::StepRecord);
    std::shared_ptr<void> memory = backend_.allocate(bytes);
    backend_.clear(memory.get(), bytes, stream);
    auto* gradients = static_cast<float*>(memory.get());
    step_sums_ = {gradients, reinterpret_cast<device::StepRecord*>(gradients + floats)};
    step_sums_memory_ = std::move(memory);
}

WorkingCopies::Copy GpuExecutor::copy_of(const Variant& variant, bool averaged) {
    const std::lock_guard lock(copies_mutex_);
    return copies_->of(variant.schedule, averaged);
}

void GpuExecutor::run(Operation operation, bool averaged, Call& call) {
    const Variant& variant = serving(prepared(operation, call).variants, call.rows());
    const WorkingCopies::Copy copy = copy_of(variant, averaged);
    const bool keeps_its_copy = parameters_.has_averages() || (operation == Operation::inference && averaged);
    if (!keeps_its_copy && averages_weights(spec_.optimizer) && backend_.is_capturing(call.stream))
        graph_reads_only_copy_ = true;
    call.common.weights = copy.matrices;
    call.common.tables = copy.tables;
    if (variant.schedule.is_training() && call.common.record == nullptr)
        call.common.record = static_cast<device::StepRecord*>(spare_record_.get());
    const bool starts_record = call.common.with_loss && call.common.record != step_sums_.record;
    if (call.clear.count != 0 || starts_record) call.clear.record = call.common.record;

    const LoadedSchedule::Route route = variant.loaded->route_of(call);
    const auto bytes_for = [&](std::int64_t rows) { return variant.workspace.bytes_for(rows, route.use); };
    const auto run_in = [&](void* memory, std::size_t bytes) {
        variant.loaded->run(call, route, variant.workspace, {static_cast<char*>(memory), bytes});
    };
    if (const Workspace* own = call.workspace) {
        if (const std::size_t least = variant.workspace.least_bytes(route.use); own->bytes() < least) {
            fail(ErrorKind::argument, "the workspace has {} bytes; this call needs at least {}, and is fastest with {}",
                 own->bytes(), least, bytes_for(kMostRowsPerLaunch));
        }
        return run_in(own->data(), own->bytes());
    }
    const std::size_t bytes = bytes_for(call.rows());
    if (bytes == 0) return run_in(nullptr, 0);
    // Growing by powers of two, all the blocks that a model has had are less than twice the last.
    const auto ample_rows = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(call.rows())));
    const auto run_in_scratch = [&] {
        const ScratchPool::Need need{bytes, bytes_for(ample_rows), backend_.is_capturing(call.stream)};
        ScratchPool::Block& block = pool_.take(backend_, scratch_, call.stream, need);
        const std::lock_guard lock(block.queueing);
        // The rest of a larger block stays unused, so that other models do not change how the rows are cut into chunks.
        run_in(block.memory.get(), bytes);
    };
    processor_.in_context(std::cref(run_in_scratch));
}

}  // namespace kiln::detail
