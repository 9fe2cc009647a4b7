#pragma once

#include "runtime/housekeeping.hpp"
#include "runtime/optimizer/optimizer.hpp"
#include "schedule/schedule.hpp"

#include <array>
#include <memory>
#include <vector>

namespace kiln::detail {

/// The private copies of the parameters that kernels read: padded, rearranged and in the model's precision.
///
/// What inference reads keeps its address for life, even once it holds an optimizer's averages.
class WorkingCopies {
public:
    struct Copy {
        const void* matrices;
        const void* tables;
    };

    /// The arguments must outlive it.
    WorkingCopies(const Backend& backend, const Spec& spec, const Schedule& inference, Stream stream);

    /// These allocate, and wait for the stream. The new copies hold nothing until they are refreshed. The first
    /// inference has its copy from the start.
    void add(const Schedule& schedule, Stream stream);
    void add_averages(float* averages, Stream stream);

    /// `averaged` asks for the weights that `infer` uses, rather than those being trained.
    [[nodiscard]] Copy of(const Schedule& schedule, bool averaged) const;

    /// What an optimizer step refreshes by itself.
    [[nodiscard]] std::vector<TableMirror> table_mirrors() const;

    /// After the parameters were set. With `reset_averages`, the averages become the parameters too.
    void refresh_all(const Housekeeping& packer, const float* params, bool reset_averages, Stream stream,
                     const device::ChangeNote& note = {}) const;
    void refresh_after_step(const Housekeeping& packer, const float* params, const device::HandOver& hand_over,
                            Stream stream) const;

    /// Fills only what `add` added, and so cannot disturb work on another stream.
    void refresh_newest(const Housekeeping& packer, const float* params, Stream stream) const;

private:
    /// One copy, or a second one if averages and parameters are both wanted.
    struct Twins {
        bool first_is_averaged = false;
        std::shared_ptr<void> first = nullptr;
        std::shared_ptr<void> second = nullptr;

        [[nodiscard]] void* get(bool averaged) const {
            return (second && averaged != first_is_averaged ? second : first).get();
        }
    };

    struct Matrices {
        const Schedule* schedule = nullptr;
        Twins twins = {};
    };

    enum List { reset_averages_list, after_step_list, everything_list, newest_list, n_lists };
    using Jobs = std::vector<device::PackJob>;

    [[nodiscard]] std::shared_ptr<void> allocate(std::int64_t elements) const;
    void add_matrix_jobs(Jobs& jobs, const Schedule& schedule, const float* vector, void* copy) const;
    void add_plan_jobs(Jobs& jobs, const Plan& plan, const float* vector, void* copy) const;
    void add_table_jobs(Jobs& jobs, const float* vector, void* copy) const;
    void run(List list, const Housekeeping& packer, const float* params, Stream stream,
             const device::HandOver& hand_over = {}, const device::ChangeNote& note = {}) const;

    /// Completes a changed copy of this object and takes it over, so that running out of memory changes nothing.
    void become(WorkingCopies grown, const Schedule* added, Stream stream);
    device::PackList upload(const Jobs& jobs, Stream stream);

    const Backend* backend_;
    const Spec* spec_;
    int element_bytes_;
    float* averages_ = nullptr;
    Twins tables_;
    std::vector<Matrices> matrices_;
    std::array<device::PackList, n_lists> lists_;
    std::shared_ptr<void> device_lists_;
    std::vector<std::shared_ptr<void>> job_memory_;  ///< Old jobs stay, because a launch may still be reading them.
};

}  // namespace kiln::detail
