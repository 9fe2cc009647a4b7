// kiln cache: list, verify, prune and clear.
#include "commands.hpp"
#include "console.hpp"
#include "paths.hpp"

#include <nlohmann/json.hpp>

namespace kiln::cli {
namespace {

using Action = std::string (*)(const CacheOptions&);

Json run(const Flags& flags, Action action, void (*print)(const Json&)) {
    Json report = Json::parse(action({.dir = path_of(flags.cache_dir), .max_bytes = flags.cache_max_bytes}));
    (flags.json ? print_json : print)(report);
    return report;
}

std::string size_of(const Json& object, const std::string& key) {
    const double kib = object.at(key).get<double>() / 1024;
    return kib < 1024 ? fmt::format("{:.0f} KiB", kib) : fmt::format("{:.1f} MiB", kib / 1024);
}

std::string idle_time(const Json& entry) {
    const auto minutes = entry.at("idle_seconds").get<std::int64_t>() / 60;
    const std::int64_t hours = minutes / 60;
    if (hours >= 48) return fmt::format("{} days", hours / 24);
    return hours >= 2 ? fmt::format("{} h", hours) : fmt::format("{} min", minutes);
}

void print_entries(const Json& report) {
    Table table = {{"name", "arch", "NVRTC", "size", "unused for", "key"}};
    for (const Json& entry : report.at("entries")) {
        const std::string key = text_of(path_of(cell(entry, "file")).parent_path().filename());
        table.push_back({cell(entry, "name"), cell(entry, "arch"), cell(entry, "compiler"), size_of(entry, "bytes"),
                         idle_time(entry), key});
    }
    if (table.size() > 1) print_out("{}\n", format_table(table));
    print_out("{} cached in {}, {} of at most {}\n", table.size() - 1, cell(report, "path"), size_of(report, "bytes"),
              size_of(report, "max_bytes"));
}

void print_verdict(const Json& report) {
    for (const Json& file : report.at("damaged")) print_out("damaged: {}\n", file.get<std::string>());
    print_out("{} good, {} damaged in {}\n", cell(report, "good"), report.at("damaged").size(), cell(report, "path"));
}

void print_removed(const Json& report) {
    print_out("{} removed ({}), {} left in {}\n", cell(report, "removed"), size_of(report, "removed_bytes"),
              size_of(report, "bytes"), cell(report, "path"));
}

}  // namespace

ExitStatus cache_list(const Flags& flags) {
    run(flags, list_cache, print_entries);
    return ExitStatus::done;
}

ExitStatus cache_verify(const Flags& flags) {
    return run(flags, verify_cache, print_verdict).at("damaged").empty() ? ExitStatus::done : ExitStatus::failed;
}

ExitStatus cache_prune(const Flags& flags) {
    run(flags, prune_cache, print_removed);
    return ExitStatus::done;
}

ExitStatus cache_clear(const Flags& flags) {
    run(flags, clear_cache, print_removed);
    return ExitStatus::done;
}

}  // namespace kiln::cli
