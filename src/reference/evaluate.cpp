#include "reference/evaluate.hpp"

#include "reference/block.hpp"

namespace kiln::detail::reference {

std::vector<double> evaluate_exactly(const Spec& spec, std::span<const float> params, const ConstView& input,
                                     float max_level, const float* row_max_level, const float* level_weights) {
    std::vector<double> output(static_cast<std::size_t>(input.rows * spec.n_outputs));
    const ForwardPass pass{spec, params, input, max_level, row_max_level, level_weights};
    evaluate_rows<double>(
        pass,
        [&](Block<double>& block, int place, std::int64_t row) {
            std::ranges::copy(block.outputs(place), output.begin() + row * spec.n_outputs);
        },
        [&](std::int64_t row, float value) {
            std::fill_n(output.begin() + row * spec.n_outputs, spec.n_outputs, value);
        });
    return output;
}

void evaluate(const Spec& spec, std::span<const float> params, const ConstView& input, const View& output,
              float max_level, const float* row_max_level, const float* level_weights) {
    ForwardPass pass{spec, params, input, max_level, row_max_level, level_weights};
    pass.keep_to_model_range();
    evaluate_rows<float>(
        pass,
        [&](Block<float>& block, int place, std::int64_t row) {
            int col = 0;
            for (const float value : block.outputs(place)) store(output, row, col++, value);
        },
        [&](std::int64_t row, float value) {
            for (int col = 0; col < spec.n_outputs; ++col) store(output, row, col, value);
        });
}

}  // namespace kiln::detail::reference
