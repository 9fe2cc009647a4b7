// Rows go in chunks, each in two rounds. Threads first share the rows, and sum network gradients each for itself. They
// then share the grid levels. So no table is copied, no two threads write one entry, and results repeat exactly.
#pragma once

#include "reference/backward_worker.hpp"
#include "reference/grid.hpp"

namespace kiln::detail::reference {

/// The second round: keeps the gradients of a chunk's grid features, and adds them to the tables.
template <class T>
class TableGradients {
public:
    TableGradients(const ForwardPass& pass, const std::vector<const Encoding*>& grids) : pass_(pass) {
        for (const Encoding* encoding : grids) {
            const auto& grid = std::get<Grid>(encoding->kind);
            for (int level = 0; level < std::ssize(grid.levels); ++level) {
                levels_.push_back({encoding, level, width_ + level * grid.n_features});
            }
            width_ += encoding->width;
        }
        chunk_rows_ = std::clamp(kMaxChunkValues / std::max<std::int64_t>(width_, 1), kTaskRows, kMaxChunkRows);
        columns_.resize(std::min(chunk_rows_, pass.input.rows) * width_);
    }

    [[nodiscard]] std::int64_t chunk_rows() const { return chunk_rows_; }
    [[nodiscard]] bool empty() const { return levels_.empty(); }
    T* columns_of(std::int64_t row) { return empty() ? nullptr : columns_.data() + row % chunk_rows_ * width_; }

    void add_chunk(std::int64_t begin, std::int64_t end, int threads, std::span<Real<T>> gradients) {
        share_tasks(std::ssize(levels_), threads, [&](int, std::int64_t task) {
            const auto [encoding, level, first_column] = levels_[task];
            const auto& grid = std::get<Grid>(encoding->kind);
            Pcg32 random = vertex_lottery(begin, level, pass_.input.rows);
            std::vector<Coordinate> position(encoding->n_inputs);
            const T* dy = columns_.data() + first_column;
            for (std::int64_t row = begin; row < end; ++row) {
                const std::uint32_t draw = random.next();
                if (!is_active(grid, level, pass_.max_level_of(row))) continue;
                for (int d = 0; d < encoding->n_inputs; ++d)
                    position[d] = pass_.coordinate(row, encoding->first_input + d);
                add_table_gradient(grid, level, position, draw, dy + (row - begin) * width_, gradients.data());
            }
        });
    }

private:
    static constexpr std::int64_t kMaxChunkRows = 1 << 16;
    static constexpr std::int64_t kMaxChunkValues = 1 << 22;

    struct Level {
        const Encoding* encoding = nullptr;
        int level = 0;
        std::int64_t first_column = 0;
    };

    const ForwardPass& pass_;
    std::vector<Level> levels_;
    std::int64_t width_ = 0;
    std::int64_t chunk_rows_ = 0;
    std::vector<T> columns_;
};

/// The number of threads decides the order of the sums, so a deterministic model's does not depend on the machine.
inline int count_workers(const ForwardPass& pass, std::int64_t n_weights) {
    constexpr std::int64_t kMaxCopiedWeights = 1 << 27;
    constexpr std::int64_t kDeterministicWorkers = 16;
    const std::int64_t most = std::min(divide_up(pass.input.rows, kTaskRows), kMaxCopiedWeights / (n_weights + 1));
    if (!pass.spec.deterministic) return threads_for(most);
    return static_cast<int>(std::clamp<std::int64_t>(most, 1, kDeterministicWorkers));
}

/// Adds to `gradients` unless it is empty, and returns the loss. Several threads call `start`, which is as for
/// `BackwardWorker`, and, if `to_inputs`, `emit(row, col, gradient)` for every input.
template <class T, class Start, class Emit>
double run_backward(const ForwardPass& pass, const Start& start, std::span<Real<T>> gradients, bool to_inputs,
                    const Emit& emit) {
    TableGradients<T> tables(pass, gradients.empty() ? std::vector<const Encoding*>() : grids_of(pass.spec.encoding));
    const bool to_features = to_inputs || !tables.empty();
    const std::int64_t n_weights = gradients.empty() ? 0 : n_network_params(pass.spec);
    const int threads = count_workers(pass, n_weights);
    std::vector<BackwardWorker<T>> workers;
    for (int thread = 0; thread < threads; ++thread) workers.emplace_back(pass, n_weights);

    for (std::int64_t begin = 0; begin < pass.input.rows; begin += tables.chunk_rows()) {
        const std::int64_t end = std::min(begin + tables.chunk_rows(), pass.input.rows);
        share_blocks<T>(begin, end, threads, [&](int thread, std::int64_t first, int rows) {
            workers[thread].run_network(first, rows, to_features, start);
            for (int place = 0; to_features && place < rows; ++place) {
                const std::int64_t row = first + place;
                const std::span<const T> dx =
                    workers[thread].run_encoding(place, row, to_inputs, tables.columns_of(row));
                for (int col = 0; col < std::ssize(dx); ++col)
                    emit(row, col, result_of(dx[col]) * pass.range_of(col).scale());
            }
        });
        for (BackwardWorker<T>& worker : workers) worker.move_network_gradients_to(gradients);
        tables.add_chunk(begin, end, threads, gradients);
    }
    double loss = 0;
    for (const BackwardWorker<T>& worker : workers) loss += worker.loss();
    return loss;
}

}  // namespace kiln::detail::reference
