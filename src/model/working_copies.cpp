#include "model/working_copies.hpp"

#include <algorithm>

namespace kiln::detail {

WorkingCopies::WorkingCopies(const Backend& backend, const Spec& spec, const Plan& inference, const float* params)
    : backend_(&backend), spec_(&spec), inference_(&inference), params_(params) {
    forward_ = {allocate(inference.matrix_elements), allocate(table_offsets(spec).back())};
    list_jobs();
}

void WorkingCopies::add_training(const Plan& training) {
    training_ = {allocate(training.matrix_elements), forward_.tables};
    training_plan_ = &training;
    list_jobs();
}

void WorkingCopies::add_averages(float* averages) {
    // On a copy, so that running out of memory leaves no pointer to averages that the caller then frees.
    WorkingCopies grown = *this;
    grown.averaged_ = {allocate(inference_->matrix_elements), allocate(table_offsets(*spec_).back())};
    grown.averages_ = averages;
    grown.reset_averages_ = grown.upload(
        {{.kind = device::PackKind::floats, .source = params_, .destination = averages, .count = spec_->n_params}});
    grown.list_jobs();
    *this = std::move(grown);
}

std::vector<TableMirror> WorkingCopies::table_mirrors() const {
    Jobs jobs;
    add_table_jobs(jobs, params_, forward_);
    std::vector<TableMirror> mirrors;
    for (const device::PackJob& job : jobs) mirrors.push_back({job.source - params_, job.count, job.destination});
    return mirrors;
}

void WorkingCopies::refresh_all(const Program& program, bool reset_averages, Stream stream) const {
    if (reset_averages) reset_averages_.run(program, stream);
    everything_.run(program, stream);
}

std::shared_ptr<void> WorkingCopies::allocate(std::int64_t elements) const {
    return backend_->allocate(static_cast<std::size_t>(elements * inference_->element_bytes));
}

void WorkingCopies::add_matrix_jobs(Jobs& jobs, const Plan& plan, const float* source, const Copy& copy) const {
    for (const MatrixPlan& matrix : plan.matrices) {
        const Layer& layer = spec_->layers[matrix.layer];
        device::PackJob job{.kind = device::PackKind::matrix,
                            .source = source + layer.param_offset,
                            .destination = static_cast<char*>(copy.matrices.get()) + matrix.offset * plan.element_bytes,
                            .count = matrix.elements(),
                            .rows = layer.outputs,
                            .cols = layer.inputs,
                            .row_stride = layer.inputs,
                            .col_stride = 1,
                            .padded_cols = matrix.inputs,
                            .slab_rows = matrix.band_outputs,
                            .slab_cols = matrix.slab_depth,
                            .slab_stride = matrix.slab_stride};
        if (matrix.transposed) {
            std::swap(job.rows, job.cols);
            std::swap(job.row_stride, job.col_stride);
        }
        jobs.push_back(job);
    }
}

void WorkingCopies::add_table_jobs(Jobs& jobs, const float* source, const Copy& copy) const {
    const std::vector<const Encoding*> grids = grids_of(spec_->encoding);
    const std::vector<std::int64_t> offsets = table_offsets(*spec_);
    for (std::size_t i = 0; i < grids.size(); ++i) {
        const Grid& grid = std::get<Grid>(grids[i]->kind);
        jobs.push_back({.kind = device::PackKind::table,
                        .source = source + grid.param_offset,
                        .destination = static_cast<char*>(copy.tables.get()) + offsets[i] * inference_->element_bytes,
                        .count = grid.n_params});
    }
}

WorkingCopies::JobList WorkingCopies::upload(const Jobs& jobs) {
    if (jobs.empty()) return {};
    const std::size_t bytes = jobs.size() * sizeof(device::PackJob);
    void* memory = job_memory_.emplace_back(backend_->allocate(bytes)).get();
    backend_->upload(memory, jobs.data(), bytes, nullptr);
    return {static_cast<const device::PackJob*>(memory), jobs.size(),
            std::ranges::max(jobs, {}, &device::PackJob::count).count};
}

void WorkingCopies::list_jobs() {
    Jobs jobs;
    add_matrix_jobs(jobs, *inference_, params_, forward_);
    if (training_plan_ != nullptr) add_matrix_jobs(jobs, *training_plan_, params_, training_);
    if (averages_ != nullptr) {
        add_matrix_jobs(jobs, *inference_, averages_, averaged_);
        add_table_jobs(jobs, averages_, averaged_);
    }
    if (training_plan_ != nullptr) after_step_ = upload(jobs);
    add_table_jobs(jobs, params_, forward_);
    everything_ = upload(jobs);
}

}  // namespace kiln::detail
