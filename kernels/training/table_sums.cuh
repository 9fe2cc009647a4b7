// Where the gradient of a grid level adds up: in floats, or in fixed point, whose sums do not depend on the order.
#pragma once

#include "level_jobs.cuh"
#include "ptx/atomic.cuh"
#include "training/record.cuh"

namespace kiln::device {

/// Integers in which values add up without overflow, if their magnitudes sum to at most a bound.
class FixedPoint {
public:
#if KILN_16_BITS
    using Word = u32;
#else
    using Word = u64;
#endif

    KILN_DEVICE explicit FixedPoint(float bound)
        : step_((bound < kLeastBound ? kLeastBound : bound) / kRange), scale_(1 / step_) {}

    [[nodiscard]] KILN_DEVICE Word from_float(float value) const {
        return sizeof(Word) == 4 ? static_cast<Word>(__float2int_rn(value * scale_))
                                 : static_cast<Word>(__float2ll_rn(value * scale_));
    }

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

    /// The features that one instruction adds. The flat vector is never padded, so a table may start at an odd address.
    static constexpr i64 kBits = Table::kShape.first_param | kFeatures | ptx::kWidestAddition;
    static constexpr int kRun = static_cast<int>(kBits & -kBits);

    KILN_DEVICE FloatSums(const TrainArgs& args, const LevelJob& job)
        : args_(args),
          table_(args.gradients + Table::kShape.first_param + Table::level(job.level).first_entry * kFeatures) {}

    [[nodiscard]] KILN_DEVICE float* at(u32 entry, int feature) const {
        return table_ + (i64{entry} * kFeatures + feature);
    }

    template <int Count>
    KILN_DEVICE void add(u32 entry, int feature, const float (&shares)[Count]) {
        bool any = false;
#pragma unroll
        for (const float share : shares) {
            any = any || share != 0;
            tame_ = tame_ && is_tame(share);
        }
        if (any) ptx::add_to_global<Count>(at(entry, feature), shares);
    }

    KILN_DEVICE void finish() const {
        if (!tame_) note_non_finite(args_);
    }

private:
    const TrainArgs& args_;
    float* table_;
    bool tame_ = true;
};

/// Adds to the ledger. Two 32-bit sums share a word: a borrow between them is undone when they are read.
template <class Table>
class LedgerSums {
public:
    static constexpr int kFeatures = Table::kShape.features;
    static constexpr int kRun = kFeatures > 1 && sizeof(FixedPoint::Word) == 4 ? 2 : 1;

    KILN_DEVICE LedgerSums(const TrainArgs& args, const LevelJob& job)
        : words_(args.ledger.tables + job.first_word), bound_(bound_of(args, job)), format_(bound_) {}

    template <int Count>
    KILN_DEVICE void add(u32 entry, int feature, const float (&shares)[Count]) const {
        u64 word = 0;
#pragma unroll
        for (int f = 0; f < Count; ++f) word += widened(format_.from_float(shares[f])) << (feature + f) % kRun * 32;
        if (word != 0) atomicAdd(words_ + (i64{entry} * kFeatures + feature) / kRun, word);
    }

    KILN_DEVICE void finish() const {}

    [[nodiscard]] KILN_DEVICE bool is_sound() const {
        return is_tame(bound_);
    }
    [[nodiscard]] KILN_DEVICE u64& word(i64 index) const {
        return words_[index];
    }

    [[nodiscard]] KILN_DEVICE float value_in(u64 word, int place) const {
        const auto first = static_cast<FixedPoint::Word>(word);
        return format_.to_float(place == 0 ? first : static_cast<FixedPoint::Word>((word - widened(first)) >> 32));
    }

private:
    static KILN_DEVICE u64 widened(u32 sum) {
        return static_cast<u64>(i64{static_cast<int>(sum)});
    }
    static KILN_DEVICE u64 widened(u64 sum) {
        return sum;
    }

    static KILN_DEVICE float bound_of(const TrainArgs& args, const LevelJob& job) {
        return sum_over_warp(lane_index() < kBoundSlices ? args.ledger.bounds[job.number * kBoundSlices + lane_index()]
                                                         : 0.0F);
    }

    u64* words_;
    float bound_;
    FixedPoint format_;
};

}  // namespace kiln::device
