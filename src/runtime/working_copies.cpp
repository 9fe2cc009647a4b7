#include "runtime/working_copies.hpp"

#include "base/integers.hpp"
#include "stages/gains.hpp"

#include <algorithm>

namespace kiln::detail {

using device::PackKind;

WorkingCopies::WorkingCopies(const Backend& backend, const Spec& spec, const Schedule& inference, Stream stream)
    : backend_(&backend),
      spec_(&spec),
      element_bytes_(inference.plans.front().element_bytes),
      tables_{true, allocate(table_elements(spec))},
      device_lists_(backend.allocate(sizeof lists_)) {
    add(inference, stream);
}

void WorkingCopies::add(const Schedule& schedule, Stream stream) {
    WorkingCopies grown = *this;
    // An earlier try may have failed after this.
    std::erase_if(grown.matrices_, [&](const Matrices& old) { return old.schedule == &schedule; });
    grown.matrices_.push_back({&schedule, {!schedule.is_training(), allocate(schedule.matrix_elements())}});
    become(std::move(grown), &schedule, stream);
}

void WorkingCopies::add_averages(float* averages, Stream stream) {
    WorkingCopies grown = *this;
    grown.averages_ = averages;
    grown.tables_.second = allocate(table_elements(*spec_));
    become(std::move(grown), nullptr, stream);
}

WorkingCopies::Copy WorkingCopies::of(const Schedule& schedule, bool averaged) const {
    return {std::ranges::find(matrices_, &schedule, &Matrices::schedule)->twins.get(averaged), tables_.get(averaged)};
}

std::vector<TableMirror> WorkingCopies::table_mirrors() const {
    Jobs jobs;
    add_table_jobs(jobs, nullptr, tables_.get(false));
    std::vector<TableMirror> mirrors;
    for (const device::PackJob& job : jobs) {
        if (job.kind == PackKind::table) mirrors.push_back({job.first, job.count, job.destination});
    }
    return mirrors;
}

void WorkingCopies::refresh_all(const Housekeeping& packer, const float* params, bool reset_averages, Stream stream,
                                const device::ChangeNote& note) const {
    if (reset_averages) run(reset_averages_list, packer, params, stream);
    run(everything_list, packer, params, stream, {}, note);
}

void WorkingCopies::refresh_newest(const Housekeeping& packer, const float* params, Stream stream) const {
    run(newest_list, packer, params, stream);
}

void WorkingCopies::refresh_after_step(const Housekeeping& packer, const float* params,
                                       const device::HandOver& hand_over, Stream stream) const {
    run(after_step_list, packer, params, stream, hand_over);
}

void WorkingCopies::run(List list, const Housekeeping& packer, const float* params, Stream stream,
                        const device::HandOver& hand_over, const device::ChangeNote& note) const {
    packer.pack({static_cast<const device::PackList*>(device_lists_.get()) + list, params, hand_over, note,
                 spec_->instance_params},
                lists_[list].n_pieces, spec_->n_instances, stream);
}

std::shared_ptr<void> WorkingCopies::allocate(std::int64_t elements) const {
    return backend_->allocate(static_cast<std::size_t>(elements * element_bytes_ * spec_->n_instances));
}

void WorkingCopies::add_matrix_jobs(Jobs& jobs, const Schedule& schedule, const float* vector, void* copy) const {
    const std::size_t first_job = jobs.size();
    for (std::size_t i = 0; i < schedule.plans.size(); ++i)
        add_plan_jobs(jobs, schedule.plans[i], vector,
                      static_cast<char*>(copy) + schedule.matrix_offsets[i] * element_bytes_);
    for (device::PackJob& job : std::span(jobs).subspan(first_job))
        job.instance_bytes = schedule.matrix_elements() * element_bytes_;
}

void WorkingCopies::add_plan_jobs(Jobs& jobs, const Plan& plan, const float* vector, void* copy) const {
    const bool in_fragments = plan.has_global_weights && plan.instruction != Instruction::fma;
    for (const MatrixPlan& matrix : plan.matrices) {
        const Layer& layer = plan.subgraph.layers[matrix.layer];
        const MatrixShape shape = shape_of(layer, matrix.role);
        const bool is_forward = matrix.role == MatrixRole::forward;
        device::PackJob job{.kind = in_fragments ? PackKind::fragments : PackKind::matrix,
                            .vector = vector,
                            .first = layer.param_offset + shape.first_column,
                            .destination = static_cast<char*>(copy) + matrix.offset * element_bytes_,
                            .count = matrix.elements(),
                            .rows = shape.outputs,
                            .cols = shape.inputs,
                            .row_stride = is_forward ? layer.inputs : 1,
                            .col_stride = is_forward ? 1 : layer.inputs,
                            .padded_cols = matrix.inputs,
                            .panel_rows = matrix.band_outputs,
                            .panel_cols = matrix.panel_depth,
                            .panel_stride = matrix.panel_stride};
        if (plan.gain_offset && !is_forward) {
            job.gain = gain_job(plan.subgraph.layers, matrix.layer);
            job.gain.exponent =
                reinterpret_cast<int*>(static_cast<char*>(copy) + *plan.gain_offset * element_bytes_) + matrix.layer;
        }
        jobs.push_back(job);
        if (matrix.bias_stride == 0) continue;
        job.kind = PackKind::biases;
        job.first = layer.bias_offset;
        job.destination = static_cast<char*>(copy) + matrix.bias_offset * element_bytes_;
        job.count = std::int64_t{matrix.bands} * matrix.bias_stride;
        job.panel_stride = matrix.bias_stride;
        jobs.push_back(job);
    }
}

void WorkingCopies::add_table_jobs(Jobs& jobs, const float* vector, void* copy) const {
    for (const TableCopy& table : table_copies(*spec_)) {
        jobs.push_back({.kind = table.is_fp32 ? PackKind::floats : PackKind::table,
                        .vector = vector,
                        .first = table.first_param,
                        .destination = static_cast<char*>(copy) + table.offset * element_bytes_,
                        .count = table.n_params,
                        .instance_bytes = table_elements(*spec_) * element_bytes_});
    }
}

device::PackList WorkingCopies::upload(const Jobs& jobs, Stream stream) {
    std::vector<device::PackPiece> pieces;
    for (int job = 0; job < std::ssize(jobs); ++job) {
        const device::PackJob& one = jobs[static_cast<std::size_t>(job)];
        const bool is_flat = one.kind == PackKind::table || one.kind == PackKind::floats;
        const std::int64_t count =
            divide_up<std::int64_t>(one.count, is_flat ? device::kTablePackPiece : device::kPackPiece);
        for (int number = 0; number < count; ++number) pieces.push_back({job, number});
    }
    if (pieces.empty()) return {};
    const std::size_t job_bytes = std::span(jobs).size_bytes();
    const std::size_t piece_bytes = std::span(pieces).size_bytes();
    auto* memory = static_cast<char*>(job_memory_.emplace_back(backend_->allocate(job_bytes + piece_bytes)).get());
    backend_->upload(memory, jobs.data(), job_bytes, stream);
    backend_->upload(memory + job_bytes, pieces.data(), piece_bytes, stream);
    return {reinterpret_cast<const device::PackJob*>(memory), static_cast<int>(jobs.size()),
            static_cast<int>(pieces.size())};
}

void WorkingCopies::become(WorkingCopies grown, const Schedule* added, Stream stream) {
    float* const averages = grown.averages_;
    Jobs jobs;
    bool trains = false;
    for (auto& [schedule, twins] : grown.matrices_) {
        trains = trains || schedule->operation == Operation::training;
        const bool needs_both = schedule->operation != Operation::second_order;
        if (averages != nullptr && needs_both && !twins.second) twins.second = allocate(schedule->matrix_elements());
        const auto first_job = std::ssize(jobs);
        add_matrix_jobs(jobs, *schedule, twins.first_is_averaged ? averages : nullptr, twins.first.get());
        if (twins.second)
            add_matrix_jobs(jobs, *schedule, twins.first_is_averaged ? nullptr : averages, twins.second.get());
        if (schedule == added && grown.matrices_.size() > 1)
            grown.lists_[newest_list] = grown.upload({jobs.begin() + first_job, jobs.end()}, stream);
    }
    if (averages != nullptr) {
        add_table_jobs(jobs, averages, grown.tables_.get(true));
        grown.lists_[reset_averages_list] =
            grown.upload({{.kind = PackKind::floats,
                           .destination = averages,
                           .count = spec_->instance_params,
                           .instance_bytes = spec_->instance_params * int{sizeof(float)}}},
                         stream);
    }
    if (trains) grown.lists_[after_step_list] = grown.upload(jobs, stream);
    add_table_jobs(jobs, nullptr, grown.tables_.get(false));
    grown.lists_[everything_list] = grown.upload(jobs, stream);
    backend_->upload(device_lists_.get(), grown.lists_.data(), sizeof lists_, stream);
    *this = std::move(grown);
}

}  // namespace kiln::detail
