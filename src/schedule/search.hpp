// Decides which candidates the tuner times. It climbs: each differs by one choice from the fastest so far.
#pragma once

#include "schedule/candidates.hpp"

#include <span>

namespace kiln::detail {

class Search {
public:
    struct Task {
        Operation operation;
        const ModelGraph& model;  ///< It must outlive the search.
        Architecture architecture;
        PlanChoices base = {};
        std::size_t n_batches = 1;            ///< How many sizes of batch each candidate is timed at.
        std::vector<Candidate> earlier = {};  ///< The winners of an earlier search.
    };

    struct Entrant {
        Candidate candidate;
        Schedule schedule;
    };

    explicit Search(Task task);

    /// The planner's own, and then the earlier winners.
    [[nodiscard]] std::vector<Entrant> opening();

    /// After those, up to `most` whose schedules are new. None once the search is over.
    [[nodiscard]] std::vector<Entrant> next(std::size_t most);

    /// `seconds` has one for each size of batch.
    void record(const Candidate& candidate, std::span<const double> seconds);

    [[nodiscard]] const Candidate& fastest(std::size_t batch) const { return leaders_[batch].candidate; }

private:
    struct Leader {
        Candidate candidate;
        double seconds;
    };

    [[nodiscard]] std::vector<Entrant> admit(std::span<const Candidate> queue, std::size_t most);
    [[nodiscard]] Schedule schedule_of(const Candidate& candidate) const;

    Task task_;
    Schedule own_;
    std::vector<Leader> leaders_;
    std::set<Candidate> seen_;
    std::set<std::string> fingerprints_;
};

}  // namespace kiln::detail
