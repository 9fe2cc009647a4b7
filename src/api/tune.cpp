// Engine::tune: searches each pass within its share of the time, and keeps the winners.
#include "api/trials.hpp"
#include "base/access.hpp"
#include "base/fail.hpp"
#include "base/report_text.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <thread>

namespace kiln {
namespace detail {
namespace {

using Clock = std::chrono::steady_clock;
using Report = nlohmann::ordered_json;

constexpr std::size_t kMostBatches = 4;

/// The sizes to tune for, ascending.
std::vector<std::int64_t> batches_of(const Spec& spec, Operation operation, const TuneOptions& options) {
    constexpr std::int64_t kMostValues = std::int64_t{1} << 28;
    const std::int64_t most_rows = std::min(kMostValues / (spec.n_inputs + spec.n_outputs), kMostRowsPerLaunch);
    std::set<std::int64_t> sizes(options.rows.begin(), options.rows.end());
    if (sizes.empty()) {
        const auto usual = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(most_rows / 4)));
        for (const int bits : {14, operation == Operation::inference ? 20 : 18})
            sizes.insert(std::min(std::int64_t{1} << bits, usual));
    }
    if (sizes.size() > kMostBatches)
        fail(ErrorKind::argument, "cannot tune for {} sizes of batch; the limit is {}", sizes.size(), kMostBatches);
    for (const std::int64_t rows : sizes) {
        if (rows < 1 || rows > most_rows)
            fail(ErrorKind::argument, "cannot tune for {} rows; expected 1 to {}", rows, most_rows);
    }
    return {sizes.begin(), sizes.end()};
}

double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
}

class PassTuner {
public:
    PassTuner(const Engine& engine, const Config& config, Operation operation, const TuneOptions& options,
              Clock::time_point start)
        : engine_(*Access::state(engine)),
          spec_(*Access::state(config)),
          operation_(operation),
          options_(options),
          start_(start),
          batches_(batches_of(spec_, operation, options)),
          trials_(engine, config, operation, batches_, options.sample),
          search_({operation, spec_, engine_.architecture({}), engine_.units().choices(), batches_.size(),
                   earlier_winners()}) {}

    /// Tries no more candidates once so many seconds have passed since the start.
    Report run(double deadline) {
        // Earlier winners run whatever the time, as what this run keeps replaces them.
        const std::vector<Search::Entrant> first = search_.opening();
        Model standard = trials_.enter(first.front());
        trials_.expect_results_of(standard);
        time(standard, {});
        for (const Search::Entrant& entrant : std::span(first).subspan(1)) try_out(entrant);

        // A candidate seldom has more than two kernels that are new.
        const std::size_t at_once = std::max(std::thread::hardware_concurrency() / 2, 1U);
        std::vector<Search::Entrant> entrants = search_.next(at_once);
        for (; !entrants.empty() && seconds_since(start_) < deadline; entrants = search_.next(at_once)) {
            compile_side_by_side(entrants);
            for (const Search::Entrant& entrant : entrants) try_out(entrant);
        }
        return {{"pass", name_of(operation_)},
                {"finished", entrants.empty()},
                {"batches", keep_winners(standard)},
                {"candidates", tried_}};
    }

private:
    [[nodiscard]] std::vector<Candidate> earlier_winners() const {
        std::vector<Candidate> winners;
        for (const BatchSchedule& kept : engine_.tunings().schedules(operation_, spec_))
            winners.push_back(kept.candidate);
        return winners;
    }

    void compile_side_by_side(std::span<const Search::Entrant> entrants) const {
        if (engine_.backend().gpu() == nullptr) return;
        std::vector<Schedule> schedules;
        for (const Search::Entrant& entrant : entrants) schedules.push_back(entrant.schedule);
        try {
            std::ignore = engine_.build(engine_.units().requests(schedules), {}, false);
        } catch (const Error& error) {
            if (error.kind() != ErrorKind::compile) throw;  // The others are built, and its trial will report this one.
        }
    }

    void try_out(const Search::Entrant& entrant) {
        try {
            Model model = trials_.enter(entrant);
            const std::string problem = trials_.disagreement(model);
            if (problem.empty()) return time(model, entrant.candidate);
            report(engine_.log(), LogLevel::warning, "tuning passes over {}: {}", fmt::join(entrant.candidate, " "),
                   problem);
            list({{"choices", entrant.candidate}, {"problem", problem}});
        } catch (const Error& error) {
            // The planner only estimates registers, so ptxas may refuse a crowded block.
            if (error.kind() != ErrorKind::compile && error.kind() != ErrorKind::out_of_memory) throw;
            list({{"choices", entrant.candidate}, {"problem", error.what()}});
        }
    }

    void time(Model& model, const Candidate& candidate) {
        std::vector<double> seconds;
        Report microseconds = Report::array();
        for (std::size_t batch = 0; batch < batches_.size(); ++batch)
            microseconds.push_back(1e6 * seconds.emplace_back(trials_.seconds(model, batch)));
        search_.record(candidate, seconds);
        list({{"choices", candidate}, {"microseconds", microseconds}});
    }

    void list(Report trial) {
        tried_.push_back(std::move(trial));
        if (options_.progress)
            options_.progress({name_of(operation_), static_cast<int>(tried_.size()), seconds_since(start_)});
    }

    struct Final {
        Candidate winner;
        double default_seconds;
        double seconds;
    };

    /// The fastest of many was partly lucky, and the clock may have changed since. So it meets the default again.
    Final hold_final(Model& standard, std::size_t batch) const {
        constexpr double kWorthwhile = 0.98;
        const Candidate& leader = search_.fastest(batch);
        std::optional<Model> challenger;
        if (!leader.empty())
            challenger =
                trials_.enter({leader, engine_.units().schedule(operation_, spec_, engine_.architecture({}), leader)});
        std::array<Final, 3> rounds;
        for (Final& round : rounds) {
            const double usual = trials_.seconds(standard, batch);
            round = {leader, usual, challenger ? trials_.seconds(*challenger, batch) : usual};
        }
        std::ranges::sort(rounds, {}, [](const Final& round) { return round.seconds / round.default_seconds; });
        const Final& middle = rounds[rounds.size() / 2];
        if (middle.seconds < kWorthwhile * middle.default_seconds) return middle;
        return {{}, middle.default_seconds, middle.default_seconds};
    }

    Report keep_winners(Model& standard) const {
        Report results = Report::array();
        std::vector<TunedRange> ranges;
        for (std::size_t batch = 0; batch < batches_.size(); ++batch) {
            const auto [winner, default_seconds, seconds] = hold_final(standard, batch);
            // A call takes the winner of the size that is nearest to its own by ratio.
            const double product = batch == 0 ? 0 : static_cast<double>(batches_[batch - 1] * batches_[batch]);
            const auto from_rows = static_cast<std::int64_t>(std::ceil(std::sqrt(product)));
            if (ranges.empty() || ranges.back().candidate != winner) ranges.push_back({from_rows, winner});
            results.push_back({{"rows", batches_[batch]},
                               {"choices", winner},
                               {"default_us", 1e6 * default_seconds},
                               {"tuned_us", 1e6 * seconds}});
        }
        engine_.tunings().keep(operation_, spec_, ranges);
        return results;
    }

    const EngineState& engine_;
    const Spec& spec_;
    Operation operation_;
    const TuneOptions& options_;
    Clock::time_point start_;
    std::vector<std::int64_t> batches_;
    Trials trials_;
    Search search_;
    Report tried_ = Report::array();
};

void check_options(const Spec& spec, const TuneOptions& options) {
    if (operations_of(options.passes).empty()) fail(ErrorKind::argument, "no pass was named to tune");
    if (!(options.seconds > 0))
        fail(ErrorKind::argument, "cannot tune for {} seconds; expected more than 0", options.seconds);
    if (spec.n_outputs == 0) fail(ErrorKind::argument, "cannot tune a model that has no outputs");
    if (options.sample.size() % static_cast<std::size_t>(spec.n_inputs) != 0) {
        fail(ErrorKind::argument, "the sample has {} values, which are not whole rows of the model's {} inputs",
             options.sample.size(), spec.n_inputs);
    }
}

}  // namespace
}  // namespace detail

std::string Engine::tune(const Config& config, const TuneOptions& options) const {
    const auto start = detail::Clock::now();
    detail::check_options(*detail::Access::state(config), options);
    if (state_->units().is_debug())
        detail::fail(ErrorKind::argument,
                     "cannot tune kernels that are compiled for a debugger, as their times mislead");
    std::ignore = state_->processor("tuning");
    state_->compiler().check_writable();

    detail::Report passes = detail::Report::array();
    const std::vector<detail::Operation> operations = detail::operations_of(options.passes);
    for (const detail::Operation operation : operations) {
        // What one pass leaves of its share goes to those after it.
        const double spent = detail::seconds_since(start);
        const double share = (options.seconds - spent) / static_cast<double>(operations.size() - passes.size());
        passes.push_back(detail::PassTuner(*this, config, operation, options, start).run(spent + share));
    }
    return detail::report_text(
        {{"device", device_name()}, {"seconds", detail::seconds_since(start)}, {"passes", passes}});
}

}  // namespace kiln
