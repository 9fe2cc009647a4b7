#include "stages/scratch.hpp"

#include "base/integers.hpp"

#include <algorithm>
#include <numeric>

namespace kiln::detail {

ScratchLayout::ScratchLayout(const Plan& plan, bool feature_gradient)
    : tape_bytes_(std::int64_t{plan.tile_slots} * 4 * plan.element_bytes * plan.tile_stride()),
      gathered_bytes_(std::int64_t{plan.gathered_columns} * plan.element_bytes),
      sorted_bytes_(feature_gradient || !plan.is_training() ? plan.sorted_bytes : 0) {
    const bool is_one_launch = plan.kind == PlanKind::resident || plan.kind == PlanKind::streamed;
    if (feature_gradient || !is_one_launch || plan.operation == Operation::second_order) {
        column_bytes_ = std::int64_t{plan.float_columns + plan.input_columns} * 4 * plan.tile_stride();
    }
    granule_ = plan.instance_granule;
    for (const AnyStage& stage : plan.stages) granule_ = std::lcm(granule_, shape_of(stage).team);
    if (plan.binned_dims != 0 && row_bytes() == sorted_bytes_) least_rows_ = plan.least_sorted_rows;
}

/// Enough to fill a large GPU and to hide the gaps between launches. Gathering copies the tables for each chunk, and
/// binning finds more neighbours in a larger one, so they take more.
std::int64_t ScratchLayout::wanted_rows() const {
    return round_up(std::int64_t{1} << (tape_bytes_ + column_bytes_ == 0 ? 20 : 18), granule_);
}

std::int64_t ScratchLayout::spare_bytes_a_row() const {
    return kMostBytes / wanted_rows() - row_bytes();
}

std::size_t ScratchLayout::preferred_bytes(std::size_t taken) const {
    if (!is_needed()) return 0;
    const std::int64_t most_rows = (kMostBytes - static_cast<std::int64_t>(taken)) / row_bytes() / granule_ * granule_;
    return bytes_for(std::clamp(most_rows, granule_, wanted_rows()));
}

std::int64_t ScratchLayout::chunk_rows(std::size_t bytes, std::int64_t rows, std::int64_t wave) const {
    const auto room = static_cast<std::int64_t>((bytes - kAlignment) / static_cast<std::size_t>(row_bytes()));
    if (round_up(rows, granule_) <= room) return round_up(rows, granule_);
    const std::int64_t whole_waves = std::lcm(wave, granule_);
    const std::int64_t multiple = room >= whole_waves ? whole_waves : granule_;
    return room / multiple * multiple;
}

std::size_t ScratchLayout::bytes_for(std::int64_t rows) const {
    const std::int64_t chunk = round_up(std::clamp<std::int64_t>(rows, 1, kMostRowsPerLaunch), granule_);
    return is_needed() && rows >= least_rows_ ? static_cast<std::size_t>(chunk * row_bytes()) + kAlignment : 0;
}

}  // namespace kiln::detail
