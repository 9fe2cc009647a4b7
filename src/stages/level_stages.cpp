#include "stages/level_stages.hpp"

#include <algorithm>

namespace kiln::detail {

std::string LevelStage::gradient_columns(const PlanLayout& layout) {
    if (!layout.has_factor_columns) return "Encoding";
    std::string parts = fmt::format("Padding<{}, 0>", layout.subgraph.encoding.width);
    for (std::size_t grid = 0; grid < layout.first_gathered.size(); ++grid)
        parts += fmt::format(", Grid<Table{}>", grid);
    return fmt::format("Concatenation<{}>", parts);
}

bool LevelStage::splits_levels() const {
    return std::ranges::any_of(levels, [](const device::LevelJob& job) { return job.parts > 1; });
}

GridSize LevelStage::size_of(std::int64_t across, const Chunk& chunk) const {
    return {jobs(chunk.rows) == 0 ? 0 : across, jobs(chunk.rows)};
}

GridSize LevelStage::size_in_shared(const Chunk& chunk) const {
    const std::int64_t count = jobs(chunk.rows);
    if (count == 0) return {0};
    const std::int64_t overhead = std::int64_t{8} * threads;  // The table takes as long as so many rows.
    const auto time = [&](std::int64_t slices) {
        return divide_up(count * slices, chunk.most_blocks) * (chunk.rows / slices + overhead);
    };
    std::int64_t best = 1;
    for (std::int64_t waves = 1; waves <= 4; ++waves) {
        const std::int64_t slices = std::min(waves * chunk.most_blocks / count, 2 * chunk.rows / overhead);
        if (slices > 1 && time(slices) < time(best)) best = slices;
    }
    return size_of(best, chunk);
}

StageSource LevelStage::over_levels(std::string name, const PlanLayout& layout, std::string header,
                                    std::string_view work, std::string_view job_number) const {
    constexpr std::size_t kMostConstantJobs = 64;  // That memory is quicker, but small.
    std::string rows;
    for (const device::LevelJob& job : levels) {
        rows += fmt::format("    {{{}, {}, {}, {}, {}, {}, {}, {}, {}}},\n", job.grid, job.level, job.feature,
                            job.number, job.first_word, job.part, job.parts, job.slice_bits, job.first_byte);
    }
    std::string tables;
    for (std::size_t grid = 0; grid < layout.first_gathered.size(); ++grid) tables += fmt::format(", Table{}", grid);
    std::string declarations =
        fmt::format("\nstatic {} const LevelJob {}_jobs[] = {{\n{}}};\n",
                    levels.size() <= kMostConstantJobs ? "__constant__" : "__device__", name, rows);
    std::string body = fmt::format("    run_level_job<{}{}>(args, {}_jobs[{}]);\n", work, tables, name, job_number);
    return {.name = std::move(name),
            .includes = {std::move(header)},
            .declarations = std::move(declarations),
            .body = std::move(body),
            .awaits_previous_launch = true};
}

/// In global memory a level fills the GPU, so that few tables are in the cache at once.
GridSize GatherStage::grid_size(const Chunk& chunk) const {
    if (in_shared) return size_in_shared(chunk);
    return size_of(std::min(divide_up<std::int64_t>(chunk.rows, 2 * threads), chunk.most_blocks), chunk);
}

StageSource GatherStage::source(const PlanLayout& layout) const {
    return over_levels(in_shared ? "small_table_lookups" : "table_lookups", layout, "gather.cuh",
                       fmt::format("Gather<{}, {}, {}, {}>", threads, in_shared, in_shared && splits_levels(),
                                   layout.binned_dims != 0));
}

void ScatterStage::set_arguments(const PlanLayout& /*layout*/, device::TrainArgs& args) const {
    args.first_job = args.is_sorted ? static_cast<int>(sorted_jobs) : 0;
}

GridSize ScatterStage::grid_size(const Chunk& chunk) const {
    if (in_shared) return size_in_shared(chunk);
    const std::int64_t count = jobs(chunk.rows) - static_cast<std::int64_t>(chunk.is_sorted ? sorted_jobs : 0);
    return {count == 0 ? 0 : std::min(divide_up<std::int64_t>(chunk.rows, threads), chunk.most_blocks / 2 + 1), count};
}

StageSource ScatterStage::source(const PlanLayout& layout) const {
    const std::string common = fmt::format("{}, {}, {}, {}", threads, layout.order_type(), gradient_columns(layout),
                                           layout.subgraph.deterministic ? "FixedPointSums" : "FloatSums");
    return over_levels(
        in_shared ? "small_table_gradients" : "table_gradients", layout,
        in_shared ? "training/local_scatter.cuh" : "training/scatter.cuh",
        in_shared ? fmt::format("LocalScatter<{}, {}>", common, splits_levels()) : fmt::format("Scatter<{}>", common),
        "args.first_job + blockIdx.y");
}

StageSource BoundStage::source(const PlanLayout& layout) const {
    return over_levels("bound_levels", layout, "training/partials.cuh",
                       fmt::format("BoundLevel<{}, {}, {}>", threads, layout.order_type(), gradient_columns(layout)));
}

GridSize SettleLevelsStage::grid_size(const Chunk& chunk) const {
    const std::int64_t count = std::ssize(levels);
    return {std::max<std::int64_t>(1, std::min(2 * chunk.most_blocks / count, n_params / count / 2048)), count};
}

StageSource SettleLevelsStage::source(const PlanLayout& layout) const {
    return over_levels("settle_levels", layout, "training/partials.cuh", fmt::format("SettleLevel<{}>", threads));
}

}  // namespace kiln::detail
