#pragma once

#include "runtime/call.hpp"
#include "runtime/grouping.hpp"
#include "runtime/housekeeping.hpp"
#include "runtime/program.hpp"
#include "schedule/workspace.hpp"

#include <memory>
#include <optional>

namespace kiln::detail {

/// A schedule, loaded. Its calls only launch.
class LoadedSchedule {
public:
    /// `kernels` has those of each plan, and then any that the plans share. All the other arguments must
    /// outlive it. It is ready once `stream` is done.
    LoadedSchedule(const Backend& backend, const Housekeeping& housekeeping, const Schedule& schedule,
                   std::span<const Kernels> kernels, Stream stream);

    /// How one call runs.
    struct Route {
        std::span<const Step> steps;
        WorkspaceLayout::Use use;
        /// Where a view that is given in parts is copied to or from. None, if no step reaches across its parts.
        ByRole<std::optional<Area>> staged = {};
    };

    [[nodiscard]] Route route_of(const Call& call) const;

    /// `workspace` has at least the `least_bytes` of the route's use.
    void run(Call& call, const Route& route, const WorkspaceLayout& layout, std::span<char> workspace) const;

private:
    class Chunks;

    void make_partials(const Backend& backend, Stream stream);
    [[nodiscard]] device::ParamRun overwritten_by(const Call& call) const;

    const Processor& processor_;
    const Housekeeping& housekeeping_;
    const Schedule& schedule_;
    std::vector<Program> programs_;
    cuda::Function copy_ = nullptr;
    std::optional<Grouping> grouping_;
    bool trains_tables_ = false;
    std::shared_ptr<void> partials_memory_;
    device::Partials partials_;  ///< The plans take turns with them.
};

}  // namespace kiln::detail
