#include "schedule/candidates.hpp"

#include "base/digest.hpp"
#include "stages/unit.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

/// In which passes a choice gives the same bits.
enum class SameBits { never, in_inference, always };

struct Choice {
    std::string_view name;
    SameBits same_bits;
    void (*make)(PlanChoices&);
};

template <int Count>
void set_warpgroups(PlanChoices& choices) {
    choices.warpgroups = Count;
}

constexpr Choice kChoices[] = {
    {"lookups=fused", SameBits::never, [](PlanChoices& choices) { choices.gather = false; }},
    {"lookups=apart", SameBits::never, [](PlanChoices& choices) { choices.gather = true; }},
    {"tiles=1", SameBits::in_inference, [](PlanChoices& choices) { choices.tiles = 1; }},
    {"tiles=2", SameBits::in_inference, [](PlanChoices& choices) { choices.tiles = 2; }},
    {"mma=sync", SameBits::never, [](PlanChoices& choices) { choices.mma_sync = true; }},
    {"tables=global", SameBits::always, [](PlanChoices& choices) { choices.gather_in_shared = false; }},
    {"tables=shared", SameBits::always, [](PlanChoices& choices) { choices.gather_in_shared = true; }},
    {"table_gradients=global", SameBits::never,
     [](PlanChoices& choices) { choices.scatter_in_shared = choices.sort_updates = false; }},
    {"table_gradients=shared", SameBits::never, [](PlanChoices& choices) { choices.scatter_in_shared = true; }},
    {"table_gradients=sorted", SameBits::never, [](PlanChoices& choices) { choices.sort_updates = true; }},
    {"rows=binned", SameBits::always, [](PlanChoices& choices) { choices.bin_rows = true; }},
    {"rows=given", SameBits::always, [](PlanChoices& choices) { choices.bin_rows = false; }},
    {"lanes=lone", SameBits::never, [](PlanChoices& choices) { choices.lone_lanes = true; }},
    {"lanes=paired", SameBits::never, [](PlanChoices& choices) { choices.lone_lanes = false; }},
    {"levels=whole", SameBits::in_inference, [](PlanChoices& choices) { choices.whole_levels = true; }},
    {"warpgroups=4", SameBits::in_inference, set_warpgroups<4>},
    {"warpgroups=8", SameBits::in_inference, set_warpgroups<8>},
    {"warpgroups=2", SameBits::in_inference, set_warpgroups<2>},
    {"warpgroups=6", SameBits::in_inference, set_warpgroups<6>},
    {"warpgroups=3", SameBits::in_inference, set_warpgroups<3>},
    {"warpgroups=12", SameBits::in_inference, set_warpgroups<12>},
    {"weight_gradients=segments", SameBits::never, [](PlanChoices& choices) { choices.global_tape = true; }},
    {"weight_gradients=layers", SameBits::never,
     [](PlanChoices& choices) {
         choices.global_tape = true;
         choices.longest_segment = 1;
     }},
    {"weight_gradients=squares", SameBits::never,
     [](PlanChoices& choices) {
         choices.global_tape = true;
         choices.longest_segment = 0;
     }},
    {"warpgroups=5", SameBits::in_inference, set_warpgroups<5>},
    {"warpgroups=1", SameBits::in_inference, set_warpgroups<1>},
    {"encoding=apart", SameBits::never, [](PlanChoices& choices) { choices.encode_apart = true; }},
    {"plan=streamed", SameBits::never, [](PlanChoices& choices) { choices.at_least = PlanKind::streamed; }},
    {"plan=layered", SameBits::never, [](PlanChoices& choices) { choices.at_least = PlanKind::layered; }},
    {"mlps=apart", SameBits::never, [](PlanChoices& choices) { choices.mlps_apart = true; }},
};

}  // namespace

std::optional<PlanChoices> choices_of(const Candidate& candidate, PlanChoices base) {
    for (const std::string& name : candidate) {
        const Choice* choice = std::ranges::find(kChoices, name, &Choice::name);
        if (choice == std::end(kChoices)) return {};
        choice->make(base);
    }
    return base;
}

std::vector<Candidate> neighbours_of(const Candidate& candidate, Operation operation, bool deterministic) {
    const SameBits needed = !deterministic                      ? SameBits::never
                            : operation == Operation::inference ? SameBits::in_inference
                                                                : SameBits::always;
    std::vector<Candidate> neighbours;
    for (const Choice& choice : kChoices) {
        if (choice.same_bits < needed) continue;
        const std::string name(choice.name);
        const std::string axis = name.substr(0, name.find('=') + 1);
        Candidate& neighbour = neighbours.emplace_back(candidate);
        std::erase_if(neighbour, [&](const std::string& made) { return made.starts_with(axis); });
        if (!candidate.contains(name)) neighbour.insert(name);
    }
    return neighbours;
}

std::string fingerprint_of(const Schedule& schedule) {
    std::string text;
    for (const Plan& plan : schedule.plans) {
        text += generate_source(plan, kernels_of(plan).distinct);
        text += fmt::format("{}\n", plan.least_sorted_rows);
        for (const AnyStage& stage : plan.stages) {
            std::visit(
                [&]<class Kind>(const Kind& kind) {
                    if constexpr (std::is_base_of_v<LevelStage, Kind>)
                        text +=
                            fmt::format("{} {} {}\n", kind.large_batch, kind.small_batch_jobs, kind.large_batch_jobs);
                },
                stage);
        }
    }
    return digest(text);
}

}  // namespace kiln::detail
