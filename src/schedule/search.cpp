#include "schedule/search.hpp"

#include "schedule/workspace.hpp"

#include <limits>

namespace kiln::detail {
namespace {

/// A workspace's size decides how training cuts rows into chunks, and so the order of its sums.
bool need_same_workspace(const Schedule& one, const Schedule& other) {
    const WorkspaceLayout first(one);
    const WorkspaceLayout second(other);
    return first.bytes_for(1) == second.bytes_for(1) && first.bytes_for() == second.bytes_for();
}

}  // namespace

Search::Search(Task task)
    : task_(std::move(task)),
      own_(schedule_of({})),
      leaders_(task_.n_batches, {{}, std::numeric_limits<double>::infinity()}) {}

Schedule Search::schedule_of(const Candidate& candidate) const {
    return make_schedule(task_.operation, task_.model, task_.architecture, choices_of(candidate, task_.base).value());
}

std::vector<Search::Entrant> Search::opening() {
    std::vector<Candidate> queue = {{}};
    queue.insert(queue.end(), task_.earlier.begin(), task_.earlier.end());
    return admit(queue, queue.size());
}

std::vector<Search::Entrant> Search::next(std::size_t most) {
    std::vector<Candidate> queue;
    std::vector<std::vector<Candidate>> lists;
    for (const Leader& leader : leaders_)
        lists.push_back(neighbours_of(leader.candidate, task_.operation, task_.model.deterministic));
    // The sizes take turns, so that a short budget serves them all.
    for (std::size_t rank = 0; rank < lists.front().size(); ++rank) {
        for (const std::vector<Candidate>& list : lists) queue.push_back(list[rank]);
    }
    return admit(queue, most);
}

std::vector<Search::Entrant> Search::admit(std::span<const Candidate> queue, std::size_t most) {
    std::vector<Entrant> entrants;
    for (const Candidate& candidate : queue) {
        if (entrants.size() == most) break;
        if (!seen_.insert(candidate).second) continue;
        Schedule schedule = schedule_of(candidate);
        if (task_.model.deterministic && !need_same_workspace(schedule, own_)) continue;
        if (fingerprints_.insert(fingerprint_of(schedule)).second) entrants.push_back({candidate, std::move(schedule)});
    }
    return entrants;
}

void Search::record(const Candidate& candidate, std::span<const double> seconds) {
    constexpr double kBeyondNoise = 0.99;
    for (std::size_t batch = 0; batch < leaders_.size(); ++batch) {
        if (seconds[batch] < kBeyondNoise * leaders_[batch].seconds) leaders_[batch] = {candidate, seconds[batch]};
    }
}

}  // namespace kiln::detail
