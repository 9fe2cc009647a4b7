// What a Model and its Trainers share.
#pragma once

#include <kiln/model.hpp>

#include "model/program.hpp"
#include "model/stream_workspaces.hpp"
#include "model/working_copies.hpp"

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

namespace kiln::detail {

/// A backward pass from a target, or from the caller's gradient.
struct GradientCall {
    ConstView input = {};
    ConstView signal = {};
    ConstView pdf = {};
    device::StepRecord* record = nullptr;  ///< Where the loss goes. Null if `signal` is a gradient.
    float huber_delta = 1;
    BackwardOptions options = {};
};

class ModelState {
public:
    ModelState(const Engine& owner, const Config& description);

    void prepare(const PrepareOptions& options);
    void evaluate(const ConstView& input, const View& output, const InferOptions& options, bool averaged);
    void differentiate(const GradientCall& call);
    [[nodiscard]] std::size_t workspace_bytes(const Passes& passes) const;

    /// Queues whatever must follow a change to the parameters. Unless `load` is set, does nothing before `prepare`.
    void refresh(Stream stream, bool load, bool reset_averages = true);
    void refresh_after_step(Stream stream) const;

    /// Allocated, and zero, on first use.
    Buffer& gradients(Stream stream);

    /// From now on `infer` reads these, which start as the parameters.
    Buffer& start_averaging(Stream stream);
    [[nodiscard]] const Buffer& weights(bool averaged) const { return averaged && averages_ ? *averages_ : params; }

    /// Once training is prepared.
    [[nodiscard]] std::vector<TableMirror> table_mirrors() const;

    /// Loading and allocating are not allowed during a capture.
    void refuse_while_capturing(Stream stream) const;

    const Engine engine;
    const Config config;
    const Spec& spec;
    const Processor* const processor;  ///< Null on the cpu device, which needs no plans, programs or copies.
    Buffer params;

private:
    struct Pass {
        Plan plan;
        std::size_t workspace_bytes = 0;
        std::unique_ptr<Program> program = nullptr;
        std::atomic<bool> is_prepared = false;
        StreamWorkspaces workspaces;
    };

    const Program& prepared(Pass& pass, Stream stream);
    [[nodiscard]] const Program* any_program() const;
    [[nodiscard]] Workspace new_workspace(const Pass& pass, Stream stream) const;
    void run(Pass& pass, const Call& call, const Workspace* workspace);
    void differentiate_on_cpu(const GradientCall& call);

    std::recursive_mutex preparing_;
    Pass inference_;
    Pass training_;
    std::optional<WorkingCopies> copies_;
    std::optional<Buffer> gradients_;
    std::optional<Buffer> spare_record_;  ///< For backward passes, which have no loss to report.
    std::optional<Buffer> averages_;
};

/// Downloads a whole buffer of floats.
std::vector<float> download_floats(const Buffer& buffer, Stream stream);

}  // namespace kiln::detail
