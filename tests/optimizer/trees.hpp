// Optimizer configs for the tests.
#pragma once

#include "rig.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <string>

namespace kiln::test {

/// Every kind of optimizer, over the 137 parameters of the default `Shapes`. The last three have none.
inline const std::string every_kind = R"({
    "otype": "EMA", "decay": 0.8, "nested": {
    "otype": "ExponentialDecay", "decay_start": 2, "decay_interval": 3, "decay_base": 0.7, "nested": {
    "otype": "Composite", "nested": [
        {"n_params_to_optimize": 15, "otype": "Lookahead", "n_steps": 3,
         "nested": {"otype": "Novograd", "learning_rate": 0.05}},
        {"n_params_to_optimize": 67, "otype": "Shampoo", "learning_rate": 0.02, "identity": 0.1},
        {"n_params_to_optimize": 41, "otype": "Batched", "batch_size_multiplier": 2,
         "nested": {"otype": "Average", "n_samples": 3, "nested": {"otype": "Adam", "learning_rate": 0.03}}},
        {"n_params_to_optimize": 11, "otype": "SGD", "learning_rate": 0.1}]}}})";

inline const std::string scheduled_adam = R"({"otype": "ExponentialDecay", "decay_start": 2, "decay_interval": 2,
    "decay_base": 0.8, "nested": {"otype": "Adam", "learning_rate": 0.02}})";

/// Draws shapes, and a tree that fits them.
class RandomTree {
public:
    explicit RandomTree(unsigned seed) : random_(seed) {
        shapes_ = {{}, between(1, 90), seed % 2 == 0 ? detail::Precision::fp16 : detail::Precision::fp32};
        for (int left = between(0, 4); left > 0; --left) {
            const bool repeats = !shapes_.matrices.empty() && between(0, 2) == 0;
            shapes_.matrices.push_back(repeats ? shapes_.matrices.back() : std::array{between(1, 9), between(1, 9)});
            matrix_ends_.push_back(table_start() + shapes_.matrices.back()[0] * shapes_.matrices.back()[1]);
        }
        json_ = std::string("{").append(keys(0, table_start() + shapes_.table_params, 0)) + "}";
    }

    [[nodiscard]] const Shapes& shapes() const { return shapes_; }
    [[nodiscard]] const std::string& json() const { return json_; }

private:
    // The standard fixes the generator's numbers, but not a distribution's.
    int between(int least, int most) {
        return least + static_cast<int>(random_() % static_cast<unsigned>(most - least + 1));
    }

    [[nodiscard]] int table_start() const { return matrix_ends_.empty() ? 0 : matrix_ends_.back(); }

    /// Each `?` becomes true or false, each `#` a count from 1 to 3.
    std::string filled(std::string_view pattern) {
        std::string text;
        for (const char c : pattern) {
            if (c == '?') {
                text += between(0, 1) == 0 ? "false" : "true";
            } else {
                text += c == '#' ? static_cast<char>('0' + between(1, 3)) : c;
            }
        }
        return text;
    }

    std::string keys(int first, int end, int depth) {
        static constexpr std::string_view kWrappers[] = {
            R"("otype": "ExponentialDecay", "decay_start": #, "decay_interval": #, "decay_end": 7, "decay_base": 0.8)",
            R"("otype": "EMA", "decay": 0.7#, "full_precision": ?)", R"("otype": "Average", "n_samples": #)",
            R"("otype": "Lookahead", "alpha": 0.#, "n_steps": #)", R"("otype": "Batched", "batch_size_multiplier": #)"};
        static constexpr std::string_view kLeaves[] = {
            R"("otype": "SGD", "l2_reg": 0.#)",
            R"("otype": "Adam", "adabound": ?, "skip_zero_grad_non_matrix_params": ?, "non_matrix_l2_reg": 0.0#)",
            R"("otype": "Adam", "beta1": 0, "optimize_matrix_params": ?, "optimize_non_matrix_params": ?)",
            R"("otype": "Novograd", "beta2": 0.#, "relative_decay": 0.#)",
            R"("otype": "Shampoo", "identity": 0.#, "cg_on_momentum": ?, "frobenius_normalization": ?)"};
        if (between(1, 4) <= depth) {
            const bool has_matrix = first < std::min(end, table_start());
            return R"("learning_rate": 0.1, )" + filled(kLeaves[between(0, has_matrix ? 4 : 3)]);
        }
        const int choice = between(0, 6);
        if (choice >= 5) return composite(first, end, depth);
        const std::string own = filled(kWrappers[choice]);
        return fmt::format(R"({}, "nested": {{{}}})", own, keys(first, end, depth + 1));
    }

    std::string composite(int first, int end, int depth) {
        std::string entries;
        for (int left = between(1, 3); left > 0; --left) {
            int cut = between(first, end);
            if (first < cut && cut < table_start()) cut = *std::ranges::lower_bound(matrix_ends_, cut);
            entries += fmt::format(R"({{"n_params_to_optimize": {}, {}}},)", cut - first, keys(first, cut, depth + 1));
            first = cut;
        }
        return fmt::format(R"("otype": "Composite", "nested": [{}])", entries);
    }

    std::mt19937 random_;
    Shapes shapes_;
    std::vector<int> matrix_ends_;
    std::string json_;
};

}  // namespace kiln::test
