#include "schedule/workspace.hpp"

#include "instances/directory.cuh"

#include <algorithm>

namespace kiln::detail {

WorkspaceLayout::WorkspaceLayout(const Schedule& schedule)
    : most_columns_(schedule.area_columns + schedule.most_staged_columns),
      instances_(schedule.groups_rows() ? schedule.instances : std::nullopt),
      has_instances_(schedule.instances.has_value()) {
    for (const Plan& plan : schedule.plans) plans_.push_back({ScratchLayout(plan), ScratchLayout(plan, false)});
    if (most_columns_ == 0) return;
    constexpr std::int64_t kMostAreaFloats = std::int64_t{1} << 25;
    const std::int64_t wanted_rows = std::int64_t{1} << (schedule.is_training() && !instances_ ? 18 : 20);
    most_rows_ = std::clamp(kMostAreaFloats / most_columns_ / kRowMultiple * kRowMultiple, kRowMultiple, wanted_rows);
}

std::size_t WorkspaceLayout::bytes_for(std::int64_t rows, const Use& use) const {
    rows = std::clamp<std::int64_t>(rows, 1, most_rows_);
    if (use.columns != 0) rows = round_up(rows, kRowMultiple);
    const std::size_t areas = area_bytes(rows, use);
    if (instances_) rows = instances_->most_places(rows);
    std::size_t most = 0;
    for (const OfPlan& plan : plans_)
        most = std::max(most, std::min(plan.full.preferred_bytes(areas),
                                       (use.feature_gradient ? plan.full : plan.lean).bytes_for(rows)));
    return areas + most;
}

std::int64_t WorkspaceLayout::chunk_rows(std::size_t bytes, std::int64_t rows, const Use& use) const {
    // Without areas, each plan cuts its own. Places among the instances are still counted in 32 bits.
    if (use.columns == 0) return has_instances_ ? std::min(rows, kMostRowsPerLaunch) : rows;
    std::int64_t chunk = round_up(std::min(rows, most_rows_), kRowMultiple);
    while (chunk > kRowMultiple && bytes_for(chunk, use) > bytes) chunk = round_up(chunk / 2, kRowMultiple);
    return chunk;
}

std::int64_t WorkspaceLayout::directory_words() const {
    return instances_
               ? round_up<std::int64_t>(device::InstanceDirectory{nullptr, instances_->count}.n_words(), kRowMultiple)
               : 0;
}

std::size_t WorkspaceLayout::area_bytes(std::int64_t chunk_rows, const Use& use) const {
    const auto floats = static_cast<std::size_t>(directory_words() + chunk_rows * use.columns);
    return floats == 0 ? 0 : floats * sizeof(float) + ScratchLayout::kAlignment;
}

}  // namespace kiln::detail
