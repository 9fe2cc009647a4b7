// Which of the caller's rows stands at each place of a launch.
#pragma once

#include "arguments.cuh"
#include "ptx/memory.cuh"

namespace kiln::device {

struct alignas(kBinnedRowBytes) BinnedRow {
    float position[3];
    int row;
};

/// By default, the order is the caller's.
class RowOrder {
public:
    RowOrder() = default;

    /// That which binning.cuh made, if it ran and found the rows scattered. The vote tells the compiler that the
    /// whole warp agrees.
    KILN_DEVICE explicit RowOrder(const InferArgs& args)
        : rows_(rows(args)),
          is_binned_(args.is_sorted && __any_sync(kAllLanes, ptx::load_constant(flag(args)) != 0) != 0) {}

    [[nodiscard]] KILN_DEVICE bool is_binned() const { return is_binned_; }
    [[nodiscard]] KILN_DEVICE BinnedRow binned(int place) const { return ptx::load_constant(rows_ + place); }

    [[nodiscard]] KILN_DEVICE int row_at(int place) const {
        return is_binned() ? ptx::load_guarded(&rows_[place].row) : place;
    }

    /// Scratch holds the rows in their final order, then sorted within chunks, then the flag and the chunks' tables.
    static KILN_DEVICE BinnedRow* rows(const InferArgs& args) { return reinterpret_cast<BinnedRow*>(args.sorted); }
    static KILN_DEVICE u32* flag(const InferArgs& args) {
        return reinterpret_cast<u32*>(rows(args) + 2 * args.scratch_rows);
    }

private:
    const BinnedRow* rows_ = nullptr;
    bool is_binned_ = false;
};

}  // namespace kiln::device
