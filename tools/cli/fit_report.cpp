#include "fit_report.hpp"

#include "plot.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

namespace kiln::cli {
namespace {

/// The reports of one variant's seeds.
struct SeedGroup {
    std::string variant;
    std::vector<Json> results = {};
};

std::vector<SeedGroup> by_variant(std::span<const FitRun> runs, const Json& results) {
    std::vector<SeedGroup> groups;
    for (const Json& result : results) {
        const std::string& variant = runs[result.at("run").get<std::size_t>() - 1].variant;
        if (groups.empty() || groups.back().variant != variant) groups.push_back({variant});
        groups.back().results.push_back(result);
    }
    return groups;
}

double number_at(const Json& object, const std::string& key) {
    return object.at(key).is_number() ? object[key].get<double>() : std::numeric_limits<double>::quiet_NaN();
}

double mean_of(const SeedGroup& group, const std::string& key) {
    double sum = 0;
    for (const Json& result : group.results) sum += number_at(result, key);
    return sum / static_cast<double>(group.results.size());
}

/// That of a sample.
double deviation_of(const SeedGroup& group, const std::string& key) {
    const double mean = mean_of(group, key);
    double squares = 0;
    for (const Json& result : group.results) squares += std::pow(number_at(result, key) - mean, 2);
    return std::sqrt(squares / static_cast<double>(group.results.size() - 1));
}

struct ErrorColumn {
    std::string heading;
    std::string key;
    std::string_view format;
};

std::vector<ErrorColumn> error_columns(const FitArguments& arguments) {
    const ErrorColumn own =
        arguments.image.empty() ? ErrorColumn{"MSE", "mse", "{:.2e}"} : ErrorColumn{"PSNR", "psnr", "{:.2f} dB"};
    if (arguments.holdout == 0) return {own};
    return {own, {"held-out", "held_out_" + own.key, own.format}};
}

Table table_of_runs(const FitArguments& arguments, const Json& results, bool has_numbered_files) {
    const std::vector<ErrorColumn> errors = error_columns(arguments);
    Table table = {{"config", "parameters", "steps", "skipped", "seconds", "loss", "us/step", "us/infer", "KiB"}};
    for (const ErrorColumn& column : errors) table.front().push_back(column.heading);
    if (has_numbered_files) table.front().emplace_back("file");
    for (const Json& result : results) {
        table.push_back(
            {cell(result, "name"), cell(result, "n_params"), cell(result, "steps"), cell(result, "skipped_steps"),
             figure(result, "seconds", "{:.2f}"), figure(result, "loss", "{:.2e}"), figure(result, "step_us", "{:.1f}"),
             figure(result, "infer_us", "{:.1f}"), fmt::format("{:.1f}", number_at(result, "param_bytes") / 1024)});
        for (const ErrorColumn& column : errors) table.back().push_back(figure(result, column.key, column.format));
        if (has_numbered_files) table.back().push_back(cell(result, result.contains("save") ? "save" : "render"));
    }
    return table;
}

Table table_of_variants(const FitArguments& arguments, std::vector<SeedGroup> groups) {
    const std::vector<ErrorColumn> errors = error_columns(arguments);
    Table table = {{"mean over seeds", "seeds"}};
    for (const ErrorColumn& column : errors) table.front().insert(table.front().end(), {column.heading, "deviation"});
    for (SeedGroup& group : groups) {
        // A run that was interrupted would spoil the mean.
        std::erase_if(group.results, [&](const Json& result) { return result.at("steps") != arguments.steps; });
        if (group.results.empty()) continue;
        table.push_back({printable(group.variant, ""), std::to_string(group.results.size())});
        for (const ErrorColumn& column : errors) {
            const auto shown = [&](double value) { return fmt::format(fmt::runtime(column.format), value); };
            table.back().push_back(shown(mean_of(group, column.key)));
            table.back().push_back(group.results.size() > 1 ? shown(deviation_of(group, column.key)) : "-");
        }
    }
    return table;
}

}  // namespace

std::string format_fits(const FitArguments& arguments, std::span<const FitRun> runs, const Json& results) {
    const bool has_numbered_files = runs.size() > 1 && !(arguments.save.empty() && arguments.render.empty());
    std::string text = format_table(table_of_runs(arguments, results, has_numbered_files));
    const Table means = table_of_variants(arguments, by_variant(runs, results));
    if (arguments.seeds.size() > 1 && means.size() > 1) text += "\n" + format_table(means);
    return text;
}

std::string plot_fits(const FitArguments& arguments, std::span<const FitRun> runs, const Json& results) {
    const std::string key = arguments.holdout > 0 ? "held_out_mse" : "mse";
    const std::vector<SeedGroup> groups = by_variant(runs, results);
    Plot plot = {.title = fmt::format("{} on {}", arguments.image.empty() ? arguments.target : arguments.image,
                                      results.front().at("device").get<std::string>()),
                 .x_label = "seconds of training",
                 .y_label = arguments.holdout > 0 ? "held-out mean squared error" : "mean squared error",
                 .legend_title = "Final error (dots), lowest first"};
    if (arguments.seeds.size() > 1) plot.legend_title += ", as the mean over seeds";
    if (groups.size() > kMaxPlotSeries)
        plot.legend_title += fmt::format("; the best {} of {}", kMaxPlotSeries, groups.size());

    std::vector<std::pair<double, std::size_t>> ranking;
    for (const SeedGroup& group : groups) {
        const double error = mean_of(group, key);
        ranking.emplace_back(std::isnan(error) ? std::numeric_limits<double>::infinity() : error, ranking.size());
    }
    std::ranges::sort(ranking);
    ranking.resize(std::min(ranking.size(), kMaxPlotSeries));
    for (const auto& [error, index] : ranking) {
        PlotSeries series = {fmt::format("{:.2e}  {}", error, groups[index].variant)};
        for (const Json& result : groups[index].results) {
            std::vector<PlotPoint>& line = series.lines.emplace_back();
            for (const Json& point : result.at("curve"))
                line.push_back({number_at(point, "seconds"), number_at(point, key)});
            series.dots.push_back({number_at(result, "seconds"), number_at(result, key)});
        }
        plot.series.push_back(std::move(series));
    }
    return draw_svg(plot);
}

}  // namespace kiln::cli
