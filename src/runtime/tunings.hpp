// The candidates that tuning found fastest on a GPU, kept in the cache.
#pragma once

#include "runtime/units.hpp"
#include "schedule/candidates.hpp"

#include <span>

namespace kiln::detail {

/// A pass has a list of these, which begins at 0 rows and ascends. Each serves the calls up to the next.
struct TunedRange {
    std::int64_t from_rows = 0;
    Candidate candidate = {};
};

struct BatchSchedule : TunedRange {
    Schedule schedule;
};

/// One schedule for batches of any size.
std::vector<BatchSchedule> for_any_batch(Schedule schedule);

/// Of a list of ranges, the one that serves a call.
template <class Ranges>
auto& serving(Ranges& ranges, std::int64_t rows) {
    auto range = std::prev(ranges.end());
    while (range->from_rows > rows) --range;
    return *range;
}

class Tunings {
public:
    /// The arguments must outlive it. The backend has a processor.
    Tunings(const jit::Compiler& compiler, const Units& units, const Backend& backend)
        : compiler_(compiler), units_(units), backend_(backend) {}

    /// Those that were kept for this pass, or else the planner's own.
    [[nodiscard]] std::vector<BatchSchedule> schedules(Operation operation, const Spec& spec) const;

    /// Adds what was kept, if anything.
    void copy_to(jit::Bundle& bundle, Operation operation, const Spec& spec) const;

    /// Replaces what was kept. Fails if the cache cannot be written.
    void keep(Operation operation, const Spec& spec, std::span<const TunedRange> ranges) const;

private:
    /// `own` is the planner's schedule for the pass.
    [[nodiscard]] jit::Note note_on(const Schedule& own) const;
    [[nodiscard]] bool can_build(const Schedule& schedule) const;

    const jit::Compiler& compiler_;
    const Units& units_;
    const Backend& backend_;
};

}  // namespace kiln::detail
