#pragma once

#include "model/program.hpp"
#include "optimizer/optimizer.hpp"

#include <memory>
#include <vector>

namespace kiln::detail {

/// The private copies of the parameters that kernels read: padded, rearranged and in the model's precision.
class WorkingCopies {
public:
    struct Copy {
        std::shared_ptr<void> matrices;
        std::shared_ptr<void> tables;
    };

    /// The arguments must outlive it.
    WorkingCopies(const Backend& backend, const Spec& spec, const Plan& inference, const float* params);

    /// These allocate. The copies hold nothing until the next `refresh_all`.
    void add_training(const Plan& training);
    void add_averages(float* averages);

    [[nodiscard]] const Copy& for_infer() const { return averages_ != nullptr ? averaged_ : forward_; }
    [[nodiscard]] const Copy& for_forward() const { return forward_; }
    [[nodiscard]] const Copy& for_training() const { return training_; }

    /// What an optimizer step refreshes by itself.
    [[nodiscard]] std::vector<TableMirror> table_mirrors() const;

    /// After the parameters were set. With `reset_averages`, the averages become the parameters too.
    void refresh_all(const Program& program, bool reset_averages, Stream stream) const;
    void refresh_after_step(const Program& program, Stream stream) const { after_step_.run(program, stream); }

private:
    /// All that one launch copies.
    struct JobList {
        const device::PackJob* jobs = nullptr;
        std::size_t count = 0;
        std::int64_t largest = 0;

        void run(const Program& program, Stream stream) const { program.pack(jobs, count, largest, stream); }
    };

    using Jobs = std::vector<device::PackJob>;

    [[nodiscard]] std::shared_ptr<void> allocate(std::int64_t elements) const;
    void add_matrix_jobs(Jobs& jobs, const Plan& plan, const float* source, const Copy& copy) const;
    void add_table_jobs(Jobs& jobs, const float* source, const Copy& copy) const;
    JobList upload(const Jobs& jobs);
    void list_jobs();

    const Backend* backend_;
    const Spec* spec_;
    const Plan* inference_;
    const Plan* training_plan_ = nullptr;
    const float* params_;
    float* averages_ = nullptr;
    Copy forward_;
    Copy training_;
    Copy averaged_;
    JobList reset_averages_;
    JobList everything_;
    JobList after_step_;
    std::vector<std::shared_ptr<void>> job_memory_;  ///< Old lists stay, because a captured graph may name them.
};

}  // namespace kiln::detail
