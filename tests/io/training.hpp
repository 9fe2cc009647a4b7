// The training run that the snapshot vector describes, which the other files' tests use too.
#pragma once

#include <kiln/kiln.hpp>

#include "reference/recipe.hpp"

#include <cmath>
#include <cstddef>
#include <vector>

namespace kiln::test {

inline constexpr std::size_t kBatchRows = 256;

inline std::vector<float> points(detail::reference::Recipe recipe, std::uint32_t stream, std::size_t batch) {
    std::vector<float> values(2 * kBatchRows);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = recipe.unit_value(stream, batch * values.size() + i);
    return values;
}

/// Takes the steps from `first` on, and returns their losses.
inline std::vector<float> train(const Engine& engine, Trainer& trainer, detail::reference::Recipe recipe,
                                std::size_t first, std::size_t count) {
    std::vector<float> losses;
    for (std::size_t step = first; step < first + count; ++step) {
        const std::vector<float> input = points(recipe, 6, step);
        std::vector<float> target;
        for (std::size_t row = 0; row < kBatchRows; ++row) {
            const float a = input[2 * row];
            const float b = input[2 * row + 1];
            target.insert(target.end(), {4 * a * (1 - a) * b, std::abs(a - b), 1 - a * b});
        }
        const Buffer x(engine, input);
        const Buffer y(engine, target);
        trainer.step({x.data<float>(), kBatchRows, 2}, {y.data<float>(), kBatchRows, 3});
        losses.push_back(static_cast<float>(trainer.loss()));
    }
    return losses;
}

/// For the 32 rows that vectors record.
inline std::vector<float> outputs(const Engine& engine, const Model& model, detail::reference::Recipe recipe) {
    constexpr std::size_t kRows = 32;
    std::vector<float> values(3 * kRows);
    const Buffer x(engine, points(recipe, recipe.kInputStream, 0));
    const Buffer y(engine, values);
    model.infer({x.data<float>(), kRows, 2}, {y.data<float>(), kRows, 3});
    y.download(values);
    return values;
}

inline std::vector<float> difference(std::vector<float> after, const std::vector<float>& before) {
    for (std::size_t i = 0; i < after.size(); ++i) after[i] -= before.at(i);
    return after;
}

}  // namespace kiln::test
