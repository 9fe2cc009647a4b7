// Rows go in chunks, each in two rounds. Threads first share the rows, and sum matrix gradients each for itself. They
// then share the grid levels. So no table is copied, no two threads write one entry, and results repeat exactly.
#include "reference/gradients.hpp"

#include "reference/block.hpp"
#include "reference/grid.hpp"
#include "reference/loss.hpp"

#include <utility>

namespace kiln::detail::reference {
namespace {

constexpr std::int64_t max_chunk_rows = 1 << 16;
constexpr std::int64_t max_chunk_values = 1 << 22;    ///< Of the gradients of grid features.
constexpr std::int64_t max_copied_weights = 1 << 27;  ///< Over all threads.

/// Adds the sum over `rows` of the outer products of `dz` and `inputs` to a row-major matrix.
template <class T>
void add_outer_products(std::span<const Column<T>> dz, std::span<const Column<T>> inputs, int rows, T* matrix) {
    Column<T> tile[block_rows<T>] = {};  // A few of the inputs, transposed.
    for (std::size_t first = 0; first < inputs.size(); first += block_rows<T>) {
        const std::size_t cols = std::min<std::size_t>(block_rows<T>, inputs.size() - first);
        for (std::size_t col = 0; col < cols; ++col) {
            for (int row = 0; row < rows; ++row) tile[row][col] = inputs[first + col][row];
        }
        for (std::size_t neuron = 0; neuron < dz.size(); ++neuron) {
            const Column<T> sums = combine(tile, rows, dz[neuron].data(), 1);
            T* out = matrix + neuron * inputs.size() + first;
            for (std::size_t col = 0; col < cols; ++col) out[col] += sums[col];
        }
    }
}

/// One thread's share of the first round.
template <class T>
class Worker {
public:
    Worker(const ForwardPass& pass, const Batch& batch, std::int64_t n_weights)
        : pass_(pass), batch_(batch), block_(pass), matrix_gradients_(n_weights) {}

    /// Takes a block back to its features. They are left alone unless `to_features`.
    void run_network(std::int64_t first_row, int rows, bool to_features) {
        block_.evaluate(first_row, rows);
        dy_.assign(pass_.spec.n_outputs, {});
        for (int place = 0; place < rows; ++place) start_row(place, first_row + place);

        for (std::size_t i = pass_.spec.layers.size(); i-- > 0;) {
            const Layer& layer = pass_.spec.layers[i];
            for (int neuron = 0; neuron < layer.outputs; ++neuron) {
                multiply_by_slope<T>(layer.activation, block_.sums_of(i)[neuron], dy_[neuron]);
            }
            if (!matrix_gradients_.empty()) {
                add_outer_products<T>(dy_, block_.input_of(i), rows, matrix_gradients_.data() + layer.param_offset);
            }
            if (i == 0 && !to_features) return;
            next_dy_.resize(layer.inputs);
            const float* weights = pass_.params.data() + layer.param_offset;
            for (int col = 0; col < layer.inputs; ++col) {
                next_dy_[col] = combine(dy_.data(), layer.outputs, weights + col, layer.inputs);
            }
            dy_.swap(next_dy_);
        }
    }

    /// Takes one row of that block through the encoding. Gives its input gradient, or nothing unless `to_inputs`.
    std::span<const T> run_encoding(int place, std::int64_t row, bool to_inputs, T* grid_columns) {
        input_gradient_.assign(to_inputs ? pass_.spec.n_inputs : 0, 0);
        EncodingGradients<T> gradients{to_inputs ? input_gradient_.data() : nullptr, grid_columns};
        encode_backward(pass_.spec.encoding, block_.sample(row), gather(dy_, place).data(), gradients);
        return input_gradient_;
    }

    void move_matrix_gradients_to(std::span<T> total) {
        for (std::size_t i = 0; i < matrix_gradients_.size(); ++i)
            total[i] += std::exchange(matrix_gradients_[i], T(0));
    }

    [[nodiscard]] double loss() const { return loss_; }

private:
    std::span<const T> gather(const std::vector<Column<T>>& columns, int place) {
        row_.resize(columns.size());
        for (std::size_t col = 0; col < columns.size(); ++col) row_[col] = columns[col][place];
        return row_;
    }

    void start_row(int place, std::int64_t row) {
        const int n_outputs = pass_.spec.n_outputs;
        if (!batch_.with_loss) {
            for (int col = 0; col < n_outputs; ++col) dy_[col][place] = load(batch_.signal, row, col);
            return;
        }
        const std::span<const T> outputs = gather(block_.output(), place);
        for (int col = 0; col < n_outputs; ++col) {
            const T pdf = batch_.pdf.data != nullptr ? load(batch_.pdf, row, col) : 1;
            const LossTerm<T> term = loss_term<T>(pass_.spec.loss, outputs, col, load(batch_.signal, row, col), pdf);
            const T divisor = pdf * static_cast<T>(batch_.input.rows) * static_cast<T>(n_outputs);
            loss_ += term.value / divisor;
            dy_[col][place] = term.gradient / divisor;
        }
    }

    const ForwardPass& pass_;
    const Batch& batch_;
    Block<T> block_;
    std::vector<T> matrix_gradients_;
    std::vector<T> input_gradient_;
    std::vector<T> row_;
    std::vector<Column<T>> dy_;
    std::vector<Column<T>> next_dy_;
    double loss_ = 0;
};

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
        chunk_rows_ = std::clamp(max_chunk_values / std::max<std::int64_t>(width_, 1), task_rows, max_chunk_rows);
        columns_.resize(std::min(chunk_rows_, pass.input.rows) * width_);
    }

    [[nodiscard]] std::int64_t chunk_rows() const { return chunk_rows_; }
    [[nodiscard]] bool empty() const { return levels_.empty(); }
    T* columns_of(std::int64_t row) { return empty() ? nullptr : columns_.data() + row % chunk_rows_ * width_; }

    void add_chunk(std::int64_t begin, std::int64_t end, int threads, std::span<T> gradients) {
        share_tasks(std::ssize(levels_), threads, [&](int, std::int64_t task) {
            const auto [encoding, level, first_column] = levels_[task];
            const auto& grid = std::get<Grid>(encoding->kind);
            Pcg32 random = vertex_lottery(begin, level, pass_.input.rows);
            std::vector<float> position(encoding->n_inputs);
            const T* dy = columns_.data() + first_column;
            for (std::int64_t row = begin; row < end; ++row) {
                const std::uint32_t draw = random.next();
                if (!is_active(grid, level, pass_.max_level_of(row))) continue;
                for (int d = 0; d < encoding->n_inputs; ++d)
                    position[d] = load(pass_.input, row, encoding->first_input + d);
                add_table_gradient(grid, level, position, draw, dy + (row - begin) * width_, gradients.data());
            }
        });
    }

private:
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

/// If `to_inputs`, calls `emit(row, col, gradient)` for every input, from several threads. Returns the loss.
template <class T, class Emit>
double run_backward(const Spec& spec, std::span<const float> params, const Batch& batch, std::span<T> gradients,
                    bool to_inputs, const Emit& emit) {
    const ForwardPass pass{spec, params, batch.input, batch.max_level, batch.row_max_level};
    TableGradients<T> tables(pass, gradients.empty() ? std::vector<const Encoding*>() : grids_of(spec.encoding));
    const bool to_features = to_inputs || !tables.empty();
    const std::int64_t n_weights = gradients.empty() ? 0 : n_matrix_params(spec);
    const int threads =
        threads_for(std::min(divide_up(batch.input.rows, task_rows), max_copied_weights / (n_weights + 1)));
    std::vector<Worker<T>> workers;
    for (int thread = 0; thread < threads; ++thread) workers.emplace_back(pass, batch, n_weights);

    for (std::int64_t begin = 0; begin < batch.input.rows; begin += tables.chunk_rows()) {
        const std::int64_t end = std::min(begin + tables.chunk_rows(), batch.input.rows);
        share_blocks<T>(begin, end, threads, [&](int thread, std::int64_t first, int rows) {
            workers[thread].run_network(first, rows, to_features);
            for (int place = 0; to_features && place < rows; ++place) {
                const std::int64_t row = first + place;
                const std::span<const T> dx =
                    workers[thread].run_encoding(place, row, to_inputs, tables.columns_of(row));
                for (int col = 0; col < std::ssize(dx); ++col) emit(row, col, dx[col]);
            }
        });
        for (Worker<T>& worker : workers) worker.move_matrix_gradients_to(gradients);
        tables.add_chunk(begin, end, threads, gradients);
    }
    double loss = 0;
    for (const Worker<T>& worker : workers) loss += worker.loss();
    return loss;
}

}  // namespace

ExactGradients backward_exactly(const Spec& spec, std::span<const float> params, const Batch& batch) {
    ExactGradients result{0, std::vector<double>(spec.n_params), std::vector<double>(batch.input.rows * spec.n_inputs)};
    result.loss = run_backward<double>(
        spec, params, batch, result.params, true,
        [&](std::int64_t row, int col, double dx) { result.input[row * spec.n_inputs + col] = dx; });
    return result;
}

double backward(const Spec& spec, std::span<const float> params, const Batch& batch, std::span<float> gradients,
                const View& input_gradient) {
    return run_backward<float>(spec, params, batch, gradients, input_gradient.data != nullptr,
                               [&](std::int64_t row, int col, float dx) { store(input_gradient, row, col, dx); });
}

}  // namespace kiln::detail::reference
