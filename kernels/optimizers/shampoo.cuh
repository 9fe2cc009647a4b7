// Shampoo's passes, in the order of a step. After the first, y in the grid counts the matrices or their factors.
#pragma once

#include "optimizers/elements.cuh"
#include "optimizers/formulas.cuh"
#include "optimizers/matrices.cuh"

namespace kiln::device::optimizers {

/// The left or the right factor of a matrix.
struct Factor {
    Matrix matrix;
    bool is_left;
    int size;
    i64 first;
};

KILN_DEVICE Factor factor_of(const ShampooArgs& args, u32 index) {
    const Matrix matrix = args.matrices[index / 2];
    if (index % 2 == 0) return {matrix, true, matrix.rows, matrix.first_factor};
    return {matrix, false, matrix.cols, matrix.first_factor + i64{matrix.rows} * matrix.rows};
}

KILN_DEVICE void apply(const StepArgs& step, const ShampooMomentsArgs& args, const Settings& settings,
                       StepState state) {
    const Mix mix_first(settings.beta1, state.step);
    const Mix mix_second(settings.beta2, state.step);
    const float rate = settings.learning_rate * state.rate_factor;
    for_each_item(step, state.outputs, [&](const Item& item) {
        auto gradients = item.load(step.gradients);
        auto weights = item.load(step.params);
        auto first = item.load(args.first_moments);
        auto second = item.load(args.second_moments);
        decltype(weights) directions;
#pragma unroll
        for (int i = 0; i < kWide; ++i) {
            gradients.at[i] = clamp_magnitude(gradients.at[i], kLargestGradient);
            const float regularized = gradients.at[i] + settings.l2_reg * weights.at[i];
            first.at[i] = mix_first(first.at[i], regularized);
            second.at[i] = mix_second(second.at[i], regularized * regularized);
            directions.at[i] = first.at[i] * inverse_deviation(second.at[i], settings.epsilon);
            weights.at[i] = decayed(weights.at[i], rate, settings) - rate * directions.at[i];
        }
        item.store(args.first_moments, first);
        item.store(args.second_moments, second);
        if (!item.is_matrix) return item.store_params(step, weights);
        item.store(args.directions, directions);
        if (settings.cg_on_momentum) gradients = directions;
        item.store(args.statistics, gradients);
    });
}

/// Updates the factors, and applies the left preconditioner.
KILN_DEVICE void apply(const StepArgs& /*step*/, const ShampooFactorsArgs& args, const Settings& settings,
                       StepState state) {
    const Factor factor = factor_of(args, blockIdx.y);
    const Matrix& matrix = factor.matrix;
    if (state.rests(matrix)) return;
    const Operand statistics{address_of<float>(args.statistics, matrix.first_param), matrix.cols};
    const Operand left = factor.is_left ? statistics : statistics.transposed();
    const Mix mix(settings.beta3, state.step);
    float* values = args.factors + factor.first;
    multiply(left, left.transposed(), factor.size, factor.is_left ? matrix.cols : matrix.rows, factor.size,
             [&](int i, float product) { values[i] = mix(values[i], product); });

    if (!factor.is_left || state.step == 1) return;
    float* result = address_of<float>(args.half_preconditioned, matrix.first_param);
    multiply({args.preconditioners + factor.first, factor.size},
             {address_of<float>(args.directions, matrix.first_param), matrix.cols}, matrix.rows, matrix.rows,
             matrix.cols, [&](int i, float product) { result[i] = product; });
}

/// Applies the right preconditioner.
KILN_DEVICE void apply(const StepArgs& /*step*/, const ShampooPreconditionArgs& args, const Settings& settings,
                       StepState state) {
    if (state.step == 1) return;
    const Factor right = factor_of(args, 2 * blockIdx.y + 1);
    const Matrix& matrix = right.matrix;
    if (state.rests(matrix)) return;
    const Mix mix(settings.beta_shampoo, state.step);
    float* moments = address_of<float>(args.shampoo_moments, matrix.first_param);
    multiply({address_of<float>(args.half_preconditioned, matrix.first_param), matrix.cols},
             {args.preconditioners + right.first, right.size}, matrix.rows, matrix.cols, matrix.cols,
             [&](int i, float product) { moments[i] = mix(moments[i], product); });
}

KILN_DEVICE void apply(const StepArgs& step, const ShampooUpdateArgs& args, const Settings& settings, StepState state) {
    const Matrix matrix = args.matrices[blockIdx.y];
    if (state.step == 1 || state.rests(matrix)) return;
    const int count = matrix.rows * matrix.cols;
    const float* directions = address_of<float>(args.directions, matrix.first_param);
    const float* moments = address_of<float>(args.shampoo_moments, matrix.first_param);
    float rate = settings.learning_rate * state.rate_factor;
    if (settings.frobenius_normalization) {
        const float wanted = norm_of(directions, count);
        const float found = norm_of(moments, count);
        rate = found == 0 ? 0.0F : rate * wanted / found;
    }
    float* weights = address_of<float>(step.params, matrix.first_param);
    for (auto i = static_cast<int>(threadIdx.x); i < count; i += kThreads) {
        weights[i] = decayed(weights[i], rate, settings) - rate * moments[i];
    }
}

/// The coupled Newton iteration for A^(-1/4): with T = (5 I - M) / 4, X becomes X T and M becomes T^4 M.
///
/// X^4 A = M throughout, and M goes to I. All blocks must finish a stage before any begins the next.
class InverseRoot {
public:
    KILN_DEVICE InverseRoot(const ShampooArgs& args, const Factor& factor)
        : size_(factor.size),
          factor_(args.factors + factor.first),
          root_(args.preconditioners + factor.first),
          buffers_(args.root_buffers + kRootBuffers * factor.first) {}

    /// Scales the eigenvalues to at most 1. The ridge keeps them above the noise of rounding, where it would diverge.
    KILN_DEVICE void start(float identity) const {
        const float norm = (1 - identity) * norm_of(factor_, size_ * size_);
        const float ridge = fmaxf(fmaxf(identity, kLeastEigenvalue * norm), 1e-20F);
        const float scale = 1 / (norm + ridge);
        for (auto i = static_cast<int>(blockIdx.x * kThreads + threadIdx.x); i < size_ * size_;
             i += gridDim.x * kThreads) {
            const float unit = unit_element(i);
            set_m(i, ((1 - identity) * factor_[i] + ridge * unit) * scale);
            root_[i] = unit * sqrtf(sqrtf(scale));
        }
    }

    /// One of the three stages of an iteration.
    KILN_DEVICE void advance(int iteration, int stage) const {
        if (stage == 0) {
            float* other = buffer(kOtherRoot);
            multiply_matrices(iteration % 2 == 0 ? other : root_, iteration % 2 == 0 ? root_ : other, buffer(kT));
            multiply_matrices(buffer(kSquare), buffer(kT), buffer(kT));
        } else if (stage == 1) {
            multiply_matrices(buffer(kHalfway), buffer(kSquare), buffer(kM));
        } else {
            multiply({buffer(kSquare), size_}, {buffer(kHalfway), size_}, size_, size_, size_,
                     [&](int i, float m) { set_m(i, m); });
        }
    }

private:
    enum Buffer { kM, kT, kSquare, kHalfway, kOtherRoot };
    static_assert(kOtherRoot + 1 == kRootBuffers);

    KILN_DEVICE float* buffer(Buffer which) const { return buffers_ + i64{which} * size_ * size_; }
    KILN_DEVICE float unit_element(int i) const { return i % (size_ + 1) == 0 ? 1.0F : 0.0F; }

    KILN_DEVICE void set_m(int i, float m) const {
        buffer(kM)[i] = m;
        buffer(kT)[i] = (5 * unit_element(i) - m) / 4;
    }

    KILN_DEVICE void multiply_matrices(float* result, const float* left, const float* right) const {
        multiply({left, size_}, {right, size_}, size_, size_, size_, [&](int i, float value) { result[i] = value; });
    }

    int size_;
    const float* factor_;
    float* root_;
    float* buffers_;
};

/// After the first step, the groups of matrices take turns at getting new preconditioners.
KILN_DEVICE bool root_is_due(int group, int n_groups, i64 step) {
    const int round = step < 100 ? 10 : 200;
    const int interval = round < n_groups ? 1 : round / n_groups;
    return step == 1 || (step % interval == 0 && step / interval % n_groups == group);
}

/// A launch of several stages has one block for each factor, so a block's barrier separates them.
KILN_DEVICE void apply(const StepArgs& /*step*/, const ShampooRootsArgs& args, const Settings& settings,
                       StepState state) {
    const Factor factor = factor_of(args, blockIdx.y);
    if (!root_is_due(factor.matrix.group, args.n_groups, state.step)) return;
    const InverseRoot root(args, factor);
    for (int stage = args.first_stage; stage < args.end_stage; ++stage) {
        if (stage == 0) {
            root.start(settings.identity);
        } else {
            root.advance((stage - 1) / 3, (stage - 1) % 3);
        }
        __syncthreads();
    }
}

}  // namespace kiln::device::optimizers
