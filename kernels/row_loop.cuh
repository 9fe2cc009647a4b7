#pragma once

#include "prelude.cuh"

namespace kiln::device {

/// Deals a batch out to persistent blocks, 32 rows to a warp. The warps of a team go round equally often.
///
/// Neighbouring teams of rows go to different blocks, so that a small batch still reaches every multiprocessor.
template <int Threads, int Team>
class RowLoop {
public:
    KILN_DEVICE explicit RowLoop(i64 rows) : rows_(rows) {
        const int thread = warp_index() * kWarpSize;
        within_team_ = thread % Team;
        team_row_ = (i64{thread / Team} * gridDim.x + blockIdx.x) * Team;
    }

    [[nodiscard]] KILN_DEVICE bool more() const { return team_row_ < rows_; }
    KILN_DEVICE void advance() { team_row_ += stride(); }

    /// The first row of this warp, which may lie past the end of the batch.
    [[nodiscard]] KILN_DEVICE i64 row() const { return team_row_ + within_team_; }
    [[nodiscard]] KILN_DEVICE i64 next_row() const { return row() + stride(); }

private:
    static KILN_DEVICE i64 stride() { return i64{gridDim.x} * Threads; }

    i64 rows_;
    i64 team_row_;
    int within_team_;
};

}  // namespace kiln::device
