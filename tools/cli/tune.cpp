#include "tune.hpp"

#include "engines.hpp"
#include "progress.hpp"
#include "row_source.hpp"
#include "rows.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace kiln::cli {
namespace {

/// The first rows of the file: as many as the largest batch takes.
std::vector<float> read_sample(const Flags& flags, const WarmArguments& arguments, const Config& config) {
    constexpr std::int64_t kUsualRows = std::int64_t{1} << 20;
    constexpr std::int64_t kMostValues = std::int64_t{1} << 28;
    if (arguments.sample.empty()) return {};
    const std::unique_ptr<RowFile> opened = open_rows(arguments.sample, input_log(flags.config.strict));
    RowFile& file = *opened;
    const std::vector<int> columns = columns_in(file, config);
    check_input_type(file, config);
    const std::int64_t given = file.rows() * file.cols() / std::ssize(columns);
    if (given == 0) reject("{}; expected at least one row", file.describe());
    const std::int64_t wanted = arguments.rows.empty() ? kUsualRows : std::ranges::max(arguments.rows);
    const int width = config.n_input_dims();
    std::vector<float> sample(static_cast<std::size_t>(std::min({given, wanted, kMostValues / width}) * width));
    read_rows(file, columns, 0, width, sample);
    return sample;
}

}  // namespace

Json tune(const Flags& flags, const WarmArguments& arguments, const NamedConfig& named) {
    const std::vector<float> sample = read_sample(flags, arguments, named.config);
    StatusLine status;
    const auto show = [&](const TuneProgress& progress) {
        status.show(fmt::format("tuning {}: candidate {}, {:.0f} s of at most {:g}", progress.pass, progress.candidates,
                                progress.seconds, arguments.budget));
    };
    Json report = {{"name", named.name}};
    report.update(Json::parse(quiet_engine(flags).tune(named.config, {.passes = arguments.passes,
                                                                      .seconds = arguments.budget,
                                                                      .rows = arguments.rows,
                                                                      .sample = sample,
                                                                      .progress = show})));
    return report;
}

std::string format_choices(const Json& choices) {
    return choices.empty() ? "default" : fmt::format("{}", fmt::join(choices.get<std::vector<std::string>>(), " "));
}

std::string format_tuning(const Json& report) {
    Table table = {{"pass", "choices", "rows", "default", "tuned", "speed-up"}};
    std::string unfinished;
    for (const Json& pass : report.at("passes")) {
        for (const Json& batch : pass.at("batches")) {
            const double speedup = batch.at("default_us").get<double>() / batch.at("tuned_us").get<double>();
            table.push_back({cell(pass, "pass"), format_choices(batch.at("choices")), cell(batch, "rows"),
                             figure(batch, "default_us", "{:.1f}"), figure(batch, "tuned_us", "{:.1f}"),
                             fmt::format("{:.2f}x", speedup)});
        }
        if (pass.at("finished") == false)
            unfinished = "The time ran out before the search did. Run it again, or raise --budget, to try more.\n";
    }
    return fmt::format("{} on {}, in microseconds a call\n{}{}\n", cell(report, "name"), cell(report, "device"),
                       format_table(table, 2), unfinished);
}

}  // namespace kiln::cli
