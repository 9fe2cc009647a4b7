#pragma once

#include "prelude.cuh"

namespace kiln::device {

/// Deals a batch out to persistent blocks, `warp_rows` to a warp. The warps of a team go round equally often.
///
/// Neighbouring teams of rows go to different blocks, so that a small batch still reaches every multiprocessor.
template <int Threads, int Team>
class RowLoop {
public:
    KILN_DEVICE explicit RowLoop(int rows, int warp_rows = kWarpSize, u32 block = share_of_rows().block,
                                 u32 blocks = share_of_rows().blocks)
        : rows_(rows), stride_(static_cast<int>(blocks) * (Threads / kWarpSize * warp_rows)) {
        const int warp = warp_index();
        within_team_ = warp % kTeamWarps * warp_rows;
        team_row_ = static_cast<int>(warp / kTeamWarps * blocks + block) * kTeamWarps * warp_rows;
    }

    [[nodiscard]] KILN_DEVICE bool more() const { return team_row_ < rows_; }
    KILN_DEVICE void advance() { team_row_ += stride_; }

    /// The first row of this warp, which may lie past the end of the batch.
    [[nodiscard]] KILN_DEVICE int row() const { return team_row_ + within_team_; }
    [[nodiscard]] KILN_DEVICE int next_row() const { return row() + stride_; }

private:
    static constexpr int kTeamWarps = Team / kWarpSize;

    int rows_;
    int stride_;
    int team_row_;
    int within_team_;
};

/// A warp that takes its two tiles one after the other leaves the second to another warp, if there are enough.
/// Both then encode 32 rows, which does not pay if they look up grids.
template <int Threads, int Tiles, bool LooksUp = false>
KILN_DEVICE int rows_a_warp(int rows) {
    return Tiles == 1 && !LooksUp && rows <= static_cast<int>(share_of_rows().blocks) * (Threads / 2) ? kWarpSize / 2
                                                                                                      : kWarpSize;
}

}  // namespace kiln::device
