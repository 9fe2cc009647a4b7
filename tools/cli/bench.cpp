// kiln bench: times, beside the hardware's floor and a baseline's figures.
#include "commands.hpp"
#include "console.hpp"
#include "engines.hpp"
#include "measure.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>

namespace kiln::cli {
namespace {

/// Measured rates, which lie below the data sheet's.
struct Card {
    std::string_view name;
    double fp16_flops;
    double bytes_a_second;
};

constexpr std::array<Card, 1> cards = {{{"NVIDIA H100 80GB HBM3", 800e12, 3.0e12}}};

/// What a pass's figures are called.
struct Pass {
    std::string_view title;
    std::string_view time;
    std::string_view baseline;
    std::string_view speedup;
    std::vector<std::string_view> evidence;  ///< That the timed calls did their work.
};

const Pass inference = {"Inference", "infer", "baseline", "speedup", {"error"}};
const Pass training = {"A training step", "train", "train_baseline", "train_speedup", {"first_loss", "last_loss"}};

// The name of a figure at some row count, as in `infer_20_us` for 2^20 rows.
std::string key(std::string_view name, std::int64_t rows, std::string_view unit = "") {
    const auto count = static_cast<std::uint64_t>(rows);
    if (std::has_single_bit(count)) return fmt::format("{}_{}{}", name, std::countr_zero(count), unit);
    return fmt::format("{}_{}_rows{}", name, rows, unit);
}

// The matrix products at the card's full rate, or moving the inputs and outputs if that takes longer.
double floor_microseconds(const Card& card, const Config& config, double flops_per_row, std::int64_t rows) {
    const double bytes_per_row = 4.0 * (config.n_input_dims() + config.n_output_dims());
    return static_cast<double>(rows) * 1e6 *
           std::max(flops_per_row / card.fp16_flops, bytes_per_row / card.bytes_a_second);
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
    for (const Json& mode : {figures, figures.value("jit", Json()), figures.value("offline", Json())}) {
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
    const auto card = std::ranges::find(cards, cell(result, "device"), &Card::name);
    for (const auto& [rows, microseconds, error] : measurement.timings) {
        std::string problem;
        if (!(error <= measurement.tolerance)) {
            problem = fmt::format("{} at {} rows is wrong: {:.1e} from the cpu device, tolerance {:.1e}", workload.name,
                                  rows, error, measurement.tolerance);
        }
        record(result, inference, rows, microseconds, problem, figures);
        result[key("error", rows)] = error;
        if (card != cards.end()) {
            result[key("floor", rows, "_us")] =
                floor_microseconds(*card, workload.config, measurement.flops_per_row, rows);
        }
    }
}

void add_training(Json& result, const Workload& workload, std::int64_t rows, const StepTiming& timing,
                  const Json& figures) {
    std::string problem;
    if (timing.skipped_steps > 0 || !(timing.last_loss < timing.first_loss)) {
        problem =
            fmt::format("{} at {} rows did not train: the loss went from {:.3g} to {:.3g}, and {} steps were skipped",
                        workload.name, rows, timing.first_loss, timing.last_loss, timing.skipped_steps);
    }
    record(result, training, rows, timing.microseconds, problem, figures);
    result[key("first_loss", rows)] = timing.first_loss;
    result[key("last_loss", rows)] = timing.last_loss;
    result[key("skipped_steps", rows)] = timing.skipped_steps;
}

std::string format_results(const Json& results, const Pass& pass, std::int64_t rows, const std::string& device) {
    Table table = {{"workload", "kiln", "baseline", "speed-up"}};
    table.front().insert(table.front().end(), pass.evidence.begin(), pass.evidence.end());
    const bool has_floor = &pass == &inference;
    if (has_floor) table.front().emplace_back("floor");
    const std::string speedup = key(pass.speedup, rows);
    double log_speedups = 0;
    int compared = 0;
    for (const auto& item : results.items()) {
        const Json& result = item.value();
        table.push_back({item.key(), figure(result, key(pass.time, rows, "_us"), "{:.1f}"),
                         figure(result, key(pass.baseline, rows, "_us"), "{:.1f}"),
                         figure(result, speedup, "{:.2f}x")});
        for (const std::string_view name : pass.evidence)
            table.back().push_back(figure(result, key(name, rows), "{:.1e}"));
        if (has_floor) table.back().push_back(figure(result, key("floor", rows, "_us"), "{:.1f}"));
        if (result.contains(speedup)) {
            log_speedups += std::log(result[speedup].get<double>());
            ++compared;
        }
    }
    std::string text =
        fmt::format("\n{} of {} rows on {}, in microseconds a call\n{}", pass.title, rows, device, format_table(table));
    if (compared > 0) {
        text += fmt::format("Geometric mean of {} speed-ups: {:.2f}x\n", compared, std::exp(log_speedups / compared));
    }
    return text;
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
        if (!infer_rows.empty()) {
            add_inference(result, workload, measure_inference(device.engine, workload, infer_rows, flags.seed),
                          figures);
        }
        for (const std::int64_t rows : train_rows) {
            if (workload.config.n_params() == 0) break;  // There is nothing to train.
            add_training(result, workload, rows, measure_training(device.engine, workload, rows, flags.seed), figures);
        }
        passed = passed && result.at("passed").get<bool>();
        results[workload.name] = std::move(result);
    }

    // With --json the tables go with the progress, so that one run serves both a script and its reader.
    std::string tables;
    for (const std::int64_t rows : infer_rows) tables += format_results(results, inference, rows, device_name);
    for (const std::int64_t rows : train_rows) tables += format_results(results, training, rows, device_name);
    fmt::print(flags.json ? stderr : stdout, "{}", tables);
    if (flags.json) print_json(results);
    return passed ? ExitStatus::done : ExitStatus::failed;
}

}  // namespace kiln::cli
