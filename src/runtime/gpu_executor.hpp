// Schedules a model's passes, loads their kernels, and keeps the copies of the weights that those read.
#pragma once

#include "runtime/executor.hpp"
#include "runtime/loaded_schedule.hpp"
#include "runtime/scratch_pool.hpp"
#include "runtime/tunings.hpp"
#include "runtime/unit_gradient.hpp"
#include "runtime/working_copies.hpp"

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace kiln::detail {

/// Gives a pass its schedules.
using Scheduler = std::function<std::vector<BatchSchedule>(Operation, const Spec&)>;

class GpuExecutor final : public Executor {
public:
    /// The backend must have a processor. All the references must outlive it.
    GpuExecutor(const Backend& backend, const Units& units, Scheduler scheduler, ScratchPool& pool, const Spec& spec,
                Parameters& parameters);

    void prepare(const PrepareOptions& options) override;
    [[nodiscard]] std::size_t workspace_bytes(const Passes& passes, std::int64_t max_rows, OutputSet outputs) override;

    void infer(Call& call, bool averaged) override { run(Operation::inference, averaged, call); }
    void infer_with_gradient(Call& call, int output_column) override;
    void backward(Call& call) override { run(Operation::training, false, call); }
    void backward_backward(Call& call) override { run(Operation::second_order, false, call); }
    void step(Call& call, Optimizer& optimizer) override;
    [[nodiscard]] device::EmbeddedArgs embedded_args(OutputSet outputs, bool averaged, Stream stream) override;
    void empty_queue(const device::EmptyQueueArgs& args, Stream stream) override {
        housekeeping_->empty_queue(args, stream);
    }

    void refresh(Stream stream, bool reset_averages) override;
    void load_and_refresh(Stream stream, const ChangeNote& note) override;
    void refresh_after_step(Stream stream) override;

    [[nodiscard]] std::unique_ptr<Optimizer> make_optimizer(const Spec& spec, Stream stream) override;

private:
    struct Variant : BatchSchedule {
        explicit Variant(BatchSchedule planned) : BatchSchedule(std::move(planned)), workspace(schedule) {}

        WorkspaceLayout workspace;
        std::unique_ptr<LoadedSchedule> loaded;
    };

    struct Pass {
        std::vector<Variant> variants;  ///< By the size of the batch. They never move.
        jit::Request::Advice advice;
        std::uint64_t embedded_layout = 0;
        std::atomic<bool> is_prepared = false;
    };

    struct PassKey {
        Operation operation;
        OutputSet outputs = kAllOutputs;
        bool counts_rows = false;

        auto operator<=>(const PassKey&) const = default;  // NOLINT(modernize-use-nullptr): it sees a 0 in here.
    };

    /// Schedules it, the first time.
    Pass& pass_of(PassKey key);
    Pass& prepared(PassKey key, Stream stream);
    Pass& prepared(Operation operation, const Call& call) {
        return prepared({operation, call.outputs, call.common.row_count != nullptr}, call.stream);
    }

    /// Prepares a pass, and meanwhile loads one more unit, if there is one. Returns the kernels of that.
    Kernels load(Pass& pass, std::optional<Unit> other, Stream stream);
    void install(Variant& variant, std::span<const Kernels> kernels, Stream stream);
    void start_averaging(Stream stream);
    void make_step_sums(Stream stream);

    [[nodiscard]] WorkingCopies::Copy copy_of(const Variant& variant, bool averaged);
    [[nodiscard]] float* params() const { return parameters_.storage().data(); }

    /// Prepares the operation if need be, gives the call its weights, and queues it.
    void run(Operation operation, bool averaged, Call& call);

    const Backend& backend_;
    const Processor& processor_;
    const Units& units_;
    Scheduler scheduler_;
    ScratchPool& pool_;
    const Spec& spec_;
    Parameters& parameters_;

    std::mutex preparing_;
    std::mutex copies_mutex_;  ///< One thread may prepare a pass while others run another.
    std::mutex passes_mutex_;
    std::map<PassKey, Pass> passes_;
    const Schedule& inference_;  ///< The first for all the outputs.
    std::optional<Housekeeping> housekeeping_;
    std::atomic<bool> has_copies_ = false;
    std::optional<WorkingCopies> copies_;
    std::optional<UnitGradient> unit_gradient_;
    std::shared_ptr<void> spare_record_;               ///< For backward passes, which have no loss to report.
    std::atomic<bool> graph_reads_only_copy_ = false;  ///< Which is split in two once there are averages.
    ScratchPool::Held scratch_;

    /// A small model's steps add up here. Packing hands the sums over and leaves zeros, which spares a launch.
    device::StepSums step_sums_;
    std::shared_ptr<void> step_sums_memory_;
    bool has_stale_sums_ = false;  ///< A step failed before it was all queued.
};

}  // namespace kiln::detail
