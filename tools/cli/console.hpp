// Results go to standard output; progress, warnings and errors to standard error.
#pragma once

#include "commands.hpp"

#include <fmt/format.h>
#include <nlohmann/json_fwd.hpp>

#include <cstdio>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln::cli {

using Json = nlohmann::ordered_json;

/// All text but the progress bar goes out through here, so that no file can steer the terminal: control characters
/// other than tabs and line ends are spelled out. Failing to write to standard output is an error.
void write_text(std::FILE* stream, std::string_view text);

template <class... Values>
void print_out(fmt::format_string<Values...> text, Values&&... values) {
    write_text(stdout, fmt::format(text, std::forward<Values>(values)...));
}

/// Thread-safe. Shows each warning once, however many variants of a config cause it.
void log_line(LogLevel level, std::string_view message);

/// For reading and converting the user's files: `log_line`, except that under --strict a warning is an error.
Log input_log(bool strict);

void print_error(std::string_view message);
void print_json(const Json& result);

/// A member of a report as people read it: a string loses its quotes.
std::string cell(const Json& object, const std::string& key);

/// A number of a report in a format such as `{:.1f}`, or a dash if there is none.
std::string figure(const Json& object, const std::string& key, std::string_view format);

/// Text from a file for a message: on one line, and cut short if it is long.
std::string excerpt(std::string_view text);

/// The same for names, of which it shows the first twenty.
std::string short_list(const std::vector<std::string>& names);

/// Rows of cells, headings first.
using Table = std::vector<std::vector<std::string>>;

/// Aligns the first columns to the left and the others to the right.
std::string format_table(const Table& table, std::size_t left_columns = 1);

ExitStatus exit_status(const Error& error);

/// Fails because of something that the user passed.
template <class... Values>
[[noreturn]] void reject(fmt::format_string<Values...> message, Values&&... values) {
    throw Error(ErrorKind::argument, fmt::format(message, std::forward<Values>(values)...));
}

}  // namespace kiln::cli
