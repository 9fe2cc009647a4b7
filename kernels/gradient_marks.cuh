// Which parts of a very large table's gradient are not zero, so that a batch pays only for the entries that it reached.
// The host includes this file too.
#pragma once

#include "layouts.cuh"

namespace kiln::device {

/// A run of the flat vector.
struct ParamRun {
    long long first = 0;
    long long end = 0;

    [[nodiscard]] KILN_LAYOUT long long size() const { return end - first; }
    [[nodiscard]] KILN_LAYOUT bool contains(long long param) const { return first <= param && param < end; }
    [[nodiscard]] KILN_LAYOUT bool overlaps(const ParamRun& other) const {
        return first < other.end && other.first < end;
    }
};

/// The 64 bytes that memory moves at once.
constexpr int kParamsPerMark = 16;

/// A warp takes a span at a time. Each four of its lanes share 16 marks, which stand for every eighth run of
/// parameters.
constexpr int kMarksPerSpan = 128;
constexpr int kParamsPerSpan = kParamsPerMark * kMarksPerSpan;

struct GradientMarks {
    unsigned char* touched = nullptr;  ///< Null if there are none. Where a mark is 0, so are the gradients.
    unsigned* is_lent = nullptr;       ///< Not 0 once a program has their address, and may write without marking.
    ParamRun params;                   ///< Whole spans.

    [[nodiscard]] KILN_LAYOUT unsigned char* of(long long param) const {
        const auto run = static_cast<unsigned long long>(param - params.first) / kParamsPerMark;
        return touched + (run / kMarksPerSpan * kMarksPerSpan + run % 8 * 16 + run / 8 % 16);
    }
};

}  // namespace kiln::device
