// Rows go in chunks, each in two rounds. Threads first share the rows, and sum network gradients each for itself. They
// then share the grid levels. So no table is copied, no two threads write one entry, and results repeat exactly.
#pragma once

#include "reference/backward_worker.hpp"

namespace kiln::detail::reference {

/// The number of threads decides the order of the sums, so a deterministic model's does not depend on the machine.
inline int count_workers(const ForwardPass& pass, std::int64_t n_weights) {
    constexpr std::int64_t kMaxCopiedWeights = 1 << 27;
    constexpr std::int64_t kDeterministicWorkers = 16;
    const std::int64_t most = std::min(divide_up(pass.rows(), kTaskRows), kMaxCopiedWeights / (n_weights + 1));
    if (!pass.model.deterministic) return threads_for(most);
    return static_cast<int>(std::clamp<std::int64_t>(most, 1, kDeterministicWorkers));
}

/// As `run_backward`, for the rows and the gradients of one instance.
template <class T, class Start, class Emit>
double run_instance_backward(const ForwardPass& pass, const Start& start, std::span<Real<T>> gradients, bool to_inputs,
                             const Emit& emit) {
    TableGradients<T> tables(pass, !gradients.empty());
    const std::int64_t n_weights = gradients.empty() ? 0 : n_network_params(pass.model);
    const int threads = count_workers(pass, n_weights);
    std::vector<BackwardWorker<T>> workers;
    for (int thread = 0; thread < threads; ++thread) workers.emplace_back(pass, tables, n_weights, to_inputs);

    for (std::int64_t begin = 0; begin < pass.rows(); begin += tables.chunk_rows()) {
        const std::int64_t end = std::min(begin + tables.chunk_rows(), pass.rows());
        share_blocks<T>(begin, end, threads, [&](int thread, std::int64_t first, int rows) {
            workers[thread].run(first, rows, start);
            for (int col = 0; to_inputs && col < pass.model.n_inputs; ++col) {
                const Column<T>& dx = workers[thread].input_gradient(col);
                for (int place = 0; place < rows; ++place)
                    emit(pass.row_at(first + place), col, result_of(dx[place]) * pass.range_of(col).scale());
            }
        });
        for (BackwardWorker<T>& worker : workers) worker.move_network_gradients_to(gradients);
        tables.add_chunk(begin, end, threads, gradients);
    }
    double loss = 0;
    for (const BackwardWorker<T>& worker : workers) loss += worker.loss();
    return loss;
}

/// Adds to `gradients` unless it is empty, and returns the loss. Several threads call `start`, which is as for
/// `BackwardWorker`, and, if `to_inputs`, `emit(row, col, gradient)` for every input. A row that no instance takes gets
/// `give_up(row, value)` in place of `start`.
template <class T, class Start, class Emit, class GiveUp>
double run_backward(const ForwardPass& whole, const float* row_weights, const Start& start,
                    std::span<Real<T>> gradients, bool to_inputs, const Emit& emit, const GiveUp& give_up) {
    double loss = 0;
    const auto run = [&](const ForwardPass& pass, std::int64_t first_param) {
        const auto own = gradients.empty() ? gradients : gradients.subspan(first_param, whole.model.instance_params);
        loss += run_instance_backward<T>(pass, start, own, to_inputs, emit);
    };
    whole.for_each_instance(row_weights, run, [&](std::int64_t row, float value) {
        loss += value;
        give_up(row, value);
        for (int col = 0; to_inputs && col < whole.model.n_inputs; ++col)
            emit(row, col, col == whole.model.instance_column() ? 0 : value);
    });
    return loss;
}

}  // namespace kiln::detail::reference
