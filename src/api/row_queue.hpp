#pragma once

#include <kiln/trainer.hpp>

#include "api/model_state.hpp"
#include "config/outputs.hpp"
#include "queue_arguments.cuh"

#include <vector>

namespace kiln::detail {

/// The rows that users' kernels leave for a trainer, and the passes that turn them into gradients.
class RowQueue {
public:
    /// The model must outlive it.
    RowQueue(ModelState& model, const TrainerOptions& options);

    void prepare(const PrepareOptions& options) const;

    /// Later passes weigh the levels as these options do.
    [[nodiscard]] TrainerDeviceParams device_params(const DeviceParamsOptions& options);

    /// Adds the rows' gradients to the model's, and empties the queue. `report` need not name the queue.
    void flush(float huber_delta, device::EmptyQueueArgs report, Stream stream);

    void clear_gradients(Stream stream);

    [[nodiscard]] std::int64_t dropped_rows(Stream stream) const;

private:
    void differentiate_list(device::Signal signal, std::int64_t rows, Gradients gradients, float huber_delta,
                            Stream stream);

    ModelState& model_;
    OutputSet outputs_;
    std::vector<Port> ports_;  ///< Those outputs, as they lie side by side in a row.
    int n_outputs_ = 0;
    Buffer counts_;
    std::vector<Buffer> matrices_;
    device::QueueArgs args_;
    DeviceParamsOptions levels_;
};

}  // namespace kiln::detail
