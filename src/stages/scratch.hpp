#pragma once

#include "stages/plan.hpp"

#include <cstddef>
#include <cstdint>

namespace kiln::detail {

/// Keeps the counters inside a kernel within 32 bits.
constexpr std::int64_t kMostRowsPerLaunch = std::int64_t{1} << 24;

/// How a plan's stages share a workspace, a chunk of rows at a time: the tape, the fp32 columns, gathered features,
/// and what is sorted.
class ScratchLayout {
public:
    static constexpr std::size_t kAlignment = 256;

    [[nodiscard]] static char* aligned(char* workspace) {
        const auto address = reinterpret_cast<std::uintptr_t>(workspace);
        return workspace + (round_up(address, kAlignment) - address);
    }

    /// Without `feature_gradient` it needs no columns, if the network is one launch of the first order.
    explicit ScratchLayout(const Plan& plan, bool feature_gradient = true);

    [[nodiscard]] bool is_needed() const { return row_bytes() != 0; }

    /// Scratch that is only for binning is left unused if the rows are few, or if there is too little of it.
    [[nodiscard]] bool is_used(std::size_t bytes, std::int64_t rows) const {
        return is_needed() && rows >= least_rows_ && bytes >= bytes_for(least_rows_);
    }

    [[nodiscard]] bool has_columns() const { return column_bytes_ != 0; }

    /// Every stage's blocks touch a multiple of this many rows.
    [[nodiscard]] std::int64_t granule() const { return granule_; }

    /// Both allow for a workspace that starts anywhere.
    [[nodiscard]] std::size_t least_bytes() const { return bytes_for(granule_); }
    /// Within the bound on scratch, of which some bytes may be `taken` already.
    [[nodiscard]] std::size_t preferred_bytes(std::size_t taken = 0) const;

    /// What takes so many rows in one chunk.
    [[nodiscard]] std::size_t bytes_for(std::int64_t rows) const;

    /// The rows of a chunk. Where there is room, a multiple of `wave`, so that no multiprocessor idles.
    [[nodiscard]] std::int64_t chunk_rows(std::size_t bytes, std::int64_t rows, std::int64_t wave) const;

    /// From the aligned start of the workspace.
    [[nodiscard]] std::int64_t columns_offset(std::int64_t chunk_rows) const { return tape_bytes_ * chunk_rows; }

    [[nodiscard]] std::int64_t gathered_offset(std::int64_t chunk_rows) const {
        return (tape_bytes_ + column_bytes_) * chunk_rows;
    }

    [[nodiscard]] std::int64_t sorted_offset(std::int64_t chunk_rows) const {
        return (row_bytes() - sorted_bytes_) * chunk_rows;
    }

    /// How many more a row could take before the preferred chunk shrinks.
    [[nodiscard]] std::int64_t spare_bytes_a_row() const;

private:
    static constexpr std::int64_t kMostBytes = (std::int64_t{256} << 20) - kAlignment;

    [[nodiscard]] std::int64_t wanted_rows() const;
    [[nodiscard]] std::int64_t row_bytes() const {
        return tape_bytes_ + column_bytes_ + gathered_bytes_ + sorted_bytes_;
    }

    std::int64_t tape_bytes_;  ///< These four are for one row.
    std::int64_t column_bytes_ = 0;
    std::int64_t gathered_bytes_;
    std::int64_t sorted_bytes_;
    std::int64_t granule_ = 1;
    std::int64_t least_rows_ = 0;  ///< Fewer need none.
};

}  // namespace kiln::detail
