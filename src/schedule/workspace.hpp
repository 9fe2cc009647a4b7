// How a schedule shares a workspace, a chunk of rows at a time: first its areas, and then any one plan's scratch.
#pragma once

#include "schedule/schedule.hpp"
#include "stages/scratch.hpp"

namespace kiln::detail {

class WorkspaceLayout {
public:
    /// What one call keeps there.
    struct Use {
        int columns = 0;  ///< Of the areas, and of the views that it stages.
        bool feature_gradient = true;
    };

    explicit WorkspaceLayout(const Schedule& schedule);

    /// What lets a call of so many rows run at full speed. Without a use, any such call.
    [[nodiscard]] std::size_t bytes_for(std::int64_t rows, const Use& use) const;
    [[nodiscard]] std::size_t bytes_for(std::int64_t rows = kMostRowsPerLaunch) const {
        return bytes_for(rows, {most_columns_});
    }
    [[nodiscard]] std::size_t least_bytes(const Use& use) const { return bytes_for(1, use); }

    /// How many of so many rows go through the schedule at once.
    [[nodiscard]] std::int64_t chunk_rows(std::size_t bytes, std::int64_t rows, const Use& use) const;

    /// It allows for a workspace that starts anywhere, and for the directory of instances, which comes first.
    [[nodiscard]] std::size_t area_bytes(std::int64_t chunk_rows, const Use& use) const;
    [[nodiscard]] std::int64_t directory_words() const;

    /// Keeps every area aligned.
    static constexpr std::int64_t kRowMultiple = 64;

private:
    struct OfPlan {
        ScratchLayout full;
        ScratchLayout lean;
    };

    std::vector<OfPlan> plans_;
    int most_columns_;
    std::optional<InstanceSchedule> instances_;  ///< If the rows are grouped in scratch.
    bool has_instances_;
    std::int64_t most_rows_ = kMostRowsPerLaunch;
};

}  // namespace kiln::detail
