#include "plan/plan.hpp"

#include "base/integers.hpp"

namespace kiln::detail {

int MatrixPlan::slabs() const {
    return bands * divide_up(inputs, slab_depth);
}

std::vector<std::int64_t> table_offsets(const Spec& spec) {
    constexpr int kCacheLineElements = 64;
    std::vector<std::int64_t> offsets = {0};
    for (const Encoding* grid : grids_of(spec.encoding)) {
        offsets.push_back(round_up(offsets.back() + std::get<Grid>(grid->kind).n_params, kCacheLineElements));
    }
    return offsets;
}

std::string_view name_of(PlanKind kind) {
    constexpr std::string_view kNames[] = {"encoding", "resident", "streamed", "layered"};
    return kNames[static_cast<int>(kind)];
}

std::string_view name_of(Instruction instruction) {
    constexpr std::string_view kNames[] = {"none", "mma.sync", "wgmma", "fma"};
    return kNames[static_cast<int>(instruction)];
}

}  // namespace kiln::detail
