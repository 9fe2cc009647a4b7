#pragma once

#include "tile.cuh"

namespace kiln::device {

enum class Loss {
    l2,
    relative_l2,
    relative_l2_luminance,
    l1,
    relative_l1,
    mape,
    smape,
    cross_entropy,
    variance,
    huber,
    formula
};

struct LossTerm {
    float value;
    float gradient;
};

/// For a loss of whole rows: one value for each of a lane's two, and a gradient for each element.
struct LossTiles {
    FloatPair values;
    Tile<FloatPair, kStepDepth> gradients;
};

/// One element's loss, before the division by its pdf. Relative losses treat their denominator as a constant.
template <Loss Kind>
KILN_DEVICE LossTerm loss_term(float prediction, float target, float pdf, float luminance, float huber_delta) {
    const float error = prediction - target;
    const float sign = error < 0 ? -1.0F : 1.0F;
    if constexpr (Kind == Loss::l2) {
        return {error * error, 2 * error};
    } else if constexpr (Kind == Loss::relative_l2 || Kind == Loss::relative_l2_luminance) {
        const float size = Kind == Loss::relative_l2 ? prediction : luminance;
        const float weight = reciprocal<Stored>(size * size + 0.01F);
        return {error * error * weight, 2 * error * weight};
    } else if constexpr (Kind == Loss::l1) {
        return {fabsf(error), sign};
    } else if constexpr (Kind == Loss::relative_l1 || Kind == Loss::mape || Kind == Loss::smape) {
        const float size = Kind == Loss::relative_l1 ? fabsf(prediction)
                           : Kind == Loss::mape      ? fabsf(target)
                                                     : (fabsf(prediction) + fabsf(target)) / 2;
        const float weight = reciprocal<Stored>(size + 0.01F);
        return {fabsf(error) * weight, sign * weight};
    } else if constexpr (Kind == Loss::cross_entropy) {
        return {-target * logf(prediction), -target * reciprocal<Stored>(prediction)};
    } else if constexpr (Kind == Loss::variance) {
        const float inverse = reciprocal<Stored>(prediction);
        return {target * target * (inverse - reciprocal<Stored>(pdf)), -target * target * inverse * inverse};
    } else {
        static_assert(Kind == Loss::huber);
        const float clipped = fminf(fabsf(error), huber_delta);
        return {clipped * (fabsf(error) - clipped / 2), sign * clipped};
    }
}

}  // namespace kiln::device
