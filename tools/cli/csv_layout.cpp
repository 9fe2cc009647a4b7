#include "csv_layout.hpp"

#include "console.hpp"

#include <algorithm>
#include <charconv>

namespace kiln::cli {
namespace {

constexpr std::size_t kMaxCsvColumns = 1 << 16;

std::string_view trimmed(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
    return text.substr(0, text.find_last_not_of(" \t\n") + 1);
}

template <class Number>
std::optional<Number> whole_text_as(std::string_view text) {
    Number number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// Passes over blank lines, comments and Excel's `sep=;`. Returns the last comment, where numpy.savetxt puts a header.
std::string_view skip_preamble(CsvLayout& layout) {
    std::string_view comment;
    for (std::string_view rest = layout.body; !rest.empty(); layout.body = rest, ++layout.first_line) {
        const std::string_view line = take_line(rest);
        if (line.starts_with('#')) {
            comment = line.substr(1);
        } else if (line.starts_with("sep=") && line.size() == std::string_view("sep=;\n").size()) {
            layout.separator = line[4];
            layout.is_separator_stated = true;
        } else if (!trimmed(line).empty()) {
            break;
        }
    }
    return comment;
}

/// Has no fields and no problem if there is none.
CsvRecord next_filled(CsvRecords& records) {
    for (CsvRecord record; records.next(record);) {
        if (!record.problem.empty() || !is_blank(record)) return record;
    }
    return {};
}

// Commas come after tabs and semicolons, between which they would be decimal marks.
char find_separator(std::string_view body) {
    std::optional<char> of_first_record;
    for (const char separator : {'\t', ';', ',', ' '}) {
        CsvRecords records(body, 1, separator);
        const std::size_t first = next_filled(records).fields.size();
        const CsvRecord second = next_filled(records);
        if (first < 2) continue;
        if (second.fields.size() > 1 || (second.line == 0 && separator != ' ')) return separator;
        // A space there may as well be part of a single column's name.
        if (!of_first_record && (separator != ' ' || second.line == 0)) of_first_record = separator;
    }
    return of_first_record.value_or(';');
}

std::vector<std::string> fields_of(std::string_view line, char separator) {
    CsvRecords records(line, 1, separator);
    CsvRecord record = next_filled(records);
    return record.problem.empty() ? std::move(record.fields) : std::vector<std::string>();
}

/// The first and the last column of `3` or `5-7`.
std::optional<std::pair<std::size_t, std::size_t>> column_range(std::string_view item) {
    const std::size_t dash = item.find('-');
    const auto first = whole_text_as<std::size_t>(item.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : whole_text_as<std::size_t>(item.substr(dash + 1));
    return first && last ? std::optional(std::pair(*first, *last)) : std::nullopt;
}

/// Also a missing number, or one that is badly written.
bool looks_like_a_value(const std::string& field) {
    const bool has_only_figures = !field.empty() && field.find_first_not_of("0123456789+-.,% ") == std::string::npos;
    return has_only_figures || parse_number(field) || field == "NA" || field == "N/A";
}

// A line with both words and numbers may be a row with a slip in it, which must not vanish as a header.
bool is_header(const std::vector<std::string>& fields, const std::vector<std::string>& wanted) {
    const auto is_name_here = [&](const std::string& item) {
        return !column_range(item) && std::ranges::count(fields, item) > 0;
    };
    return std::ranges::none_of(fields, looks_like_a_value) || std::ranges::any_of(wanted, is_name_here) ||
           (fields.front().empty() && counts_from_zero(fields, 1));
}

void select_columns(CsvLayout& layout, const std::string& item, const std::string& file) {
    const auto matches = std::ranges::count(layout.names, item);
    if (matches > 1) reject("{} has {} columns called \"{}\"; choose one by its number", file, matches, excerpt(item));
    if (matches == 1) {
        layout.columns.push_back(
            static_cast<std::size_t>(std::ranges::find(layout.names, item) - layout.names.begin()));
        return;
    }
    const auto range = column_range(item);
    const std::size_t width = layout.first.fields.size();
    if (!range || range->first < 1 || range->first > range->second || range->second > width) {
        reject("{} has no column \"{}\"; it has columns 1 to {}, {}", file, excerpt(item), width,
               layout.names.empty() ? "with no header" : "called " + short_list(layout.names));
    }
    for (std::size_t number = range->first; number <= range->second; ++number) layout.columns.push_back(number - 1);
}

}  // namespace

CsvLayout find_layout(std::string_view text, const std::string& file, const std::string& selection) {
    CsvLayout layout = {text};
    const std::string_view comment = skip_preamble(layout);
    if (!layout.is_separator_stated) layout.separator = find_separator(layout.body);
    CsvRecords records(layout.body, layout.first_line, layout.separator);
    layout.first = next_filled(records);
    check_record(layout.first, file);
    std::vector<std::string>& fields = layout.first.fields;
    while (!fields.empty() && fields.back().empty()) fields.pop_back();
    if (fields.empty()) reject("{} is empty", file);
    if (fields.size() > kMaxCsvColumns)
        reject("{} has {} columns; the limit is {}", file, fields.size(), kMaxCsvColumns);

    const std::string list = selection + "\n";
    const std::vector<std::string> wanted = fields_of(list, ',');
    if (wanted.empty() && !selection.empty()) reject("{}:{}: expected a list of columns", file, selection);
    layout.starts_with_header = is_header(fields, wanted);
    layout.names = layout.starts_with_header ? fields : fields_of(comment, layout.separator);
    if (layout.names.size() != fields.size()) layout.names.clear();

    for (const std::string& item : wanted) {
        select_columns(layout, item, file);
        if (layout.columns.size() > kMaxCsvColumns) reject("{}: over {} columns are named", file, kMaxCsvColumns);
    }
    if (wanted.empty()) {
        // pandas and R write the rows' labels first, under an empty name.
        const bool has_labels = !layout.names.empty() && layout.names.front().empty();
        for (std::size_t column = has_labels ? 1 : 0; column < fields.size(); ++column)
            layout.columns.push_back(column);
    }
    return layout;
}

std::optional<double> parse_number(std::string_view field) {
    field = trimmed(field);
    if (field.starts_with('+') && !field.starts_with("+-")) field.remove_prefix(1);
    const std::size_t comma = field.find(',');
    if (comma == std::string_view::npos) return whole_text_as<double>(field);
    return whole_text_as<double>(std::string(field).replace(comma, 1, 1, '.'));
}

bool is_blank(const CsvRecord& record) {
    return std::ranges::all_of(record.fields, &std::string::empty);
}

bool counts_from_zero(const std::vector<std::string>& fields, std::size_t first_field) {
    for (std::size_t i = first_field; i < fields.size(); ++i) {
        if (fields[i] != std::to_string(i - first_field)) return false;
    }
    return true;
}

void check_record(const CsvRecord& record, const std::string& file) {
    if (!record.problem.empty()) reject("{}: {}", csv_place(file, record.line, record.fields.size()), record.problem);
}

std::string csv_place(const std::string& file, std::int64_t line, std::size_t column) {
    return fmt::format("{}, line {}, column {}", file, line, column + 1);
}

}  // namespace kiln::cli
