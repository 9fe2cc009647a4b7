// Runs the tuner's candidates for one pass: checks each against the planner's own schedule, and times it.
#pragma once

#include <kiln/kiln.hpp>

#include "api/model_state.hpp"
#include "schedule/search.hpp"

#include <span>

namespace kiln::detail {

class Trials {
public:
    /// `batches` ascend. `sample` holds dense rows to time on, or is empty.
    Trials(const Engine& engine, const Config& config, Operation operation, std::vector<std::int64_t> batches,
           std::span<const float> sample);

    /// A prepared model that runs this schedule, on the parameters that all of them share.
    [[nodiscard]] Model enter(const Search::Entrant& entrant) const;

    /// Takes this model's results as the right ones.
    void expect_results_of(Model& model);

    /// How the model's results differ from those, by more than rounding explains. Empty if they do not.
    [[nodiscard]] std::string disagreement(Model& model) const;

    /// Of one call. It is the median of several runs.
    [[nodiscard]] double seconds(Model& model, std::size_t batch) const;

private:
    /// As many rows as the largest batch has. A pass leaves empty what it does not read.
    struct Rows {
        Buffer input;
        Buffer output_gradient;
        Buffer direction;
    };

    struct Results {
        std::vector<float> output = {};  ///< The tangents, in a second-order pass.
        std::vector<float> input_gradient = {};
        std::vector<float> param_gradients = {};
        std::string digest_of_timed = {};  ///< For a deterministic model: of all three, on the rows that are timed.
    };

    struct Case;

    Trials(const Engine& engine, const Config& config, Operation operation, std::vector<std::int64_t> batches,
           std::span<const float> sample, const Case& checked);

    [[nodiscard]] Buffer repeated(std::span<const float> values, int columns) const;
    void call(Model& model, const Rows& rows, std::int64_t first, std::int64_t count, bool every_result) const;
    [[nodiscard]] Results results_on(Model& model, const Rows& rows, std::int64_t count) const;
    [[nodiscard]] Results results(Model& model, std::int64_t count) const;

    Engine engine_;
    Config config_;
    const Spec& spec_;
    Operation operation_;
    std::vector<std::int64_t> batches_;
    double tolerance_;
    Buffer params_;
    Rows checked_;  ///< They keep clear of kinks, where plans that round differently may rightly differ.
    Rows timed_;
    Buffer output_;
    Buffer input_gradient_;
    Buffer param_gradients_;
    std::vector<Results> expected_;  ///< For each batch.
};

}  // namespace kiln::detail
