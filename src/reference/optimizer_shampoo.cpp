// Shampoo, with its matrix algebra in double and its roots taken through eigenvectors.
#include "reference/optimizer_step.hpp"

#include <numeric>

namespace kiln::detail::reference {
namespace {

struct Dense {
    std::size_t rows;
    std::size_t cols;
    std::vector<double> values = std::vector<double>(rows * cols);

    double& operator()(std::size_t row, std::size_t col) { return values[row * cols + col]; }
    double operator()(std::size_t row, std::size_t col) const { return values[row * cols + col]; }
};

Dense dense(std::span<const float> values, std::size_t rows, std::size_t cols) {
    return {rows, cols, {values.begin(), values.begin() + static_cast<std::ptrdiff_t>(rows * cols)}};
}

Dense transpose(const Dense& a) {
    Dense result{a.cols, a.rows};
    for (std::size_t row = 0; row < a.rows; ++row) {
        for (std::size_t col = 0; col < a.cols; ++col) result(col, row) = a(row, col);
    }
    return result;
}

Dense operator*(const Dense& a, const Dense& b) {
    Dense result{a.rows, b.cols};
    const std::size_t rows_a_task = (std::size_t{1} << 20) / b.values.size() + 1;
    for_ranges(a.rows, rows_a_task, [&](std::size_t first, std::size_t end) {
        for (std::size_t row = first; row < end; ++row) {
            for (std::size_t k = 0; k < a.cols; ++k) {
                const double scale = a(row, k);
                for (std::size_t col = 0; col < b.cols; ++col) result(row, col) += scale * b(k, col);
            }
        }
    });
    return result;
}

double norm(const Dense& a) {
    return std::sqrt(std::inner_product(a.values.begin(), a.values.end(), a.values.begin(), 0.0));
}

void blend_into(std::span<float> average, const Dense& latest, double share) {
    for (std::size_t i = 0; i < latest.values.size(); ++i) {
        average[i] = blend(average[i], static_cast<float>(latest.values[i]), share);
    }
}

/// One-sided Jacobi: rotates pairs of rows until all are orthogonal.
///
/// Of a symmetric positive definite matrix, that leaves each eigenvector times its eigenvalue.
void make_rows_orthogonal(Dense& a) {
    constexpr int kMostSweeps = 60;
    bool rotated = true;
    for (int sweep = 0; rotated && sweep < kMostSweeps; ++sweep) {
        rotated = false;
        for (std::size_t p = 0; p < a.rows; ++p) {
            for (std::size_t q = p + 1; q < a.rows; ++q) {
                double pp = 0;
                double pq = 0;
                double qq = 0;
                for (std::size_t i = 0; i < a.cols; ++i) {
                    pp += a(p, i) * a(p, i);
                    pq += a(p, i) * a(q, i);
                    qq += a(q, i) * a(q, i);
                }
                if (std::abs(pq) <= 1e-9 * std::sqrt(pp * qq)) continue;
                rotated = true;
                const double angle = std::atan2(2 * pq, pp - qq) / 2;
                const double cosine = std::cos(angle);
                const double sine = std::sin(angle);
                for (std::size_t i = 0; i < a.cols; ++i) {
                    const double upper = a(p, i);
                    a(p, i) = cosine * upper + sine * a(q, i);
                    a(q, i) = cosine * a(q, i) - sine * upper;
                }
            }
        }
    }
}

/// ((1 - identity) factor + identity I)^(-1/4). The ridge is never below what a factor held in float resolves.
void inverse_fourth_root(std::span<const float> factor, std::size_t size, double identity, std::span<float> root) {
    Dense a = dense(factor, size, size);
    for (double& value : a.values) value *= 1 - identity;
    const double ridge = std::max({identity, 2e-6 * norm(a), 1e-20});
    for (std::size_t i = 0; i < size; ++i) a(i, i) += ridge;

    make_rows_orthogonal(a);
    for (std::size_t row = 0; row < size; ++row) {
        const double* values = &a(row, 0);
        const double eigenvalue = std::sqrt(std::inner_product(values, values + size, values, 0.0));
        const double scale = std::pow(eigenvalue, -0.125) / eigenvalue;
        for (std::size_t col = 0; col < size; ++col) a(row, col) *= scale;
    }
    std::ranges::transform((transpose(a) * a).values, root.begin(), [](double x) { return static_cast<float>(x); });
}

/// Whether each matrix gets new preconditioners in this step.
std::vector<bool> due_matrices(const std::vector<SliceMatrix>& matrices, std::int64_t step) {
    std::vector<std::int64_t> groups(matrices.size());
    for (std::size_t i = 1; i < matrices.size(); ++i) {
        const bool same_shape = matrices[i].rows == matrices[i - 1].rows && matrices[i].cols == matrices[i - 1].cols;
        groups[i] = groups[i - 1] + (same_shape ? 0 : 1);
    }
    std::vector<bool> due;
    for (const std::int64_t group : groups) {
        const std::int64_t n_groups = groups.back() + 1;
        const std::int64_t interval = std::max<std::int64_t>((step < 100 ? 10 : 200) / n_groups, 1);
        due.push_back(step == 1 || (step % interval == 0 && step / interval % n_groups == group));
    }
    return due;
}

/// Updates the moments of all parameters and the weights outside the matrices. Returns the matrices' directions.
std::vector<float> step_moments(const Shampoo& shampoo, const OptimizerStep& step, std::size_t matrix_params) {
    const std::span<float> m = step.per_param("first_moments");
    const std::span<float> v = step.per_param("second_moments");
    const double first_share = step.share_of_latest(shampoo.beta1);
    const double second_share = step.share_of_latest(shampoo.beta2);
    const float rate = shampoo.learning_rate * step.rate_factor;
    std::vector<float> directions(matrix_params);
    for_each_trained(step, [&](std::size_t i) {
        const float g = OptimizerStep::bounded(step.gradients[i]) + shampoo.l2_reg * step.params[i];
        m[i] = blend(m[i], g, first_share);
        v[i] = blend(v[i], g * g, second_share);
        const float u = m[i] / deviation(v[i], shampoo.epsilon);
        if (i < matrix_params) {
            directions[i] = u;
        } else {
            step.params[i] = decay_weight(shampoo, step.params[i], rate) - rate * u;
        }
    });
    return directions;
}

}  // namespace

void take_step(const Shampoo& shampoo, const OptimizerStep& step) {
    const std::vector<SliceMatrix> matrices = matrices_of(step);
    const std::size_t matrix_params = matrices.empty() ? 0 : matrices.back().end();
    std::size_t factor_values = 0;
    for (const SliceMatrix& matrix : matrices) factor_values += matrix.rows * matrix.rows + matrix.cols * matrix.cols;
    const std::span<float> moments = step.array("shampoo_moments", matrix_params);
    std::span<float> factors = step.array("factors", factor_values);
    std::span<float> roots = step.array("preconditioners", factor_values);
    const std::vector<float> directions = step_moments(shampoo, step, matrix_params);
    const std::vector<bool> due = due_matrices(matrices, step.number);

    for (std::size_t index = 0; index < matrices.size(); ++index) {
        const auto [first, rows, cols] = matrices[index];
        const std::size_t right = rows * rows;  // Where the right factor starts.
        const Dense u = dense(std::span(directions).subspan(first), rows, cols);
        Dense c = u;
        for (std::size_t i = 0; !shampoo.cg_on_momentum && i < rows * cols; ++i) {
            c.values[i] = OptimizerStep::bounded(step.gradients[first + i]);
        }
        if (!step.rests(first)) {
            blend_into(factors, c * transpose(c), step.share_of_latest(shampoo.beta3));
            blend_into(factors.subspan(right), transpose(c) * c, step.share_of_latest(shampoo.beta3));
        }

        if (step.number > 1 && !step.rests(first)) {
            blend_into(moments.subspan(first), dense(roots, rows, rows) * u * dense(roots.subspan(right), cols, cols),
                       step.share_of_latest(shampoo.beta_shampoo));
            float rate = shampoo.learning_rate * step.rate_factor;
            if (shampoo.frobenius_normalization) {
                const double length = norm(dense(moments.subspan(first), rows, cols));
                rate *= length == 0 ? 0 : static_cast<float>(norm(u) / length);
            }
            for (std::size_t i = first; i < first + rows * cols; ++i) {
                step.params[i] = decay_weight(shampoo, step.params[i], rate) - rate * moments[i];
            }
        }
        if (due[index]) {
            inverse_fourth_root(factors, rows, shampoo.identity, roots);
            inverse_fourth_root(factors.subspan(right), cols, shampoo.identity, roots.subspan(right));
        }
        factors = factors.subspan(right + cols * cols);
        roots = roots.subspan(right + cols * cols);
    }
}

}  // namespace kiln::detail::reference
