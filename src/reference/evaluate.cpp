#include "reference/evaluate.hpp"

#include "reference/block.hpp"

namespace kiln::detail::reference {

std::vector<double> evaluate_exactly(const Spec& spec, std::span<const float> params, const ConstView& input,
                                     float max_level, const float* row_max_level) {
    std::vector<double> output(static_cast<std::size_t>(input.rows * spec.n_outputs));
    const ForwardPass pass{spec, params, input, max_level, row_max_level};
    evaluate_rows<double>(pass, [&](const Block<double>& block, int place, std::int64_t row) {
        for (int col = 0; col < spec.n_outputs; ++col) output[row * spec.n_outputs + col] = block.output()[col][place];
    });
    return output;
}

void evaluate(const Spec& spec, std::span<const float> params, const ConstView& input, const View& output,
              float max_level, const float* row_max_level) {
    const ForwardPass pass{spec, params, input, max_level, row_max_level};
    evaluate_rows<float>(pass.in_model_range(), [&](const Block<float>& block, int place, std::int64_t row) {
        for (int col = 0; col < spec.n_outputs; ++col) store(output, row, col, block.output()[col][place]);
    });
}

}  // namespace kiln::detail::reference
