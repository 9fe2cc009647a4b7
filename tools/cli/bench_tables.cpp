#include "bench_tables.hpp"

#include <nlohmann/json.hpp>

#include <bit>
#include <cmath>

namespace kiln::cli {

const Pass inference = {"Inference", "infer", "baseline", "speedup", "floor", "inference", "scratch_mib", {"error"}};
const Pass training = {"A training step", "train",    "train_baseline",    "train_speedup",
                       "train_floor",     "training", "train_scratch_mib", {"first_loss", "last_loss"}};

std::string key(std::string_view name, std::int64_t rows, std::string_view unit) {
    const auto count = static_cast<std::uint64_t>(rows);
    if (std::has_single_bit(count)) return fmt::format("{}_{}{}", name, std::countr_zero(count), unit);
    return fmt::format("{}_{}_rows{}", name, rows, unit);
}

std::string format_times(const Json& results, const Pass& pass, std::int64_t rows, const std::string& device) {
    Table table = {{"workload", "kiln", "floor", "baseline", "speed-up"}};
    table.front().insert(table.front().end(), pass.evidence.begin(), pass.evidence.end());
    const std::string speedup = key(pass.speedup, rows);
    double log_speedups = 0;
    int compared = 0;
    for (const auto& item : results.items()) {
        const Json& result = item.value();
        table.push_back({item.key(), figure(result, key(pass.time, rows, "_us"), "{:.1f}"),
                         figure(result, key(pass.floor, rows, "_us"), "{:.1f}"),
                         figure(result, key(pass.baseline, rows, "_us"), "{:.1f}"),
                         figure(result, speedup, "{:.2f}x")});
        for (const std::string_view name : pass.evidence)
            table.back().push_back(figure(result, key(name, rows), "{:.1e}"));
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

std::string format_costs(const Json& results, const Pass& pass) {
    Table table = {{"workload", "cold", "baseline", "warm", "baseline", "scratch"}};
    for (const auto& item : results.items()) {
        table.push_back({item.key()});
        for (const char* name :
             {"cold_start_ms", "baseline_cold_start_ms", "warm_start_ms", "baseline_warm_start_ms"}) {
            table.back().push_back(
                figure(item.value().value(name, Json::object()), std::string(pass.start_up), "{:.1f}"));
        }
        table.back().push_back(figure(item.value(), std::string(pass.scratch), "{:.1f}"));
    }
    return fmt::format("\n{}: milliseconds to the first result, and MiB of scratch\n{}", pass.title,
                       format_table(table));
}

}  // namespace kiln::cli
