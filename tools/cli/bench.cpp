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

// The name of a figure at some row count, as in `infer_20_us` for 2^20 rows.
std::string key(std::string_view figure, std::int64_t rows, std::string_view unit = "") {
    const auto count = static_cast<std::uint64_t>(rows);
    if (std::has_single_bit(count)) return fmt::format("{}_{}{}", figure, std::countr_zero(count), unit);
    return fmt::format("{}_{}_rows{}", figure, rows, unit);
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
std::optional<double> fastest(const Json& figures, const std::string& figure) {
    std::optional<double> best;
    for (const Json& mode : {figures, figures.value("jit", Json()), figures.value("offline", Json())}) {
        if (!mode.contains(figure) || !mode[figure].is_number()) continue;
        const auto time = mode[figure].get<double>();
        if (time > 0) best = std::min(best.value_or(time), time);
    }
    return best;
}

Json describe(const Workload& workload, const Measurement& measurement, const std::string& device,
              const Json& baseline) {
    Json result = {{"device", device},
                   {"n_params", workload.config.n_params()},
                   {"tolerance", measurement.tolerance},
                   {"passed", true}};
    const Json figures = comparable_figures(baseline, workload.name, result);
    const auto card = std::ranges::find(cards, device, &Card::name);
    for (const auto& [rows, microseconds, error] : measurement.timings) {
        result[key("infer", rows, "_us")] = microseconds;
        result[key("error", rows)] = error;
        if (card != cards.end()) {
            result[key("floor", rows, "_us")] =
                floor_microseconds(*card, workload.config, measurement.flops_per_row, rows);
        }
        if (!(error <= measurement.tolerance)) {
            result["passed"] = false;
            print_error(fmt::format("{} at {} rows is wrong: {:.1e} from the cpu device, tolerance {:.1e}",
                                    workload.name, rows, error, measurement.tolerance));
        } else if (const std::optional<double> other = fastest(figures, key("infer", rows, "_us"))) {
            result[key("baseline", rows, "_us")] = *other;
            result[key("speedup", rows)] = *other / microseconds;
        }
    }
    return result;
}

std::string format_results(const Json& results, std::int64_t rows, const std::string& device) {
    Table table = {{"workload", "kiln", "floor", "baseline", "speed-up", "error"}};
    double log_speedups = 0;
    int compared = 0;
    for (const auto& item : results.items()) {
        const Json& result = item.value();
        const auto shown = [&](const std::string& figure, std::string_view format) {
            return result.contains(figure) ? fmt::format(fmt::runtime(format), result[figure].get<double>()) : "-";
        };
        table.push_back({item.key(), shown(key("infer", rows, "_us"), "{:.1f}"),
                         shown(key("floor", rows, "_us"), "{:.1f}"), shown(key("baseline", rows, "_us"), "{:.1f}"),
                         shown(key("speedup", rows), "{:.2f}x"), shown(key("error", rows), "{:.1e}")});
        if (result.contains(key("speedup", rows))) {
            log_speedups += std::log(result[key("speedup", rows)].get<double>());
            ++compared;
        }
    }
    std::string text =
        fmt::format("Inference of {} rows on {}, in microseconds a call\n{}", rows, device, format_table(table));
    if (compared > 0) {
        text += fmt::format("Geometric mean of {} speed-ups: {:.2f}x\n", compared, std::exp(log_speedups / compared));
    }
    return text;
}

std::vector<std::int64_t> default_row_counts(bool on_cpu) {
    if (on_cpu) return {1 << 10};
    return {1 << 20, 1 << 14};
}

}  // namespace

ExitStatus bench(const Flags& flags, const BenchArguments& arguments) {
    const std::vector<Workload> workloads = load_workloads(flags, arguments);
    const Json baseline = read_baseline(arguments.baseline);
    const Device device = open_device(flags);
    const std::string device_name = device.engine.device_name();
    const std::vector<std::int64_t> row_counts =
        arguments.rows.empty() ? default_row_counts(device.is_cpu) : arguments.rows;

    Json results = Json::object();
    bool passed = true;
    for (const Workload& workload : workloads) {
        log_line(LogLevel::info,
                 fmt::format("timing {} ({} of {})", workload.name, results.size() + 1, workloads.size()));
        const Measurement measurement = measure(device.engine, workload, row_counts, flags.seed);
        results[workload.name] = describe(workload, measurement, device_name, baseline);
        passed = passed && results[workload.name].at("passed").get<bool>();
    }

    // With --json the tables go with the progress, so that one run serves both a script and its reader.
    for (const std::int64_t rows : row_counts) {
        fmt::print(flags.json ? stderr : stdout, "\n{}", format_results(results, rows, device_name));
    }
    if (flags.json) print_json(results);
    return passed ? ExitStatus::done : ExitStatus::failed;
}

}  // namespace kiln::cli
