#include "api/row_queue.hpp"

#include "api/calls.hpp"
#include "base/access.hpp"
#include "base/fail.hpp"

#include <array>
#include <cstring>

namespace kiln::detail {
namespace {

constexpr std::int64_t kMostQueuedRows = 1 << 30;

void check_capacity(std::int64_t rows, std::string_view name) {
    if (rows < 0 || rows > kMostQueuedRows)
        fail(ErrorKind::argument, "{} is {}; expected a count of rows, up to {}", name, rows, kMostQueuedRows);
}

ConstView view_of(const device::QueueMatrix& matrix, std::int64_t rows, int first_column, int columns) {
    return {matrix.data + std::int64_t{first_column} * matrix.col_stride,
            DType::fp32,
            rows,
            columns,
            matrix.row_stride,
            matrix.col_stride};
}

}  // namespace

RowQueue::RowQueue(ModelState& model, const TrainerOptions& options)
    : model_(model),
      outputs_(output_set(model.spec, options.outputs)),
      counts_(model.engine, std::array{device::QueueCounts{}}) {
    check_capacity(options.backward_rows, "backward_rows");
    check_capacity(options.train_rows, "train_rows");
    (void)Access::state(model.engine)->processor("a queue for kernels' rows");
    if (model.spec.deterministic) {
        fail(
            ErrorKind::argument,
            "a deterministic model cannot be trained from a kernel, whose rows arrive in no fixed order; write them to "
            "a buffer, and call step or backward");
    }
    const std::vector<Port> all = model.config.outputs();
    for (std::size_t i = 0; i < all.size(); ++i) {
        if ((outputs_ >> i & 1) == 0) continue;
        ports_.emplace_back(all[i]).first_column = n_outputs_;
        n_outputs_ += all[i].n_dims;
    }
    // Lanes that each write a long row would touch a cache line apiece. Short rows are quicker to read back.
    constexpr int kLongestRow = 10;
    const bool is_by_row = model.spec.n_inputs + n_outputs_ <= kLongestRow;
    const auto allocate = [&](std::int64_t rows, int columns) {
        auto* data = matrices_.emplace_back(model.engine, rows * columns * sizeof(float)).data<float>();
        return is_by_row ? device::QueueMatrix{data, columns, 1} : device::QueueMatrix{data, 1, static_cast<int>(rows)};
    };
    const auto list_of = [&](std::int64_t rows) {
        return device::RowList{allocate(rows, model.spec.n_inputs), allocate(rows, n_outputs_), rows};
    };
    args_ = {counts_.data<device::QueueCounts>(), {list_of(options.backward_rows), list_of(options.train_rows)}};
    // Those of an earlier trainer's last step would count again.
    if (model.parameters.has_gradients()) clear_gradients(options.stream);
}

void RowQueue::prepare(const PrepareOptions& options) const {
    PrepareOptions own{.passes = {.infer = false, .train = true, .counted = true},
                       .stream = options.stream,
                       .max_rows = std::max(args_.lists[0].capacity, args_.lists[1].capacity)};
    for (const Port& port : ports_) own.outputs.push_back(port.name);
    model_.prepare(own);
}

TrainerDeviceParams RowQueue::device_params(const DeviceParamsOptions& options) {
    const DeviceParams weights = model_.device_params(options, false);
    levels_ = options;
    device::QueueArgs queue = args_;
    // Rows of other outputs have no room here.
    if (output_set(model_.spec, options.outputs) != outputs_) queue.takes_rows = 0;
    TrainerDeviceParams params{weights};
    static_assert(sizeof queue == sizeof params.queue);
    std::memcpy(params.queue.data(), &queue, sizeof queue);
    return params;
}

void RowQueue::flush(float huber_delta, device::EmptyQueueArgs report, Stream stream) {
    for (const device::Signal signal : {device::output_gradients, device::targets}) {
        if (const std::int64_t rows = args_.lists[signal].capacity; rows != 0)
            differentiate_list(signal, rows, Gradients::accumulate, huber_delta, stream);
    }
    report.queue = args_;
    report.outputs = model_.parameters.gradient_outputs();
    report.added_outputs = outputs_;
    model_.executor->empty_queue(report, stream);
}

void RowQueue::clear_gradients(Stream stream) {
    differentiate_list(device::output_gradients, 0, Gradients::overwrite, 1, stream);
}

std::int64_t RowQueue::dropped_rows(Stream stream) const {
    device::QueueCounts counts = {};
    counts_.download(&counts, sizeof counts, {.stream = stream});
    return static_cast<std::int64_t>(counts.dropped);
}

void RowQueue::differentiate_list(device::Signal signal, std::int64_t rows, Gradients gradients, float huber_delta,
                                  Stream stream) {
    const device::RowList& list = args_.lists[signal];
    ConstViews signals = view_of(list.signals, rows, 0, n_outputs_);
    if (outputs_ != kAllOutputs) {
        for (const Port& port : ports_)
            signals.named.push_back({port.name, view_of(list.signals, rows, port.first_column, port.n_dims)});
    }
    differentiate(model_, {.input = view_of(list.inputs, rows, 0, model_.spec.n_inputs),
                           .signal = signals,
                           .options = {.stream = stream,
                                       .max_level = levels_.max_level,
                                       .gradients = gradients,
                                       .level_weights = levels_.level_weights,
                                       .row_count = reinterpret_cast<const std::int32_t*>(&args_.counts->rows[signal])},
                           .record = signal == device::targets ? &args_.counts->record : nullptr,
                           .huber_delta = huber_delta,
                           .notes_outputs = false});
}

}  // namespace kiln::detail
