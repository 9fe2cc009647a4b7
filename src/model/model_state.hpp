// What a Model and its Trainers share: parameters, loaded programs and scratch.
#pragma once

#include <kiln/model.hpp>

#include "model/device_floats.hpp"
#include "model/engine_state.hpp"
#include "model/program.hpp"
#include "model/working_copies.hpp"

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace kiln::detail {

class ModelState {
public:
    /// Without `memory`, it allocates the parameters. Either way it leaves their values alone.
    ModelState(const Engine& owner, const Config& description, float* memory = nullptr);

    /// Grids in its own memory get their values only when something needs them, on the GPU if that comes first.
    void initialize(std::uint64_t seed, Stream stream);

    /// For a caller who has replaced all the values.
    void skip_initializing();

    void prepare(const PrepareOptions& options);

    /// Prepares the training pass, and meanwhile loads the optimizer's kernels.
    [[nodiscard]] Kernels prepare_with_optimizer(Stream stream);

    [[nodiscard]] std::size_t workspace_bytes(const Passes& passes, std::int64_t max_rows) const;

    /// Prepares the operation if need be, gives the call its weights, and queues it.
    void run(Operation operation, bool averaged, Call call, const Workspace* workspace);

    [[nodiscard]] device::EmbeddedArgs embedded_args(Stream stream);

    /// Queues whatever must follow a change to the parameters. Unless `load` is set, does nothing before `prepare`.
    void refresh(Stream stream, bool load, bool reset_averages = true);
    void refresh_after_step(Stream stream);

    /// While the optimizer lives, setting the parameters restarts its averages.
    void watch(const std::shared_ptr<Optimizer>& optimizer);

    /// Allocated, and zero, on first use.
    const DeviceFloats& gradients(Stream stream);

    /// An output gradient that is 1 in one column and 0 in the others.
    [[nodiscard]] ConstView unit_gradient(std::int64_t rows, int column, Stream stream);

    /// From now on `infer` reads these, which start as the parameters.
    const DeviceFloats& start_averaging(Stream stream);

    /// The parameters, or with `averaged` what `infer` reads.
    [[nodiscard]] const DeviceFloats& weights(bool averaged);

    /// The start of those: all but the grids.
    [[nodiscard]] std::vector<float> download_network(bool averaged, Stream stream) const;

    /// Once training is prepared.
    [[nodiscard]] std::vector<TableMirror> table_mirrors() const;

    /// Loading and allocating are not allowed during a capture.
    void refuse_while_capturing(Stream stream) const;

    const Engine engine;
    const Config config;
    const Spec& spec;
    const Backend& backend;
    const Processor* const processor;  ///< Null on the cpu device, which needs no plans, programs or copies.
    DeviceFloats params;               ///< Before a pass is prepared, read them through `weights`.
    std::atomic<int> trainers = 0;     ///< Their optimizers hold the address of `params`.
    std::string
        untrainable_start;  ///< Why the parameters, while they have their initial values, should not be trained.

private:
    struct Pass {
        Plan plan;
        std::size_t workspace_bytes = 0;
        std::unique_ptr<Program> program = nullptr;
        std::atomic<bool> is_prepared = false;
    };

    [[nodiscard]] const DeviceFloats& vector_of(bool averaged) const {
        return averaged && averages_ ? *averages_ : params;
    }
    Pass& pass_of(Operation operation) { return passes_[static_cast<std::size_t>(operation)]; }
    Pass& prepared(Operation operation, Stream stream);
    [[nodiscard]] WorkingCopies::Copy copy_of(Operation operation, bool averaged);
    Kernels load(Operation operation, std::vector<Unit> others, Stream stream);
    void install(Operation operation, const Kernels& kernels, Stream stream);

    std::recursive_mutex preparing_;
    std::mutex copies_mutex_;  ///< One thread may prepare a pass while others run another.
    std::array<Pass, kOperations> passes_;
    std::uint64_t embedded_layout_ = 0;
    std::optional<std::uint64_t> grid_seed_;  ///< While the grids have no values.
    std::optional<Housekeeping> housekeeping_;
    std::atomic<bool> has_copies_ = false;
    std::optional<WorkingCopies> copies_;
    std::optional<DeviceFloats> gradients_;
    std::optional<DeviceFloats> one_among_zeros_;
    std::optional<Buffer> spare_record_;  ///< For backward passes, which have no loss to report.
    std::optional<DeviceFloats> averages_;
    std::atomic<bool> is_averaging_ = false;
    std::atomic<bool> graph_reads_only_copy_ = false;  ///< Which is split in two once there are averages.
    std::vector<std::weak_ptr<Optimizer>> optimizers_;
    ScratchPool::Held scratch_;
};

/// Downloads a whole buffer of floats.
std::vector<float> download_floats(const Buffer& buffer, Stream stream);

}  // namespace kiln::detail
