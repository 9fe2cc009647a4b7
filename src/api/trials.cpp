#include "api/trials.hpp"

#include "base/access.hpp"
#include "base/digest.hpp"
#include "reference/check_case.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

namespace kiln::detail {
namespace {

constexpr reference::Recipe kRecipe{1337};

std::vector<float> random_signal(std::int64_t count) {
    std::vector<float> values(static_cast<std::size_t>(count));
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = kRecipe.signed_value(kRecipe.kSignalStream, i);
    return values;
}

Buffer room_for(const Engine& engine, std::int64_t floats) {
    return {engine, static_cast<std::size_t>(floats) * sizeof(float)};
}

std::string digest_of(std::span<const float> values) {
    return digest({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

/// Nearly as many, but no multiple of a tile.
std::int64_t ragged(std::int64_t rows) {
    return (rows - 1) | 1;
}

std::vector<double> widened(std::span<const float> values) {
    return {values.begin(), values.end()};
}

}  // namespace

/// The data of `Engine::check`, for a few rows.
struct Trials::Case {
    std::vector<float> params;
    std::vector<float> input;
    std::vector<float> output_gradient = {};
    std::vector<float> direction = {};
    double tolerance = 0;

    static Case of(const Spec& spec, Operation operation) {
        constexpr std::int64_t kRows = 251;  // A prime, so that a row in the wrong place shows when they are repeated.
        if (operation == Operation::inference) {
            auto data = reference::make_check_case(spec, kRows, kRecipe.seed);
            return {.params = std::move(data.params), .input = data.input, .tolerance = data.tolerance};
        }
        if (operation == Operation::training) {
            auto data = reference::make_gradient_case(spec, kRows, kRecipe.seed);
            return {std::move(data.params), data.input, data.output_gradient, {}, data.tolerance};
        }
        auto data = reference::make_second_case(spec, kRows, kRecipe.seed);
        return {std::move(data.params), data.input, data.output_gradient, data.direction, data.tolerance};
    }
};

Trials::Trials(const Engine& engine, const Config& config, Operation operation, std::vector<std::int64_t> batches,
               std::span<const float> sample)
    : Trials(engine, config, operation, std::move(batches), sample, Case::of(*Access::state(config), operation)) {}

Trials::Trials(const Engine& engine, const Config& config, Operation operation, std::vector<std::int64_t> batches,
               std::span<const float> sample, const Case& checked)
    : engine_(engine),
      config_(config),
      spec_(*Access::state(config_)),
      operation_(operation),
      batches_(std::move(batches)),
      tolerance_(checked.tolerance),
      params_(engine, checked.params),
      checked_{repeated(checked.input, spec_.n_inputs), repeated(checked.output_gradient, spec_.n_outputs),
               repeated(checked.direction, spec_.n_inputs)},
      timed_{sample.empty() ? Buffer(engine, reference::make_input(spec_, batches_.back(), kRecipe))
                            : repeated(sample, spec_.n_inputs),
             repeated(random_signal(std::ssize(checked.output_gradient)), spec_.n_outputs),
             repeated(random_signal(std::ssize(checked.direction)), spec_.n_inputs)},
      output_(room_for(engine, batches_.back() * spec_.n_outputs)),
      input_gradient_(room_for(engine, operation == Operation::inference ? 0 : batches_.back() * spec_.n_inputs)),
      param_gradients_(room_for(engine, operation == Operation::inference ? 0 : spec_.n_params)) {}

Buffer Trials::repeated(std::span<const float> values, int columns) const {
    std::vector<float> all(values.empty() ? 0 : static_cast<std::size_t>(batches_.back() * columns));
    for (std::size_t first = 0; first < all.size(); first += values.size())
        std::copy_n(values.data(), std::min(values.size(), all.size() - first), &all[first]);
    return {engine_, all};
}

Model Trials::enter(const Search::Entrant& entrant) const {
    const Scheduler scheduler = [entrant, engine = Access::state(engine_).get()](Operation operation,
                                                                                 const Spec& spec) {
        const bool is_tried = operation == entrant.schedule.operation;
        return for_any_batch(is_tried ? entrant.schedule
                                      : engine->units().schedule(operation, spec, engine->architecture({})));
    };
    auto model = Access::wrap<Model>(std::make_shared<ModelState>(engine_, config_, params_.data<float>(), scheduler));
    model.prepare({.passes = {.infer = operation_ == Operation::inference,
                              .backward = operation_ == Operation::training,
                              .second = operation_ == Operation::second_order},
                   .own_gradients = true,
                   .max_rows = batches_.back()});
    return model;
}

void Trials::call(Model& model, const Rows& rows, std::int64_t first, std::int64_t count, bool every_result) const {
    const auto view = [&](const Buffer& buffer, int columns) -> View {
        return {buffer.data<float>() + first * columns, count, columns};
    };
    const View input = view(rows.input, spec_.n_inputs);
    const View output = view(output_, spec_.n_outputs);
    if (operation_ == Operation::inference) return model.infer(input, output);

    const View signal = view(rows.output_gradient, spec_.n_outputs);
    const View of_input = every_result || spec_.n_params == 0 ? view(input_gradient_, spec_.n_inputs) : View{};
    auto* of_params = param_gradients_.data<float>();
    if (operation_ == Operation::training)
        return model.backward(input, signal, {.input_gradient = of_input, .param_gradients = of_params});
    model.backward_backward(
        input, signal, view(rows.direction, spec_.n_inputs),
        {.input_gradient = of_input, .param_gradients = of_params, .output_tangent = every_result ? output : View{}});
}

Trials::Results Trials::results_on(Model& model, const Rows& rows, std::int64_t count) const {
    Results results;
    const bool has_gradients = operation_ != Operation::inference;
    const std::tuple<std::vector<float>&, const Buffer&, std::int64_t> parts[] = {
        {results.output, output_, operation_ == Operation::training ? 0 : count * spec_.n_outputs},
        {results.input_gradient, input_gradient_, has_gradients ? count * spec_.n_inputs : 0},
        {results.param_gradients, param_gradients_, has_gradients ? spec_.n_params : 0}};
    // What a candidate leaves unwritten must not pass for being the last one's result.
    for (const auto& [values, buffer, floats] : parts) {
        values.assign(static_cast<std::size_t>(floats), std::numeric_limits<float>::quiet_NaN());
        if (floats != 0)
            Access::state(engine_)->backend().upload(buffer.data(), values.data(), std::span(values).size_bytes(),
                                                     nullptr);
    }
    call(model, rows, 0, count, true);
    for (const auto& [values, buffer, floats] : parts) buffer.download(values);
    return results;
}

Trials::Results Trials::results(Model& model, std::int64_t count) const {
    Results results = results_on(model, checked_, count);
    if (spec_.deterministic) {
        const Results timed = results_on(model, timed_, count);
        results.digest_of_timed =
            digest_of(timed.output) + digest_of(timed.input_gradient) + digest_of(timed.param_gradients);
    }
    return results;
}

void Trials::expect_results_of(Model& model) {
    expected_.clear();
    for (const std::int64_t rows : batches_) expected_.push_back(results(model, ragged(rows)));
}

std::string Trials::disagreement(Model& model) const {
    for (std::size_t batch = 0; batch < batches_.size(); ++batch) {
        const std::int64_t rows = ragged(batches_[batch]);
        const Results got = results(model, rows);
        const Results& want = expected_[batch];
        std::vector<reference::PartError> errors = {
            {"outputs", "", reference::output_error(spec_, got.output, widened(want.output))},
            {"input gradients", "", reference::relative_error(got.input_gradient, widened(want.input_gradient))}};
        if (!want.param_gradients.empty()) {
            std::ranges::move(reference::param_errors(spec_, got.param_gradients, widened(want.param_gradients)),
                              std::back_inserter(errors));
        }
        for (const auto& [part, block, error] : errors) {
            if (error <= tolerance_) continue;
            return fmt::format("at {} rows its {} differ from the default plan's by {:.1e}; the tolerance is {:.1e}",
                               rows, block.empty() ? part : "gradients of " + block, error, tolerance_);
        }
        if (got.digest_of_timed != want.digest_of_timed)
            return fmt::format("at {} rows it would change a deterministic model's bits", rows);
    }
    return {};
}

double Trials::seconds(Model& model, std::size_t batch) const {
    constexpr double kRunSeconds = 2e-3;  // Far longer than events can resolve.
    constexpr double kMostCalls = 200;
    const std::int64_t rows = batches_[batch];
    // Small batches take turns among the rows, or they would find all their grid entries in the cache.
    const std::int64_t windows = batches_.back() / rows;
    std::int64_t window = 0;
    const auto run = [&](int calls) {
        const auto work = [&] {
            for (int i = 0; i < calls; ++i) call(model, timed_, window++ % windows * rows, rows, false);
        };
        return engine_.time(work) / calls;
    };
    const auto calls = static_cast<int>(std::clamp(kRunSeconds / run(1), 1.0, kMostCalls));
    std::array<double, 5> runs = {};
    for (double& each : runs) each = run(calls);
    std::ranges::sort(runs);
    return runs[runs.size() / 2];
}

}  // namespace kiln::detail
