// Where the gradient of a grid level adds up: in floats, or in fixed point, whose sums do not depend on the order.
#pragma once

#include "level_jobs.cuh"
#include "ptx/atomic.cuh"
#include "training/record.cuh"

namespace kiln::device {

/// Integers in which values add up without overflow, if their magnitudes sum to at most a bound.
template <class Word>
class FixedPoint {
public:
    KILN_DEVICE explicit FixedPoint(float bound)
        : step_((bound < kLeastBound ? kLeastBound : bound) / kRange), scale_(1 / step_) {}

    [[nodiscard]] KILN_DEVICE Word from_float(float value) const {
        return sizeof(Word) == 4 ? static_cast<Word>(__float2int_rn(value * scale_))
                                 : static_cast<Word>(__float2ll_rn(value * scale_));
    }

    /// Whether rounding the shares of a value of this magnitude would lose more than about 1% of it.
    [[nodiscard]] KILN_DEVICE bool is_too_coarse_for(float magnitude) const { return magnitude < 128 * step_; }

    /// NaN if the bound was not finite.
    [[nodiscard]] KILN_DEVICE float to_float(Word sum) const {
        const float steps =
            sizeof(Word) == 4 ? static_cast<float>(static_cast<int>(sum)) : static_cast<float>(static_cast<i64>(sum));
        return steps * step_ + step_ * 0;
    }

private:
    static constexpr float kRange = sizeof(Word) == 4 ? 0x1p30F : 0x1p62F;
    static constexpr float kLeastBound = 0x1p-60F;

    float step_;
    float scale_;
};

/// Adds to the flat gradient.
template <class Table>
class FloatSums {
public:
    static constexpr int kFeatures = Table::kShape.features;
    static constexpr int kEntryStride = kFeatures * Table::kShape.groups;
    /// The features that one instruction adds. The flat vector is never padded, so a table may start at an odd address.
    static constexpr i64 kBits = Table::kShape.first_param | kFeatures | ptx::kWidestAddition;
    static constexpr int kRun = static_cast<int>(kBits & -kBits);

    KILN_DEVICE FloatSums(const TrainArgs& args, const LevelJob& job)
        : args_(args),
          table_(args.gradients + params_of(job).first),
          is_marked_(Table::kShape.leaves_marks && args.marks.params.overlaps(params_of(job))) {}

    [[nodiscard]] KILN_DEVICE float* at(u32 entry, int feature) const {
        return table_ + (i64{entry} * kEntryStride + feature);
    }

    template <int Count>
    KILN_DEVICE void add(u32 entry, int feature, const float (&shares)[Count]) {
        bool any = false;
#pragma unroll
        for (const float share : shares) {
            any = any || share != 0;
            tame_ = tame_ && is_tame(share);
        }
        if (!any) return;
        ptx::add_to_global<Count>(at(entry, feature), shares);
        const i64 param = at(entry, feature) - args_.gradients;
        if (is_marked_ && args_.marks.params.contains(param)) *args_.marks.of(param) = 1;
    }

    KILN_DEVICE void finish() const {
        if (!tame_) note_non_finite(args_);
    }

private:
    static KILN_DEVICE ParamRun params_of(const LevelJob& job) {
        const GridLevel level = Table::level(job.level);
        const i64 first = Table::kShape.first_param + i64{level.first_entry} * kFeatures;
        return {first, first + i64{level.size} * kEntryStride};
    }

    const TrainArgs& args_;
    float* table_;
    bool is_marked_;
    bool tame_ = true;
};

/// Adds to the partials, whose words have the range for a whole chunk's rows, however unequal.
template <class Table>
class FixedPointSums {
public:
    static constexpr int kFeatures = Table::kShape.features;
    static constexpr int kRun = 1;

    KILN_DEVICE FixedPointSums(const TrainArgs& args, const LevelJob& job)
        : words_(args.partials.tables + job.first_word), bound_(bound_of(args, job)), format_(bound_) {}

    KILN_DEVICE void add(u32 entry, int feature, const float (&share)[1]) const {
        const FixedPointWord term = format_.from_float(share[0]);
        if (term != 0) atomicAdd(&word(i64{entry} * kFeatures + feature), term);
    }

    KILN_DEVICE void finish() const {}

    [[nodiscard]] KILN_DEVICE bool is_sound() const { return is_tame(bound_); }
    [[nodiscard]] KILN_DEVICE FixedPointWord& word(i64 index) const { return words_[index]; }
    [[nodiscard]] KILN_DEVICE float value_in(FixedPointWord sum) const { return format_.to_float(sum); }

private:
    static KILN_DEVICE float bound_of(const TrainArgs& args, const LevelJob& job) {
        return sum_over_warp(
            lane_index() < kBoundSlices ? args.partials.bounds[job.number * kBoundSlices + lane_index()] : 0.0F);
    }

    FixedPointWord* words_;
    float bound_;
    FixedPoint<FixedPointWord> format_;
};

}  // namespace kiln::device
