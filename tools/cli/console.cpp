#include "console.hpp"

#include "base/os.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <mutex>
#include <set>
#include <string>

namespace kiln::cli {
namespace {

void print_note(std::string_view label, std::string_view message) {
    write_text(stderr, fmt::format("kiln: {}{}\n", label, message));
}

bool is_new(std::string_view warning) {
    static std::mutex mutex;
    static std::set<std::string> shown;
    const std::scoped_lock lock(mutex);
    return shown.emplace(warning).second;
}

}  // namespace

void write_text(std::FILE* stream, std::string_view text) {
    const bool written = detail::os::write_text(stream, printable(text));
    // A closed standard error never stops the work.
    if (!written && stream == stdout) throw Error(ErrorKind::io, "cannot write to standard output");
}

void log_line(LogLevel level, std::string_view message) {
    if (level == LogLevel::info) {
        print_note("", message);
    } else if (is_new(message)) {
        print_note("warning: ", message);
    }
}

Log input_log(bool strict) {
    return [strict](LogLevel level, std::string_view message) {
        if (strict && level == LogLevel::warning) reject("strict reading allows no warning:\n  {}", message);
        log_line(level, message);
    };
}

void print_error(std::string_view message) {
    print_note("error: ", message);
}

void print_json(const Json& result) {
    // File names need not be UTF-8.
    print_out("{}\n", result.dump(2, ' ', false, Json::error_handler_t::replace));
}

std::string cell(const Json& object, const std::string& key) {
    const Json& value = object.at(key);
    return value.is_string() ? printable(value.get<std::string>(), "") : value.dump();
}

std::string figure(const Json& object, const std::string& key, std::string_view format) {
    const bool present = object.contains(key) && object[key].is_number();
    return present ? fmt::format(fmt::runtime(format), object[key].get<double>()) : "-";
}

std::string excerpt(std::string_view text) {
    constexpr std::size_t kMostBytes = 48;
    return printable(text.substr(0, kMostBytes), "") + (text.size() > kMostBytes ? "..." : "");
}

std::string short_list(const std::vector<std::string>& names) {
    constexpr std::size_t kMostNames = 20;
    std::string list;
    for (std::size_t i = 0; i < std::min(names.size(), kMostNames); ++i)
        list += fmt::format("{}\"{}\"", i > 0 ? ", " : "", excerpt(names[i]));
    return names.size() > kMostNames ? fmt::format("{} and {} more", list, names.size() - kMostNames) : list;
}

std::string format_table(const Table& table, std::size_t left_columns) {
    std::vector<std::size_t> widths(table.front().size());
    for (const auto& row : table) {
        for (std::size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row.at(i).size());
    }
    std::string text;
    for (const auto& row : table) {
        text += fmt::format("{:<{}}", row.front(), widths.front());
        for (std::size_t i = 1; i < widths.size(); ++i)
            text += i < left_columns ? fmt::format("  {:<{}}", row[i], widths[i])
                                     : fmt::format("  {:>{}}", row[i], widths[i]);
        text.erase(text.find_last_not_of(' ') + 1);
        text += '\n';
    }
    return text;
}

ExitStatus exit_status(const Error& error) {
    const bool bad_input = error.kind() == ErrorKind::config || error.kind() == ErrorKind::argument;
    return bad_input ? ExitStatus::bad_input : ExitStatus::failed;
}

}  // namespace kiln::cli
