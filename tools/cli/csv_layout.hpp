// How a CSV file is laid out, as its first lines show: the separator, the header, and the columns to take.
#pragma once

#include "csv_records.hpp"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::cli {

struct CsvLayout {
    std::string_view body;  ///< The text after any leading comments.
    std::int64_t first_line = 1;
    char separator = ',';
    bool is_separator_stated = false;
    CsvRecord first = {};  ///< The first record that is not blank, less empty fields at its end. It sets the width.
    bool starts_with_header = false;
    std::vector<std::string> names = {};    ///< From the header or a comment. Empty if there are none.
    std::vector<std::size_t> columns = {};  ///< Those to take, in order.
};

/// `selection` is a list of names, numbers and ranges such as `x,3,5-7`, or empty for all the columns.
CsvLayout find_layout(std::string_view text, const std::string& file, const std::string& selection);

/// With a decimal point or a decimal comma.
std::optional<double> parse_number(std::string_view field);

bool is_blank(const CsvRecord& record);

/// Whether fields are 0, 1, 2 and so on, as pandas calls columns that have no names.
bool counts_from_zero(const std::vector<std::string>& fields, std::size_t first_field = 0);

/// Fails if the record has a problem.
void check_record(const CsvRecord& record, const std::string& file);

/// The start of a message. `column` counts from 0, and the message from 1.
std::string csv_place(const std::string& file, std::int64_t line, std::size_t column);

}  // namespace kiln::cli
