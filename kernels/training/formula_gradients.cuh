// Formulas in a backward pass: as a node between MLPs, and as the loss.
#pragma once

#include "arguments.cuh"
#include "formula_tiles.cuh"
#include "pieces.cuh"
#include "training/losses.cuh"

namespace kiln::device {

/// A node of a `TrainedGraph`.
template <class Inputs, class Formula>
struct TrainedFormula {
    template <class Pass, class Earlier, class Later>
    KILN_DEVICE void run(Pass& pass, Earlier& earlier, Later& later) {
        using Row = LaneRow<Pass::kTiles>;
        float inputs[Inputs::kColumns];
        float results[Formula::kWidth];
        Row::template join<Inputs>(earlier, inputs);
        Formula::evaluate(inputs, results);
        // Of a silent row's zeros, it may make NaN.
        const bool is_silent = (pass.silent_rows >> Row::number() & 1) != 0;
#pragma unroll
        for (float& result : results) result = is_silent ? 0.0F : result;

        Value<Earlier, FloatPair, FormulaNode<Inputs, Formula>::kColumns, Pass::kTiles> own(earlier);
        Row::give(results, own.tiles);
        later.run(pass, own);

        float of_inputs[Inputs::kColumns] = {};
        Tile<FloatPair, Inputs::kTileColumns> gradient[Pass::kTiles];
        Row::take(own.gradient, results);
        Formula::differentiate(inputs, results, of_inputs);
        Row::give(of_inputs, gradient);
        Inputs::hand_back(earlier, gradient);
    }
    KILN_DEVICE void flush(const TrainArgs& /*args*/) {}
};

/// Of one prediction and its target.
template <class Formula>
struct ElementLoss {
    static KILN_DEVICE LossTerm term(float prediction, float target) {
        const float both[] = {prediction, target};
        float value = 0;
        float one = 1;
        float slopes[2] = {};
        Formula::evaluate(both, &value);
        Formula::differentiate(both, &one, slopes);
        return {value, slopes[0]};
    }
};

/// Of all a row's predictions, and then their targets.
template <class Formula>
struct RowLoss {
    static constexpr int kOutputs = Formula::kInputs / 2;

    /// Each element gets the row's loss, and the gradient of that many of those. The whole warp calls it.
    static KILN_DEVICE LossTiles terms(const Tile<FloatPair, kStepDepth>& predictions,
                                       const Tile<FloatPair, kStepDepth>& targets) {
        float both[2][kOutputs];
        LaneRow<1>::take<kOutputs, kStepDepth>({predictions}, both[0]);
        LaneRow<1>::take<kOutputs, kStepDepth>({targets}, both[1]);
        float inputs[2 * kOutputs];
#pragma unroll
        for (int i = 0; i < 2 * kOutputs; ++i) inputs[i] = both[i / kOutputs][i % kOutputs];

        float columns[Formula::kWidth];
        Formula::evaluate(inputs, columns);
        float mean = 0;
#pragma unroll
        for (float& column : columns) {
            mean += column / Formula::kWidth;
            column = static_cast<float>(kOutputs) / Formula::kWidth;
        }
        float slopes[2 * kOutputs] = {};
        Formula::differentiate(inputs, columns, slopes);
#pragma unroll
        for (int i = 0; i < kOutputs; ++i) both[0][i] = slopes[i];

        Tile<FloatPair, kStepDepth> gradients[1];
        LaneRow<1>::give(both[0], gradients);
        const int first_lane = lane_index() / 4 * 4;
        return {{from_lane(mean, first_lane), from_lane(mean, first_lane + 1)}, gradients[0]};
    }
};

}  // namespace kiln::device
