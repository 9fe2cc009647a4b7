#pragma once

#include "plan/plan.hpp"

#include <cstddef>
#include <cstdint>

namespace kiln::detail {

/// How a plan's stages share a workspace: they take turns writing to its two halves, a chunk of rows at a time.
class ScratchLayout {
public:
    static constexpr std::size_t kAlignment = 256;

    explicit ScratchLayout(const Plan& plan);

    [[nodiscard]] bool is_needed() const { return row_bytes() != 0; }

    /// Both allow for a workspace that starts anywhere.
    [[nodiscard]] std::size_t least_bytes() const { return bytes_for(granule_); }
    [[nodiscard]] std::size_t preferred_bytes() const;

    /// The rows of a chunk. Where there is room, a multiple of `wave`, so that no multiprocessor idles.
    [[nodiscard]] std::int64_t chunk_rows(std::size_t bytes, std::int64_t wave) const;

    /// Where a stage writes, from the aligned start of the workspace.
    [[nodiscard]] std::int64_t offset(std::size_t stage, std::int64_t chunk_rows) const;

private:
    [[nodiscard]] std::int64_t row_bytes() const { return half_bytes_[0] + half_bytes_[1]; }
    [[nodiscard]] std::size_t bytes_for(std::int64_t rows) const;

    std::int64_t half_bytes_[2] = {};
    std::int64_t granule_ = 1;  ///< Every stage's blocks touch a multiple of this many rows.
};

}  // namespace kiln::detail
