#include "reference/evaluate.hpp"

#include "base/integers.hpp"
#include "reference/activation.hpp"
#include "reference/encode.hpp"
#include "reference/half.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

namespace kiln::detail::reference {
namespace {

/// Rows evaluated together. One neuron's sums over them fill eight 128-bit registers.
template <class T>
constexpr int block_rows = 128 / sizeof(T);

/// Rows that a thread takes at a time. A call with no more than these starts no thread.
constexpr std::int64_t task_rows = 256;

float load(const ConstView& view, std::int64_t row, std::int64_t col) {
    const std::int64_t at = row * view.row_stride + col * view.col_stride;
    return view.type == DType::fp16 ? from_half(static_cast<const std::uint16_t*>(view.data)[at])
                                    : static_cast<const float*>(view.data)[at];
}

void store(const View& view, std::int64_t row, std::int64_t col, float value) {
    const std::int64_t at = row * view.row_stride + col * view.col_stride;
    if (view.type == DType::fp16) {
        static_cast<std::uint16_t*>(view.data)[at] = to_half(value);
    } else {
        static_cast<float*>(view.data)[at] = value;
    }
}

/// A block holds its rows side by side, column after column, so the inner loop vectorises with no sum reordered.
template <class T>
void multiply(const Layer& layer, const float* weights, const T* in, T* out) {
    for (int neuron = 0; neuron < layer.outputs; ++neuron) {
        T sums[block_rows<T>] = {};
        const T* const end = in + layer.inputs * block_rows<T>;
        for (const T* column = in; column != end; column += block_rows<T>) {
            const T weight = *weights++;
            for (int row = 0; row < block_rows<T>; ++row) sums[row] += weight * column[row];
        }
        std::copy_n(sums, block_rows<T>, out + neuron * block_rows<T>);
    }
}

/// One thread's working memory, and the model run on a block of rows in it.
template <class T>
class Block {
public:
    Block(const Spec& spec, std::span<const float> params, float max_level)
        : spec_(spec), params_(params), max_level_(max_level), inputs_(spec.n_inputs), features_(spec.encoding.width) {
        int widest = spec.encoding.width;
        for (const Layer& layer : spec.layers) widest = std::max(widest, layer.outputs);
        values_.resize(widest * block_rows<T>);
        next_values_.resize(values_.size());
    }

    void evaluate(const ConstView& input, std::int64_t first_row, int rows) {
        for (int row = 0; row < rows; ++row) {
            for (int col = 0; col < spec_.n_inputs; ++col) inputs_[col] = load(input, first_row + row, col);
            encode(spec_.encoding, {inputs_, params_, max_level_}, features_.data());
            for (int col = 0; col < spec_.encoding.width; ++col) at(row, col) = features_[col];
        }
        for (const Layer& layer : spec_.layers) {
            multiply(layer, params_.data() + layer.param_offset, values_.data(), next_values_.data());
            values_.swap(next_values_);
            activate(layer.activation, std::span(values_).first(layer.outputs * block_rows<T>));
        }
    }

    T& at(int row, int col) { return values_[col * block_rows<T> + row]; }

private:
    const Spec& spec_;
    std::span<const float> params_;
    float max_level_;
    std::vector<float> inputs_;
    std::vector<T> features_;
    std::vector<T> values_;
    std::vector<T> next_values_;
};

/// Calls `emit(row, col, value)` for every output, from several threads.
template <class T, class Emit>
void evaluate_rows(const Spec& spec, std::span<const float> params, const ConstView& input, float max_level,
                   Emit emit) {
    std::atomic<std::int64_t> next_task = 0;
    const std::int64_t tasks = divide_up(input.rows, task_rows);
    const auto work = [&] {
        Block<T> block(spec, params, max_level);
        for (std::int64_t task = next_task++; task < tasks; task = next_task++) {
            const std::int64_t end = std::min((task + 1) * task_rows, input.rows);
            for (std::int64_t first = task * task_rows; first < end; first += block_rows<T>) {
                const auto rows = static_cast<int>(std::min<std::int64_t>(block_rows<T>, end - first));
                block.evaluate(input, first, rows);
                for (int row = 0; row < rows; ++row) {
                    for (int col = 0; col < spec.n_outputs; ++col) emit(first + row, col, block.at(row, col));
                }
            }
        }
    };
    // Futures carry a thread's exception back, and wait for it when this function unwinds.
    std::vector<std::future<void>> helpers;
    const std::int64_t threads = std::min<std::int64_t>(tasks, std::thread::hardware_concurrency());
    for (std::int64_t i = 1; i < threads; ++i) helpers.push_back(std::async(std::launch::async, work));
    work();
    for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace

std::vector<double> evaluate_exactly(const Spec& spec, std::span<const float> params, const ConstView& input,
                                     float max_level) {
    std::vector<double> output(static_cast<std::size_t>(input.rows * spec.n_outputs));
    evaluate_rows<double>(spec, params, input, max_level,
                          [&](std::int64_t row, int col, double value) { output[row * spec.n_outputs + col] = value; });
    return output;
}

void evaluate(const Spec& spec, std::span<const float> params, const ConstView& input, const View& output,
              float max_level) {
    evaluate_rows<float>(spec, params, input, max_level,
                         [&](std::int64_t row, int col, float value) { store(output, row, col, value); });
}

}  // namespace kiln::detail::reference
