#include "schedule/large_grid_planner.hpp"

#include "schedule/encoding_cost.hpp"
#include "stages/scratch.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace kiln::detail {
namespace {

/// With more, two blocks would not share a multiprocessor.
constexpr int kMostSharedBytes = 99 * 1024;

int shared_room(const Plan& plan) {
    return std::min(kMostSharedBytes, plan.architecture.shared_bytes);
}

/// As kernels count them: a vertex that lies on no edge along x is one.
int edges_of(const Grid& grid) {
    return grid.has_edges() ? grid.n_vertices() / 2 : grid.n_vertices();
}

/// For one level.
int update_bytes_a_row(const Encoding& encoding) {
    const Grid& grid = std::get<Grid>(encoding.kind);
    return device::kSliceStartBytes + device::update_bytes(grid.n_features) * edges_of(grid);
}

/// The scratch that a row's updates may take, if a usual batch is to go through in one chunk.
std::int64_t room_for_updates(const Plan& plan) {
    constexpr std::int64_t kLeastRoom = 256;
    return std::max(ScratchLayout(plan).spare_bytes_a_row(), kLeastRoom);
}

/// Binned, a million rows share the entries of the levels that have not many more cells than that.
bool binning_pays(const Plan& plan, const Encoding& encoding) {
    constexpr std::int64_t kCachedBytes = 64 << 10;
    constexpr double kMostCells = 1 << 24;
    constexpr int kLeastLookups = 12;
    // Finding that rows are in order takes two launches, which a quick pass would feel.
    if (is_for_rays(plan.subgraph) || is_light_grid(encoding)) return false;
    const Grid& grid = std::get<Grid>(encoding.kind);
    const auto* gather = plan.find<GatherStage>();
    const auto in_shared = [&](int level) {
        return gather != nullptr && gather->in_shared &&
               std::ranges::count(gather->levels, level, &device::LevelJob::level) != 0;
    };
    int lookups = 0;
    for (int number = 0; const GridLevel& level : grid.levels) {
        if (!in_shared(number++) && std::int64_t{level.size} * grid.n_features * plan.element_bytes > kCachedBytes &&
            std::pow(level.resolution, grid.n_dims()) <= kMostCells)
            lookups += edges_of(grid);
    }
    return grid.interpolation != Interpolation::nearest && lookups >= kLeastLookups;
}

/// Of all the level's groups.
device::ParamRun params_of(const Grid& grid, const GridLevel& level) {
    const std::int64_t features = std::int64_t{grid.n_features} * grid.n_groups;
    const std::int64_t first = grid.param_offset + level.first_entry * features;
    return {first, first + level.size * features};
}

/// Of runs in rising order, the longest stretch that has no gap.
device::ParamRun longest_stretch(std::span<const device::ParamRun> runs) {
    device::ParamRun longest;
    device::ParamRun last;
    for (const device::ParamRun& run : runs) {
        if (run.end == last.end) continue;  // Another group of the same level.
        last = {run.first == last.end ? last.first : run.first, run.end};
        if (last.size() > longest.size()) longest = last;
    }
    return longest;
}

/// Gives the jobs their places in scratch, and returns the sizes of the groups.
std::vector<int> place_in_groups(Plan& plan, std::span<device::LevelJob> jobs, std::span<const Encoding* const> grids) {
    const std::int64_t room = room_for_updates(plan);
    std::vector<int> sizes;
    int next = 0;
    int last_grid = -1;
    for (device::LevelJob& job : jobs) {
        const int bytes = update_bytes_a_row(*grids[job.grid]);
        if (std::exchange(last_grid, job.grid) != job.grid || next + bytes > room ||
            sizes.back() == device::kMostSortedLevels) {
            sizes.push_back(0);
            next = 0;
        }
        job.first_byte = std::exchange(next, next + bytes);
        plan.sorted_bytes = std::max(plan.sorted_bytes, next);
        ++sizes.back();
    }
    return sizes;
}

}  // namespace

void add_binning_stages(Plan& plan, const PlanChoices& choices) {
    constexpr std::int64_t kLeastRows = 1 << 18;
    const std::vector<const Encoding*> grids = grids_of(plan.subgraph.encoding);
    const BinChunksStage chunks;
    if (plan.source != RowSource::encoded || grids.size() != 1 || chunks.shared_bytes > shared_room(plan)) return;
    const Encoding& grid = *grids.front();
    const int dims = std::get<Grid>(grid.kind).n_dims();
    const int inputs = grid.warp ? grid.warp->formula->n_inputs : grid.n_inputs;
    if (dims < 2 || dims > 3 || inputs > 3 || std::get<Grid>(grid.kind).fixed_point_pos ||
        !choices.bin_rows.value_or(binning_pays(plan, grid)))
        return;
    plan.binned_dims = inputs;
    plan.sorted_bytes = device::kBinScratchBytes;
    plan.least_sorted_rows = choices.bin_rows.has_value() ? device::kLeastBinnedRows : kLeastRows;
    plan.stages.insert(plan.stages.begin(), {chunks, BinRowsStage()});
}

bool has_room_to_sort(const Plan& plan, const Encoding& grid) {
    constexpr std::int64_t kLeastLevels = 4;
    return kLeastLevels * update_bytes_a_row(grid) <= room_for_updates(plan);
}

void cut_into_slices(device::LevelJob& job, const Plan& plan, const Encoding& encoding) {
    const Grid& grid = std::get<Grid>(encoding.kind);
    const GridLevel& level = grid.levels[job.level];
    constexpr int kMostEdges = 9;  // Those of a simplex, or of a cube that is one face.
    // An update has 16-bit values, and weights that are a share and its rest.
    if (plan.subgraph.deterministic || plan.element_bytes != 2 || plan.is_second_order() || grid.n_dims() < 2 ||
        edges_of(grid) > kMostEdges || grid.interpolation == Interpolation::nearest || grid.stochastic_interpolation)
        return;
    // The two ends of an edge must be neighbours, and the index must need no division.
    const bool is_strided = level.indexing == LevelIndexing::strided;
    const bool is_coherent =
        level.indexing == LevelIndexing::hashed && (grid.hash == GridHash::coherent_prime || !grid.has_edges());
    const bool wraps = !is_strided || std::pow(level.resolution, grid.n_dims()) > level.size;
    if ((!is_strided && !is_coherent) || (wraps && !std::has_single_bit(level.size))) return;
    constexpr int kLeastBits = 6;
    const unsigned wanted_slices = grid.levels.size() > 8 ? 32 : 64;  // So that the blocks end together.
    const int most_entries = shared_room(plan) / (grid.n_features * int{sizeof(int)});
    const int most_bits =
        std::min(device::kMostSliceBits, static_cast<int>(std::bit_width(static_cast<unsigned>(most_entries))) - 1);
    const int bits =
        std::clamp(static_cast<int>(std::bit_width(level.size / wanted_slices)) - 1, kLeastBits, most_bits);
    const std::int64_t slices = divide_up<std::int64_t>(level.size, 1 << bits);
    if (slices < 2 || slices > device::kMostSlices) return;
    job.slice_bits = bits;
    job.parts = static_cast<int>(slices);
}

void add_update_stages(Plan& plan, std::vector<device::LevelJob> jobs, const PlanChoices& choices) {
    constexpr std::int64_t kLeastRows = 1 << 16;
    if (jobs.empty()) return;
    const std::vector<const Encoding*> grids = grids_of(plan.subgraph.encoding);
    const std::vector<int> group_sizes = place_in_groups(plan, jobs, grids);
    std::vector<device::ParamRun> levels;
    UpdateSizes most;
    for (const device::LevelJob& job : jobs) {
        const Grid& grid = std::get<Grid>(grids[job.grid]->kind);
        levels.push_back(params_of(grid, grid.levels[job.level]));
        most = {.features = std::max(most.features, grid.n_features),
                .edges = std::max(most.edges, edges_of(grid)),
                .slices = std::max(most.slices, job.parts),
                .sums = std::max(most.sums, grid.n_features << job.slice_bits)};
    }
    plan.sorted_params = longest_stretch(levels);
    plan.least_sorted_rows = choices.sort_updates.has_value() ? 0 : kLeastRows;

    UpdateStage group(std::move(jobs), most, shared_room(plan));
    for (const int size : group_sizes) {
        group.first_job += std::exchange(group.n_jobs, size);
        plan.stages.insert(plan.stages.end(), {SortUpdatesStage(group), SumUpdatesStage(group), LeftoverStage(group)});
    }
}

device::ParamRun markable_params(const Grid& grid, const PlanChoices& choices) {
    const std::int64_t large_level = choices.mark_gradients ? 0 : std::int64_t{1} << 22;  // No sort takes a larger one.
    const std::int64_t least = choices.mark_gradients ? 0 : std::int64_t{1} << 25;
    std::vector<device::ParamRun> levels;
    for (const GridLevel& level : grid.levels) {
        if (params_of(grid, level).size() > large_level) levels.push_back(params_of(grid, level));
    }
    const device::ParamRun all = longest_stretch(levels);
    const device::ParamRun spans = {round_up<long long>(all.first, device::kParamsPerSpan),
                                    all.end / device::kParamsPerSpan * device::kParamsPerSpan};
    return !grid.is_frozen && spans.size() > least ? spans : device::ParamRun{};
}

device::ParamRun marked_params(const ModelGraph& model, const PlanChoices& choices) {
    device::ParamRun longest;
    for (const Encoding* encoding : grids_of(model)) {
        const device::ParamRun own = markable_params(std::get<Grid>(encoding->kind), choices);
        if (!model.deterministic && !model.has_instances() && own.size() > longest.size()) longest = own;
    }
    return longest;
}

}  // namespace kiln::detail
