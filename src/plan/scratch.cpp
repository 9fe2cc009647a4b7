#include "plan/scratch.hpp"

#include "base/integers.hpp"

#include <algorithm>
#include <numeric>

namespace kiln::detail {

ScratchLayout::ScratchLayout(const Plan& plan) {
    for (std::size_t i = 0; i < plan.stages.size(); ++i) {
        const Stage& stage = plan.stages[i];
        half_bytes_[i % 2] = std::max(half_bytes_[i % 2], std::int64_t{stage.scratch_columns} * plan.element_bytes);
        granule_ = std::lcm(granule_, stage.team);
    }
}

std::size_t ScratchLayout::preferred_bytes() const {
    // Enough rows to fill a large GPU and to hide the gaps between launches, within a fixed bound.
    constexpr std::int64_t kWantedRows = std::int64_t{1} << 19;
    constexpr std::int64_t kMostBytes = std::int64_t{128} << 20;
    if (!is_needed()) return 0;
    const std::int64_t rows = std::min(kWantedRows, kMostBytes / row_bytes());
    return bytes_for(round_up(std::max(rows, std::int64_t{1}), granule_));
}

std::int64_t ScratchLayout::chunk_rows(std::size_t bytes, std::int64_t wave) const {
    const auto room = static_cast<std::int64_t>((bytes - kAlignment) / static_cast<std::size_t>(row_bytes()));
    const std::int64_t whole_waves = std::lcm(wave, granule_);
    const std::int64_t multiple = room >= whole_waves ? whole_waves : granule_;
    return room / multiple * multiple;
}

std::int64_t ScratchLayout::offset(std::size_t stage, std::int64_t chunk_rows) const {
    return stage % 2 == 0 ? 0 : half_bytes_[0] * chunk_rows;
}

std::size_t ScratchLayout::bytes_for(std::int64_t rows) const {
    return is_needed() ? static_cast<std::size_t>(rows * row_bytes()) + kAlignment : 0;
}

}  // namespace kiln::detail
