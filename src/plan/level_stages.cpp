#include "plan/level_stages.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

constexpr int kWholeBlock = 1024;

/// Whether a part's columns reach the network as they are, and not as a term of a sum or a product.
bool stands_alone(const Encoding& whole, const Encoding& part) {
    if (&whole == &part) return true;
    const auto* composite = std::get_if<Composite>(&whole.kind);
    return composite != nullptr && composite->reduction == Reduction::concatenation &&
           std::ranges::any_of(composite->parts, [&](const Encoding& inner) { return stands_alone(inner, part); });
}

Stage level_stage(StageKind kind, std::string kernel, int threads, int shared_bytes = 0) {
    const Purpose purpose = kind == StageKind::gather ? Purpose::gathering : Purpose::param_gradients;
    return {.kind = kind,
            .kernel = std::move(kernel),
            .purpose = purpose,
            .threads = threads,
            .team = 1,
            .shared_bytes = shared_bytes};
}

void add_unless_idle(Plan& plan, Stage stage) {
    if (!stage.levels.empty()) plan.stages.push_back(std::move(stage));
}

}  // namespace

void add_gather_stage(Plan& plan, const Spec& spec, const PlanChoices& choices) {
    // Smaller tables stay in the first-level cache, which serves them nearly as well.
    constexpr std::int64_t kLeastTableBytes = std::int64_t{256} << 10;
    constexpr int kSlack = 32;  // For copying in whole pieces.
    if (spec.layers.empty() || plan.operation == Operation::second_order) return;
    Stage stage = level_stage(StageKind::gather, "gather", kWholeBlock);
    const std::vector<const Encoding*> grids = grids_of(spec.encoding);
    for (std::size_t number = 0; number < grids.size(); ++number) {
        const Grid& grid = std::get<Grid>(grids[number]->kind);
        const std::int64_t largest = std::ranges::max(grid.levels, {}, &GridLevel::size).size;
        const std::int64_t level_bytes = largest * grid.n_features * plan.element_bytes + kSlack;
        const bool pays =
            grid.interpolation != Interpolation::nearest && grid.n_params * plan.element_bytes >= kLeastTableBytes;
        if (level_bytes > plan.architecture.shared_bytes || !stands_alone(spec.encoding, *grids[number]) ||
            !(pays || choices.always_gather))
            continue;
        plan.first_gathered[number] = plan.gathered_columns;
        plan.gathered_columns += static_cast<int>(grid.levels.size()) * grid.n_features;
        stage.shared_bytes = std::max(stage.shared_bytes, static_cast<int>(level_bytes));
        for (int level = 0; level < std::ssize(grid.levels); ++level)
            stage.levels.push_back({static_cast<int>(number), level});
    }
    plan.least_gathered_rows = choices.always_gather ? 0 : 1 << 17;
    add_unless_idle(plan, std::move(stage));
}

void add_scatter_stages(Plan& plan, const Spec& spec, const PlanChoices& choices) {
    const int sum_bytes = 2 * plan.element_bytes;
    Stage bound = level_stage(StageKind::bound_levels, "bound_levels", 512, device::kBoundBytes);
    Stage local = level_stage(StageKind::local_scatter, "small_table_gradients", kWholeBlock);
    Stage global = level_stage(StageKind::scatter, "table_gradients", 256);
    Stage settle = level_stage(StageKind::settle_levels, "settle_levels", 256);
    device::LevelJob job;
    for (const Encoding* encoding : grids_of(spec.encoding)) {
        const Grid& grid = std::get<Grid>(encoding->kind);
        const int words_an_entry = std::max(1, grid.n_features * sum_bytes / 8);
        job.level = 0;
        for (const GridLevel& level : grid.levels) {
            bound.levels.push_back(job);
            const std::int64_t local_bytes = device::kBoundBytes + std::int64_t{level.size} * sum_bytes;
            if (local_bytes <= plan.architecture.shared_bytes && !choices.global_scatter) {
                local.shared_bytes = std::max(local.shared_bytes, static_cast<int>(local_bytes));
                for (int feature = 0; feature < grid.n_features; ++feature)
                    local.levels.emplace_back(job).feature = feature;
            } else {
                global.levels.push_back(job);
            }
            job.first_word += std::int64_t{level.size} * words_an_entry;
            ++job.level;
            ++job.number;
        }
        ++job.grid;
    }
    // Several small blocks can share a multiprocessor, and have less to clear and to add up.
    if (local.shared_bytes <= 24 * 1024) local.threads = kWholeBlock / 4;
    if (spec.deterministic) {
        plan.ledger_levels = job.number;
        plan.ledger_words = job.first_word;
        settle.levels = bound.levels;
        add_unless_idle(plan, std::move(bound));
    }
    add_unless_idle(plan, std::move(local));
    add_unless_idle(plan, std::move(global));
    add_unless_idle(plan, std::move(settle));
}

}  // namespace kiln::detail
