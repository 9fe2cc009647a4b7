// kiln bench: times, beside the hardware's floor and a baseline's figures.
#include "bench_tables.hpp"
#include "commands.hpp"
#include "configs.hpp"
#include "console.hpp"
#include "engines.hpp"
#include "floor.hpp"
#include "measure.hpp"
#include "measure_start.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <optional>

namespace kiln::cli {
namespace {

constexpr double kMib = 1 << 20;

void add_floor(Json& result, const Pass& pass, const Workload& workload, std::int64_t rows) {
    const Work work = least_work(workload, rows, &pass == &training);
    result[key(pass.floor, rows, "_work")] = {{"flops", work.flops},
                                              {"bytes", work.bytes},
                                              {"table_loads", work.table_loads},
                                              {"table_atomics", work.table_atomics}};
    if (const std::optional<double> seconds = floor_seconds(work, cell(result, "device")))
        result[key(pass.floor, rows, "_us")] = 1e6 * *seconds;
}

/// Says so, since such times do not compare with those of the default plans.
bool is_tuned(const Device& device, const Workload& workload, const Passes& passes) {
    const Json inspection = Json::parse(device.engine.inspect(workload.config, {.passes = passes}));
    const auto has_tuning = [&](const char* plan) {
        return inspection.contains(plan) && !inspection[plan].at("tuning").empty();
    };
    if (!has_tuning("plan") && !has_tuning("training_plan")) return false;
    log_line(LogLevel::info, fmt::format("{} runs tuned plans; --untuned times the default ones", workload.name));
    return true;
}

Json read_baseline(const std::string& file) {
    if (file.empty()) return Json::object();
    Json baseline = read_json(file);
    if (!baseline.is_object() || !std::all_of(baseline.begin(), baseline.end(), std::mem_fn(&Json::is_object))) {
        reject("{}: expected an object with each workload's figures under its name", file);
    }
    return baseline;
}

// The baseline's figures for a workload, unless they are known to be of another model or device.
Json comparable_figures(const Json& baseline, const std::string& name, const Json& result) {
    Json figures = baseline.value(name, Json::object());
    for (const char* fact : {"n_params", "device"}) {
        if (figures.contains(fact) && figures[fact] != result.at(fact)) {
            log_line(LogLevel::warning, fmt::format("{} is not compared: its {} is {}, and the baseline's is {}", name,
                                                    fact, cell(result, fact), cell(figures, fact)));
            return Json::object();
        }
    }
    return figures;
}

// A baseline gives a time once, as bench itself does, or once for each mode. Its targets are no mode.
std::optional<double> fastest(const Json& figures, const std::string& name) {
    std::optional<double> best;
    std::vector<Json> modes(1, figures);
    for (const auto& member : figures.items()) {
        if (member.key() != "target") modes.push_back(member.value());
    }
    for (const Json& mode : modes) {
        if (!mode.contains(name) || !mode[name].is_number()) continue;
        const auto time = mode[name].get<double>();
        if (time > 0) best = std::min(best.value_or(time), time);
    }
    return best;
}

// A time counts only if the result was right. Otherwise `problem` says what was wrong.
void record(Json& result, const Pass& pass, std::int64_t rows, double microseconds, const std::string& problem,
            const Json& figures) {
    const std::string time = key(pass.time, rows, "_us");
    result[time] = microseconds;
    if (!problem.empty()) {
        result["passed"] = false;
        print_error(problem);
    } else if (const std::optional<double> other = fastest(figures, time)) {
        result[key(pass.baseline, rows, "_us")] = *other;
        result[key(pass.speedup, rows)] = *other / microseconds;
    }
}

void add_inference(Json& result, const Workload& workload, const Measurement& measurement, const Json& figures) {
    result["tolerance"] = measurement.tolerance;
    result[inference.scratch] = static_cast<double>(measurement.scratch_bytes) / kMib;
    for (const auto& [rows, microseconds, error] : measurement.timings) {
        std::string problem;
        if (!(error <= measurement.tolerance)) {
            problem = fmt::format("{} at {} rows is wrong: {:.1e} from the cpu device, tolerance {:.1e}", workload.name,
                                  rows, error, measurement.tolerance);
        }
        record(result, inference, rows, microseconds, problem, figures);
        result[key("error", rows)] = error;
        add_floor(result, inference, workload, rows);
    }
}

void add_training(Json& result, const Workload& workload, std::int64_t rows, const StepTiming& timing,
                  const Json& figures) {
    std::string problem;
    const Json gradient = result.at("worst_gradient");
    if (!gradient.is_null() && (gradient.at("error").is_null() || gradient.at("error") > gradient.at("tolerance"))) {
        problem = fmt::format("{} is wrong: {} is {} from the reference, tolerance {}", workload.name,
                              cell(gradient, "name"), cell(gradient, "error"), cell(gradient, "tolerance"));
    }
    if (timing.skipped_steps > 0 || !(timing.last_loss < timing.first_loss)) {
        problem =
            fmt::format("{} at {} rows did not train: the loss went from {:.3g} to {:.3g}, and {} steps were skipped",
                        workload.name, rows, timing.first_loss, timing.last_loss, timing.skipped_steps);
    }
    record(result, training, rows, timing.microseconds, problem, figures);
    result[key("first_loss", rows)] = timing.first_loss;
    result[key("last_loss", rows)] = timing.last_loss;
    result[key("skipped_steps", rows)] = timing.skipped_steps;
    result[training.scratch] = static_cast<double>(timing.scratch_bytes) / kMib;
    add_floor(result, training, workload, rows);
}

void add_start_up(Json& result, const Passes& passes, const StartUps& times, const Json& figures) {
    const auto add = [&](const std::string& name, const StartUp& time) {
        if (passes.infer) result[name][inference.start_up] = time.inference;
        if (passes.train) result[name][training.start_up] = time.training;
        if (figures.contains(name) && figures[name].is_object()) result["baseline_" + name] = figures[name];
    };
    add("cold_start_ms", times.cold);
    add("warm_start_ms", times.warm);
}

EngineOptions options_like(const Flags& flags, const Device& device) {
    if (device.is_cpu) return {.device = "cpu"};
    return {.device = flags.device == "auto" ? "cuda" : flags.device, .debug = flags.debug};
}

std::vector<std::int64_t> row_counts(bool wanted, const BenchArguments& arguments, bool on_cpu, std::int64_t large) {
    if (!wanted) return {};
    if (!arguments.rows.empty()) return arguments.rows;
    if (on_cpu) return {1 << 10};
    return {large, 1 << 14};
}

}  // namespace

ExitStatus bench(const Flags& flags, const BenchArguments& arguments) {
    const std::vector<Workload> workloads = load_workloads(flags, arguments);
    const Json baseline = read_baseline(arguments.baseline);
    const Device device = open_device(flags);
    const std::string device_name = device.engine.device_name();
    const std::vector<std::int64_t> infer_rows = row_counts(arguments.passes.infer, arguments, device.is_cpu, 1 << 20);
    const std::vector<std::int64_t> train_rows = row_counts(arguments.passes.train, arguments, device.is_cpu, 1 << 18);

    Json results = Json::object();
    bool passed = true;
    for (const Workload& workload : workloads) {
        log_line(LogLevel::info,
                 fmt::format("timing {} ({} of {})", workload.name, results.size() + 1, workloads.size()));
        Json result = {{"device", device_name}, {"n_params", workload.config.n_params()}, {"passed", true}};
        const Json figures = comparable_figures(baseline, workload.name, result);
        const bool trains = arguments.passes.train && has_params_to_train(workload.config);
        const Passes passes = {.infer = arguments.passes.infer, .train = trains};
        try {
            if (arguments.rows.empty()) {
                const std::int64_t rows = row_counts(true, arguments, device.is_cpu, 0).back();
                add_start_up(result, passes,
                             measure_start_up(device.engine, options_like(flags, device), workload, passes, rows),
                             figures);
            }
        } catch (const Error& error) {
            if (error.kind() != ErrorKind::unavailable) throw;
            log_line(LogLevel::info, "start-up is not timed, as nothing can be compiled here");
        }
        result["tuned"] = is_tuned(device, workload, passes);  // It may load NVRTC, which start-up must pay for.
        if (!infer_rows.empty()) {
            add_inference(result, workload, measure_inference(device.engine, workload, infer_rows, flags.seed),
                          figures);
        }
        if (trains) result["worst_gradient"] = worst_gradient(device.engine, workload.config, flags.seed);
        for (const std::int64_t rows : train_rows) {
            if (!trains) break;
            add_training(result, workload, rows, measure_training(device.engine, workload, rows, flags.seed), figures);
        }
        passed = passed && result.at("passed").get<bool>();
        results[workload.name] = std::move(result);
    }

    // With --json the tables go with the progress, so that one run serves both a script and its reader.
    std::string tables;
    for (const std::int64_t rows : infer_rows) tables += format_times(results, inference, rows, device_name);
    for (const std::int64_t rows : train_rows) tables += format_times(results, training, rows, device_name);
    if (arguments.passes.infer) tables += format_costs(results, inference);
    if (arguments.passes.train) tables += format_costs(results, training);
    write_text(flags.json ? stderr : stdout, tables);
    if (flags.json) print_json(results);
    return passed ? ExitStatus::done : ExitStatus::failed;
}

}  // namespace kiln::cli
