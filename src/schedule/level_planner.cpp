#include "schedule/level_planner.hpp"

#include "schedule/encoding_cost.hpp"
#include "schedule/large_grid_planner.hpp"
#include "stages/sizes.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

constexpr std::int64_t kLargeBatch = 1 << 16;

/// Whether a part's columns reach the network as they are, and not as a term of a sum or a product.
bool stands_alone(const Encoding& whole, const Encoding& part) {
    if (&whole == &part) return true;
    const auto* composite = std::get_if<Composite>(&whole.kind);
    return composite != nullptr && composite->reduction == Reduction::concatenation &&
           std::ranges::any_of(composite->parts, [&](const Encoding& inner) { return stands_alone(inner, part); });
}

template <class Kind>
void add_unless_idle(Plan& plan, Kind stage) {
    stage.large_batch_jobs = stage.levels.size();
    if (!stage.levels.empty()) plan.stages.push_back(std::move(stage));
}

/// `local` has the levels that fit in shared memory. A batch too small to repay the copies leaves them to `global`.
template <class Kind>
void add_pair(Plan& plan, Kind local, Kind global, std::int64_t large_batch) {
    local.large_batch = global.large_batch = large_batch;
    global.large_batch_jobs = global.levels.size();
    const auto opens_level = [&](const device::LevelJob& job) {
        return large_batch != 0 && job.feature + job.part == 0;
    };
    std::ranges::copy_if(local.levels, std::back_inserter(global.levels), opens_level);
    global.small_batch_jobs = global.levels.size();
    add_unless_idle(plan, std::move(local));
    if (!global.levels.empty()) plan.stages.push_back(std::move(global));
}

/// How a level is shared out so as to fit in shared memory.
struct Split {
    int parts = 0;  ///< 0 if it stays in global memory.
    int bytes = 0;
};

// Each part repeats the work on a row. Dense levels are not split, as neighbouring rows often share their entries.

Split split_lookups(const Grid& grid, const GridLevel& level, int element_bytes, int room) {
    constexpr int kSlack = 32;  // For copying in whole pieces.
    if (grid.n_groups > 1) return {};
    const std::int64_t feature_bytes = std::int64_t{level.size} * element_bytes;
    if (feature_bytes * grid.n_features + kSlack <= room)
        return {1, static_cast<int>(feature_bytes * grid.n_features + kSlack)};
    if (feature_bytes > room || grid.n_features > 4 || grid.n_features == 1 || level.indexing != LevelIndexing::hashed)
        return {};
    return {grid.n_features, static_cast<int>(feature_bytes)};
}

Split split_sums(const Grid& grid, const GridLevel& level, int sum_bytes, int room) {
    constexpr int kMostJobs = 6;
    const std::int64_t parts = divide_up<std::int64_t>(level.size, (room - device::kBoundBytes) / sum_bytes);
    if (parts > 1 && (parts * grid.n_features > kMostJobs || level.indexing != LevelIndexing::hashed)) return {};
    return {static_cast<int>(parts),
            static_cast<int>(device::kBoundBytes + divide_up<std::int64_t>(level.size, parts) * sum_bytes)};
}

Split as_chosen(Split split, std::optional<bool> in_shared, const PlanChoices& choices) {
    return !in_shared.value_or(true) || (choices.whole_levels && split.parts > 1) ? Split{} : split;
}

void add_parts(LevelStage& stage, device::LevelJob job, Split split) {
    stage.shared_bytes = std::max(stage.shared_bytes, split.bytes);
    job.parts = split.parts;
    for (job.part = 0; job.part < job.parts; ++job.part) stage.levels.push_back(job);
}

/// The error is then about twice that of rounding a feature once, which a network's input is anyway. It would grow with
/// the many vertices of a larger cell.
bool interpolates_in_half(const Plan& plan, const Encoding& encoding) {
    const Subgraph& subgraph = plan.subgraph;
    const Grid& grid = std::get<Grid>(encoding.kind);
    return !plan.is_training() && subgraph.precision == Precision::fp16 && subgraph.accumulate != Accumulate::fp32 &&
           !subgraph.layers.empty() && stands_alone(subgraph.encoding, encoding) && grid.has_edges() &&
           grid.n_dims() >= 2 && grid.n_dims() <= 4;
}

/// Whether inference is quicker for looking a grid up ahead.
bool gathering_pays(const Plan& plan, const Encoding& encoding) {
    // Tables between these stay in the second-level cache, and smaller ones in the first.
    constexpr std::int64_t kLeastBytes = std::int64_t{256} << 10;
    constexpr std::int64_t kCachedBytes = std::int64_t{30} << 20;
    constexpr int kMostValuesInFlight = 32;  // More crowd a wide network out of the registers.
    constexpr int kNarrowLayer = 64;
    const Grid& grid = std::get<Grid>(encoding.kind);
    const std::int64_t bytes = grid.n_params * plan.element_bytes;
    // Each part finds the cell again, which only the many vertices of a 3-D one repay, and only twice.
    const int most_parts = grid.n_dims() > 2 ? 2 : 1;
    const bool all_fit = std::ranges::all_of(grid.levels, [&](const GridLevel& level) {
        const int parts = split_lookups(grid, level, plan.element_bytes, plan.architecture.shared_bytes).parts;
        return (level.indexing != LevelIndexing::hashed && level.size < grid.levels.back().size) ||
               (parts != 0 && parts <= most_parts);
    });
    const bool has_wide_layer =
        std::ranges::any_of(plan.subgraph.layers, [](const Layer& layer) { return layer.outputs > kNarrowLayer; });
    const bool has_many_values = grid.n_features * grid.n_vertices() > kMostValuesInFlight;
    const bool crowds_network = grid.n_vertices() > 8 || (has_wide_layer && has_many_values);
    // Going level by level gains little where one level alone outgrows the cache.
    const std::int64_t level_bytes = std::int64_t{grid.levels.back().size} * grid.n_features * plan.element_bytes;
    if (level_bytes > kCachedBytes && !crowds_network && interpolates_in_half(plan, encoding)) return false;
    const bool is_heavy = crowds_network || (grid.width() > kNarrowLayer && has_many_values);
    return bytes > kCachedBytes ||
           (grid.interpolation != Interpolation::nearest && bytes >= kLeastBytes && (all_fit || is_heavy));
}

GridChoices choose_for(const Encoding& encoding, const Plan& plan, const PlanChoices& choices) {
    constexpr std::int64_t kCachedBytes = 32 << 10;
    constexpr float kCoarseForRays = 50;
    constexpr int kWidestLoad = 16;  // With so long an entry, sharing a row's fp32 sums takes too many shuffles.
    const Grid& grid = std::get<Grid>(encoding.kind);
    GridChoices chosen{.leaves_marks = plan.is_training() && markable_params(grid, choices).size() != 0,
                       .half_sums = interpolates_in_half(plan, encoding)};
    if (!grid.has_edges()) return chosen;
    const bool along_rays = is_for_rays(plan.subgraph);
    const auto paired = std::ranges::find_if_not(grid.levels, [&](const GridLevel& level) {
        const int entry_bytes = grid.n_features * plan.element_bytes;
        return choices.lone_lanes.value_or(std::int64_t{level.size} * entry_bytes <= kCachedBytes ||
                                           (entry_bytes >= kWidestLoad && !chosen.half_sums) ||
                                           (along_rays && level.scale < kCoarseForRays));
    });
    chosen.lone_levels = static_cast<int>(paired - grid.levels.begin());
    chosen.is_lone_if_near = !choices.lone_lanes.has_value() && plan.operation == Operation::inference &&
                             is_light_grid(encoding) && paired != grid.levels.end() && !grid.fixed_point_pos;
    return chosen;
}

/// Wide entries fill whole sectors, so adding straight to them beats any detour. Only an embedding's are too few.
PlanChoices for_table(const Grid& grid, PlanChoices choices) {
    if (grid.n_groups > 1 && !grid.is_embedding && !choices.sort_updates && !choices.scatter_in_shared &&
        !choices.level_bytes)
        choices.scatter_in_shared = false;
    return choices;
}

/// Sorting takes about as long as four blocks that each go over a level's rows in 2-D, or three in 3-D. There, the
/// coarse levels alone do not repay a launch.
bool sorts_updates(const Plan& plan, const Encoding& encoding, const GridLevel& level, int sum_bytes, int room,
                   const PlanChoices& choices) {
    constexpr std::uint32_t kLeastEntries = 2048;  // Fewer make too few slices to share the work out.
    if (choices.sort_updates.has_value()) return *choices.sort_updates;
    if (choices.scatter_in_shared.has_value() || choices.level_bytes || level.size < kLeastEntries ||
        !has_room_to_sort(plan, encoding))
        return false;
    const Grid& grid = std::get<Grid>(encoding.kind);
    const bool is_flat = grid.n_dims() <= 2;
    const int parts = split_sums(grid, is_flat ? level : grid.levels.back(), sum_bytes, room).parts;
    return parts == 0 || parts > (is_flat ? 2 : 1);
}

bool multiplies_a_grid(const Encoding& encoding) {
    const auto* composite = std::get_if<Composite>(&encoding.kind);
    if (composite == nullptr) return false;
    if (composite->reduction == Reduction::product) return !grids_of(encoding).empty();
    return std::ranges::any_of(composite->parts, multiplies_a_grid);
}

void add_factor_stage(Plan& plan) {
    int columns = plan.subgraph.encoding.width;
    for_each_part<Grid>(plan.subgraph.encoding, [&](const Grid& grid) { columns += grid.width(); });
    plan.float_columns = std::max(plan.float_columns, columns);
    plan.has_factor_columns = true;
    plan.stages.emplace_back(FactorStage());
}

}  // namespace

void choose_for_grids(Plan& plan, const PlanChoices& choices) {
    for (const Encoding* grid : grids_of(plan.subgraph.encoding))
        plan.grid_choices.push_back(choose_for(*grid, plan, choices));
}

void add_gather_stages(Plan& plan, const PlanChoices& choices) {
    const Subgraph& subgraph = plan.subgraph;
    const std::vector<const Encoding*> grids = grids_of(subgraph.encoding);
    plan.first_gathered.assign(grids.size(), -1);
    const auto pays = [&](const Encoding* grid) {
        return stands_alone(subgraph.encoding, *grid) && gathering_pays(plan, *grid);
    };
    // A chain has too few warps, and too few registers, to wait for many lookups.
    const bool is_chain = plan.operation == Operation::training;
    const bool is_lone_and_light =
        grids.size() == 1 && is_light_grid(*grids.front()) && subgraph.has_only_narrow_layers();
    const bool gathers = (is_chain || plan.operation == Operation::inference) &&
                         choices.gather.value_or((is_chain && !is_lone_and_light) || std::ranges::any_of(grids, pays));
    // An encoding alone would lose its fp32 features, as scratch holds them rounded.
    if (subgraph.layers.empty() || !gathers) return;
    GatherStage local(true);
    GatherStage global(false);
    const int room = choices.level_bytes.value_or(plan.architecture.shared_bytes);
    for (std::size_t number = 0; number < grids.size(); ++number) {
        if (!stands_alone(subgraph.encoding, *grids[number])) continue;
        const Grid& grid = std::get<Grid>(grids[number]->kind);
        plan.first_gathered[number] = plan.gathered_columns;
        plan.gathered_columns += grid.width();
        device::LevelJob job{static_cast<int>(number)};
        for (const GridLevel& level : grid.levels) {
            const Split split =
                as_chosen(split_lookups(grid, level, plan.element_bytes, room), choices.gather_in_shared, choices);
            if (split.parts == 0) global.levels.push_back(job);
            add_parts(local, job, split);
            ++job.level;
        }
    }
    const bool goes_by_batch = !choices.level_bytes && !choices.gather_in_shared.has_value() && !local.levels.empty();
    add_pair(plan, std::move(local), std::move(global), goes_by_batch ? kLargeBatch : 0);
}

void add_scatter_stages(Plan& plan, const PlanChoices& choices) {
    const Subgraph& subgraph = plan.subgraph;
    if (!subgraph.trains_tables()) return;
    if (multiplies_a_grid(subgraph.encoding)) add_factor_stage(plan);
    const int room = choices.level_bytes.value_or(plan.architecture.shared_bytes);
    const int sum_bytes = 2 * plan.element_bytes;
    BoundStage bound;
    ScatterStage local(true);
    ScatterStage global(false);
    SettleLevelsStage settle;
    device::LevelJob job;
    for (const Encoding* encoding : grids_of(subgraph.encoding)) {
        const Grid& grid = std::get<Grid>(encoding->kind);
        const PlanChoices own = for_table(grid, choices);
        job.level = 0;
        for (const GridLevel& level : grid.levels) {
            if (grid.is_frozen) break;
            bound.levels.push_back(job);
            device::LevelJob sliced = job;
            if (sorts_updates(plan, *encoding, level, sum_bytes, room, own)) cut_into_slices(sliced, plan, *encoding);
            const Split split = sliced.slice_bits != 0
                                    ? Split{}
                                    : as_chosen(split_sums(grid, level, sum_bytes, room), own.scatter_in_shared, own);
            if (split.parts == 0) global.levels.push_back(sliced);
            for (device::LevelJob one = job; one.feature < grid.n_features; ++one.feature) add_parts(local, one, split);
            job.first_word += std::int64_t{level.size} * grid.n_features;
            ++job.level;
            ++job.number;
        }
        ++job.grid;
    }
    // Several small blocks can share a multiprocessor, and have less to clear and to add up.
    if (local.shared_bytes <= 24 * 1024) local.threads /= 4;
    if (subgraph.deterministic) {
        plan.fixed_point_levels = job.number;
        plan.fixed_point_words = job.first_word;
        settle.n_params = job.first_word;
        settle.levels = bound.levels;
        add_unless_idle(plan, std::move(bound));
    }
    const auto unsorted = std::stable_partition(global.levels.begin(), global.levels.end(),
                                                [](const device::LevelJob& one) { return one.slice_bits != 0; });
    global.sorted_jobs = static_cast<std::size_t>(unsorted - global.levels.begin());
    add_update_stages(plan, {global.levels.begin(), unsorted}, choices);
    const bool saves_a_launch = !global.levels.empty() && !local.levels.empty() && !choices.level_bytes &&
                                !choices.scatter_in_shared.has_value();
    add_pair(plan, std::move(local), std::move(global), saves_a_launch ? kLargeBatch : 0);
    add_unless_idle(plan, std::move(settle));
}

}  // namespace kiln::detail
