// A device against the double-precision reference.
#include <kiln/kiln.hpp>

#include "api/engine_state.hpp"
#include "base/access.hpp"
#include "base/fail.hpp"
#include "reference/check_case.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <limits>

namespace kiln {
namespace {

using Json = nlohmann::ordered_json;
using detail::Plan;
using detail::Schedule;
using detail::Spec;
namespace reference = detail::reference;

/// A quarter more than any stage takes in one round, and a multiple of no tile.
std::int64_t rows_past_one_wave(const std::vector<Schedule>& schedules, const detail::Processor& processor) {
    constexpr int kMostResidentThreads = 2048;
    int threads = 0;
    for (const Schedule& schedule : schedules) {
        const Plan& plan = schedule.main_plan();
        for (const detail::AnyStage& stage : plan.stages)
            threads = std::max(
                threads, plan.kind == detail::PlanKind::encoding ? kMostResidentThreads : shape_of(stage).threads);
    }
    return std::int64_t{processor.sm_count()} * threads * 5 / 4 + 37;
}

std::vector<float> download_floats(const Buffer& buffer) {
    std::vector<float> values(buffer.bytes() / sizeof(float));
    buffer.download(values);
    return values;
}

class Checker {
public:
    Checker(const Engine& engine, const Config& config, std::int64_t rows, std::uint32_t seed, Json& report)
        : engine_(engine),
          spec_(*detail::Access::state(config)),
          model_(engine, config),
          rows_(rows),
          seed_(seed),
          report_(report) {}

    void check_outputs() {
        const auto data = reference::make_check_case(spec_, rows_, seed_);
        model_.set_params(data.params);
        const Buffer input(engine_, data.input);
        const Buffer output = poisoned(spec_.n_outputs);
        model_.infer(view(input, spec_.n_inputs), view(output, spec_.n_outputs));
        report_.update(verdict(reference::output_error(spec_, download_floats(output), data.expected), data.tolerance));
    }

    void check_backward() {
        const auto data = reference::make_gradient_case(spec_, rows_, seed_);
        model_.set_params(data.params);
        const Buffer input(engine_, data.input);
        const Buffer signal(engine_, data.output_gradient);
        const Buffer of_input = poisoned(spec_.n_inputs);
        model_.backward(view(input, spec_.n_inputs), view(signal, spec_.n_outputs),
                        {.input_gradient = view(of_input, spec_.n_inputs)});
        compare_params("backward", data.expected.params, data.tolerance);
        compare("backward: input", of_input, data.expected.input, data.tolerance);
    }

    void check_normals() {
        if (spec_.n_outputs == 0) return;
        const auto column = static_cast<int>(seed_ % static_cast<std::uint32_t>(spec_.n_outputs));
        const auto data = reference::make_normal_case(spec_, rows_, seed_, column);
        model_.set_params(data.params);
        const Buffer input(engine_, data.input);
        const Buffer output = poisoned(spec_.n_outputs);
        const Buffer of_input = poisoned(spec_.n_inputs);
        model_.infer_with_gradient(view(input, spec_.n_inputs), view(output, spec_.n_outputs),
                                   view(of_input, spec_.n_inputs), {.output_column = column});
        compare("with gradient: output", output, data.output, reference::output_tolerance(spec_));
        compare("with gradient: input", of_input, data.input_gradient, data.tolerance);
    }

    /// First without the first-order term, which could hide an error in the other.
    void check_second() {
        const auto data = reference::make_second_case(spec_, rows_, seed_);
        model_.set_params(data.params);
        const Buffer input(engine_, data.input);
        const Buffer signal(engine_, data.output_gradient);
        const Buffer direction(engine_, data.direction);
        const auto run = [&](const std::string& pass, const View& first_order,
                             const reference::ExactSecondGradients& expected) {
            const Buffer of_input = poisoned(spec_.n_inputs);
            const Buffer tangent = poisoned(spec_.n_outputs);
            model_.backward_backward(view(input, spec_.n_inputs), view(signal, spec_.n_outputs),
                                     view(direction, spec_.n_inputs),
                                     {.input_gradient = view(of_input, spec_.n_inputs),
                                      .output_tangent = view(tangent, spec_.n_outputs),
                                      .first_order = first_order});
            compare_params(pass, expected.params, data.tolerance);
            compare(pass + ": input", of_input, expected.input, data.tolerance);
            compare(pass + ": output tangent", tangent, expected.output_tangent, data.tolerance);
        };
        run("second", {}, data.expected);
        const Buffer first_order(engine_, data.first_order);
        run("second and first", view(first_order, spec_.n_outputs), data.expected_with_first_order);
    }

    void check_step() {
        Trainer trainer(model_);
        const auto data = reference::make_loss_case(spec_, rows_, seed_);
        if (!data) {
            return fail_check(
                "the loss needs positive outputs, which this model does not give, so no step could be compared; "
                "give it an output_activation such as Exponential");
        }
        model_.set_params(data->params);
        const Buffer input(engine_, data->input);
        const Buffer target(engine_, data->target);
        trainer.step(view(input, spec_.n_inputs), view(target, spec_.n_outputs), {.optimize = false});
        compare("step: loss", std::vector{static_cast<float>(trainer.loss())}, std::vector{data->expected.loss},
                data->loss_tolerance);
        compare_params("step", data->expected.params, data->tolerance);
    }

    void fail_check(const char* problem) {
        report_["passed"] = false;
        report_["problem"] = problem;
    }

private:
    /// NaN, so that an element that is never written fails.
    [[nodiscard]] Buffer poisoned(int columns) const {
        return {engine_,
                std::vector(static_cast<std::size_t>(rows_ * columns), std::numeric_limits<float>::quiet_NaN())};
    }

    [[nodiscard]] View view(const Buffer& buffer, int columns) const { return {buffer.data<float>(), rows_, columns}; }

    Json verdict(double error, double tolerance) {
        if (!(error <= tolerance)) report_["passed"] = false;
        return {{"error", error}, {"tolerance", tolerance}};
    }

    void add_gradient(Json entry, double error, double tolerance) {
        entry.update(verdict(error, tolerance));
        report_["gradients"].push_back(std::move(entry));
    }

    void compare(const std::string& name, std::span<const float> got, std::span<const double> want, double tolerance) {
        if (!want.empty()) add_gradient({{"name", name}}, reference::relative_error(got, want), tolerance);
    }

    void compare(const std::string& name, const Buffer& got, std::span<const double> want, double tolerance) {
        compare(name, download_floats(got), want, tolerance);
    }

    void compare_params(const std::string& pass, std::span<const double> want, double tolerance) {
        for (const auto& [part, block, error] : reference::param_errors(spec_, model_.gradients(), want))
            add_gradient({{"name", fmt::format("{}: {}", pass, part)}, {"worst_block", block}}, error, tolerance);
    }

    const Engine& engine_;
    const Spec& spec_;
    Model model_;
    std::int64_t rows_;
    std::uint32_t seed_;
    Json& report_;
};

}  // namespace

std::string Engine::check(const Config& config, const CheckOptions& options) const {
    constexpr std::int64_t kMostValues = std::int64_t{1} << 31;
    const Spec& spec = *detail::Access::state(config);
    const Passes& passes = options.passes;
    const std::int64_t most_rows = kMostValues / (spec.n_inputs + spec.n_outputs);
    if (options.rows < 0 || options.rows > most_rows) {
        detail::fail(ErrorKind::argument, "cannot check {} rows; expected 0 (automatic) to {}", options.rows,
                     most_rows);
    }
    if (!passes.infer && !passes.train && !passes.backward && !passes.second)
        detail::fail(ErrorKind::argument, "no pass was named to check");

    Json report = {{"device", device_name()}, {"plan", "reference"}};
    std::int64_t rows = 4133;
    const detail::Processor* processor = state_->backend().processor();
    if (processor != nullptr) rows = rows_past_one_wave(state_->schedules(spec, {.passes = passes}), *processor);
    rows = options.rows != 0 ? options.rows : std::min(rows, most_rows);
    if (processor != nullptr)
        report["plan"] = name_of(state_->schedules(spec, {.passes = passes}, rows).front().main_plan().kind);
    report["rows"] = rows;
    report["passed"] = true;

    Checker checker(*this, config, rows, options.seed, report);
    if (passes.infer) checker.check_outputs();
    if (passes.backward) {
        checker.check_backward();
        checker.check_normals();
    }
    if (passes.second) checker.check_second();
    if (passes.train) checker.check_step();
    if (spec.n_outputs == 0) checker.fail_check("the model has no outputs to compare");
    return report.dump(2);
}

}  // namespace kiln
