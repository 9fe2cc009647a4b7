#include "runtime/loaded_schedule.hpp"

#include "runtime/views.hpp"
#include "stages/unit.hpp"

namespace kiln::detail {
namespace {

const ViewPart* part_holding(const Call& call, Role role, const ColumnRun& run) {
    const auto found = std::ranges::find_if(call.parts, [&](const ViewPart& part) {
        return part.role == role && part.first <= run.first && run.first + run.count <= part.first + part.view.cols;
    });
    return found != call.parts.end() ? &*found : nullptr;
}

template <class Visit>
void for_each_run(std::span<const Step> steps, const Visit& visit) {
    for (const Step& step : steps) {
        if (const auto* launch = std::get_if<PlanStep>(&step)) {
            std::ranges::for_each(launch->views.all, visit);
            continue;
        }
        for (const Move& move : std::get<CopyStep>(step).moves) {
            visit(move.from);
            visit(move.to);
        }
    }
}

}  // namespace

/// Takes one call through the steps, a chunk of rows at a time.
class LoadedSchedule::Chunks {
public:
    Chunks(const LoadedSchedule& owner, const Call& call, const Route& route, const WorkspaceLayout& layout,
           std::span<char> workspace)
        : owner_(owner),
          call_(call),
          route_(route),
          chunk_(layout.chunk_rows(workspace.size(), call.rows(), route.use)),
          directory_(reinterpret_cast<int*>(ScratchLayout::aligned(workspace.data()))),
          areas_(reinterpret_cast<float*>(directory_ + layout.directory_words())),
          scratch_(workspace.subspan(layout.area_bytes(chunk_, route.use))) {}

    void run() {
        for (first_row_ = 0; first_row_ < call_.rows(); first_row_ += chunk_) {
            rows_ = std::min(chunk_, call_.rows() - first_row_);
            stage(false);
            if (owner_.grouping_) group(*owner_.schedule_.instances);
            for (const Step& step : route_.steps) std::visit([&](const auto& kind) { take(kind); }, step);
            stage(true);
            launch_moves();
        }
    }

private:
    [[nodiscard]] View view_of(const ColumnRun& run) const {
        if (const auto* area = std::get_if<Area>(&run.matrix))
            return {areas_ + area->start * chunk_ + run.first, DType::fp32, rows_, run.count, area->width, 1};
        const Role* role = std::get_if<Role>(&run.matrix);
        if (role == nullptr) return {};
        if (const std::optional<Area>& staged = route_.staged[*role]) return view_of({*staged, run.first, run.count});
        if (const ViewPart* part = part_holding(call_, *role, run))
            return block_of(part->view, first_row_, rows_, run.first - part->first, run.count);
        return block_of(call_.views[*role], first_row_, rows_, run.first, run.count);
    }

    /// Copies the parts of the views that are read to their areas, or the areas of those that are written to their
    /// parts.
    void stage(bool written) {
        for (std::size_t number = 0; number < kRoles && !call_.parts.empty(); ++number) {
            const auto role = static_cast<Role>(number);
            const std::optional<Area>& area = route_.staged[role];
            if (!area || is_written(role) != written) continue;
            std::int64_t covered = 0;
            for (const ViewPart& part : call_.parts) covered += part.role == role ? part.view.cols : 0;
            if (!written && covered < area->width) queue({}, view_of({*area, 0, area->width}), false);
            for (const ViewPart& part : call_.parts) {
                if (part.role != role) continue;
                const auto columns = static_cast<int>(part.view.cols);
                const View own = block_of(part.view, first_row_, rows_, 0, columns);
                const View copy = view_of({*area, part.first, columns});
                queue(written ? copy : own, written ? own : copy, false);
            }
        }
    }

    [[nodiscard]] int* integers_in(const Area& area) const { return static_cast<int*>(view_of({area, 0, 1}).data); }

    [[nodiscard]] device::MatrixView indices_of(const InstanceSchedule& instances) const {
        return kernel_view(view_of({Role::input, instances.column, 1}), 0);
    }

    void group(const InstanceSchedule& instances) {
        launch_moves();
        const float* weights = call_.common.row_weights;
        owner_.grouping_->run({.directory = {directory_, instances.count},
                               .indices = indices_of(instances),
                               .row_weights = weights != nullptr ? weights + first_row_ : nullptr,
                               .count = {call_.common.row_count, first_row_},
                               .rows = static_cast<int>(rows_),
                               .granule = instances.granule,
                               .ranks = integers_in(instances.ranks),
                               .order = integers_in(instances.order),
                               .has_rows = call_.has_rows},
                              call_.stream);
    }

    [[nodiscard]] device::InstanceArgs arguments_for(const InstanceSchedule& instances) const {
        const int element_bytes = owner_.schedule_.plans.front().element_bytes;
        return {.directory = {directory_, instances.count},
                .order = owner_.grouping_ ? integers_in(instances.order) : nullptr,
                .indices = indices_of(instances),
                .n_places = static_cast<int>(instances.most_places(rows_)),
                .weight_bytes = owner_.schedule_.matrix_elements() * element_bytes,
                .table_bytes = instances.table_elements * element_bytes,
                .params = instances.params};
    }

    void take(const CopyStep& step) {
        for (const Move& move : step.moves) queue(view_of(move.from), view_of(move.to), move.adds);
    }

    void take(const PlanStep& step) {
        launch_moves();
        ByRole<View> views;
        std::ranges::transform(step.views.all, views.all.begin(), [&](const ColumnRun& run) { return view_of(run); });
        device::SegmentArgs args{call_.common, {}};
        const Schedule& schedule = owner_.schedule_;
        args.weights = static_cast<const char*>(args.weights) +
                       schedule.matrix_offsets[step.plan] * schedule.plans[step.plan].element_bytes;
        skip_rows(args, first_row_);
        if (!step.adds_param_gradients) args.gradients = nullptr;
        if (!step.takes_loss) {
            args.with_loss = false;
            args.row_weights = nullptr;
            args.weight = 1;
        }
        args.partials = owner_.partials_;
        args.batch_rows = call_.rows();
        const Program& program = owner_.programs_[step.plan];
        if (schedule.instances)
            return program.run(views, args, arguments_for(*schedule.instances), scratch_, call_.stream);
        program.run(views, args, scratch_, call_.stream);
    }

    void queue(const View& from, const View& to, bool adds) {
        if (!moves_)
            moves_ = {.count = {call_.common.row_count, first_row_}, .rows = static_cast<int>(rows_), .moves = {}};
        moves_->moves[moves_->n_moves++] = {kernel_view(from, 0), kernel_view(to, 0), static_cast<int>(to.cols), adds};
        if (moves_->n_moves == device::kMostMoves) launch_moves();
    }

    void launch_moves() {
        if (!moves_) return;
        const Processor& processor = owner_.processor_;
        const auto blocks =
            std::min(divide_up<std::int64_t>(rows_, device::kCopyThreads), std::int64_t{16} * processor.sm_count());
        void* arguments = &*moves_;
        processor.launch(owner_.copy_,
                         {.grid = {static_cast<unsigned>(blocks), 1, 1},
                          .block = {device::kCopyThreads, 1, 1},
                          .stream = call_.stream,
                          .awaits_previous_launch = processor.architecture().overlapped_launches},
                         &arguments);
        moves_.reset();
    }

    const LoadedSchedule& owner_;
    const Call& call_;
    const Route& route_;
    std::int64_t chunk_;
    int* directory_;
    float* areas_;
    std::span<char> scratch_;
    std::int64_t first_row_ = 0;
    std::int64_t rows_ = 0;
    std::optional<device::CopyArgs> moves_;  ///< Those that wait for a launch.
};

LoadedSchedule::LoadedSchedule(const Backend& backend, const Housekeeping& housekeeping, const Schedule& schedule,
                               std::span<const Kernels> kernels, Stream stream)
    : processor_(*backend.processor()), housekeeping_(housekeeping), schedule_(schedule) {
    for (const Plan& plan : schedule.plans) {
        programs_.emplace_back(processor_, plan, kernels[programs_.size()]);
        trains_tables_ = trains_tables_ || plan.subgraph.trains_tables();
    }
    if (schedule.copies_columns()) copy_ = kernels[programs_.size()].at(kCopyKernel).function;
    if (schedule.groups_rows()) grouping_.emplace(processor_, housekeeping, kernels[programs_.size()]);
    if (schedule.is_training() && schedule.plans.front().subgraph.deterministic) make_partials(backend, stream);
}

void LoadedSchedule::make_partials(const Backend& backend, Stream stream) {
    std::int64_t copies = 0;
    std::int64_t bounds = 0;
    std::int64_t words = 0;
    for (std::size_t i = 0; i < programs_.size(); ++i) {
        copies = std::max(copies, programs_[i].most_network_copies());
        bounds = std::max(bounds, std::int64_t{schedule_.plans[i].fixed_point_levels} * device::kBoundSlices);
        words = std::max(words, schedule_.plans[i].fixed_point_words);
    }
    partials_.network_stride = round_up(schedule_.plans.front().subgraph.n_network_params, 32);
    const std::int64_t network_floats = copies * partials_.network_stride;
    const auto bytes = static_cast<std::size_t>(network_floats + bounds + 2 * words) * sizeof(float);
    partials_memory_ = backend.allocate(bytes);
    partials_.network = static_cast<float*>(partials_memory_.get());
    partials_.bounds = partials_.network + network_floats;
    partials_.tables = reinterpret_cast<unsigned long long*>(partials_.bounds + bounds);
    backend.clear(partials_memory_.get(), bytes, stream);
}

LoadedSchedule::Route LoadedSchedule::route_of(const Call& call) const {
    const Wanted wanted = call.wanted();
    const bool feature_gradient = wanted.inputs || (wanted.params && (trains_tables_ || schedule_.n_subgraphs > 1));
    Route route{schedule_.steps[wanted.index()], {schedule_.area_columns, feature_gradient}};
    if (call.parts.empty()) return route;
    for_each_run(route.steps, [&](const ColumnRun& run) {
        const Role* role = std::get_if<Role>(&run.matrix);
        if (role == nullptr || route.staged[*role] || !call.is_in_parts(*role) ||
            part_holding(call, *role, run) != nullptr)
            return;
        route.staged[*role] = {route.use.columns, static_cast<int>(call.views[*role].cols)};
        route.use.columns += route.staged[*role]->width;
    });
    return route;
}

/// Several plans might add to one level, so only a lone one is spared the clearing, and only if it is sure to run.
device::ParamRun LoadedSchedule::overwritten_by(const Call& call) const {
    const Plan& plan = schedule_.plans.front();
    const bool stores = schedule_.plans.size() == 1 && call.clear.count != 0 && call.rows() != 0 &&
                        call.common.row_count == nullptr && call.rows() >= plan.least_sorted_rows &&
                        !plan.sorted_params.overlaps(call.clear.marks.params);
    return stores ? plan.sorted_params : device::ParamRun{};
}

void LoadedSchedule::run(Call& call, const Route& route, const WorkspaceLayout& layout,
                         std::span<char> workspace) const {
    call.clear.overwritten = call.common.overwritten = overwritten_by(call);
    if (call.clear.record != nullptr || call.clear.outputs != nullptr) housekeeping_.clear(call.clear, call.stream);
    if (call.rows() == 0) return;
    Chunks(*this, call, route, layout, workspace).run();
}

}  // namespace kiln::detail
