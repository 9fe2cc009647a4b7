// One model's passes on one kind of device.
#pragma once

#include <kiln/model.hpp>

#include "queue_arguments.cuh"
#include "runtime/call.hpp"
#include "runtime/optimizer/optimizer.hpp"
#include "runtime/parameters.hpp"

#include <memory>

namespace kiln::detail {

class Executor {
public:
    virtual ~Executor() = default;

    /// Does ahead of time all the loading and allocating that the first calls of these passes would.
    virtual void prepare(const PrepareOptions& options) = 0;

    /// A `max_rows` of 0 stands for any number.
    [[nodiscard]] virtual std::size_t workspace_bytes(const Passes& passes, std::int64_t max_rows,
                                                      OutputSet outputs) = 0;

    /// These four may fill in more of the call, which is too large to copy each time.
    /// `averaged` asks for an optimizer's averages, if there are any, rather than the weights being trained.
    virtual void infer(Call& call, bool averaged) = 0;
    virtual void infer_with_gradient(Call& call, int output_column) = 0;
    virtual void backward(Call& call) = 0;
    virtual void backward_backward(Call& call) = 0;

    /// A backward pass that overwrites the model's own gradients, a step of the optimizer on them, and the refresh.
    virtual void step(Call& call, Optimizer& optimizer) = 0;

    [[nodiscard]] virtual device::EmbeddedArgs embedded_args(OutputSet outputs, bool averaged, Stream stream) = 0;
    /// Only after some pass is prepared.
    virtual void empty_queue(const device::EmptyQueueArgs& args, Stream stream) = 0;

    /// Queues what must follow a change to the parameters. Until a pass is prepared, there is nothing to do.
    virtual void refresh(Stream stream, bool reset_averages) = 0;

    /// The same, but it prepares inference if nothing is prepared yet.
    virtual void load_and_refresh(Stream stream, const ChangeNote& note) = 0;
    virtual void refresh_after_step(Stream stream) = 0;

    /// `spec` is the model's, with the hyperparameters as they are now. If the optimizer averages the weights, `infer`
    /// reads its averages from now on.
    [[nodiscard]] virtual std::unique_ptr<Optimizer> make_optimizer(const Spec& spec, Stream stream) = 0;
};

}  // namespace kiln::detail
