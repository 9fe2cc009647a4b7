// The text of a CSV file, as records of fields that know their line.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct csv_parser;

namespace kiln::cli {

/// In UTF-8 if it was UTF-16, without a byte-order mark, and with every line ending in `\n`.
std::string read_csv_text(const std::string& file);

/// Removes the first line from `text`, and returns it with its end.
std::string_view take_line(std::string_view& text);

struct CsvRecord {
    std::int64_t line = 0;  ///< Where it starts.
    std::vector<std::string> fields = {};
    std::string problem = {};  ///< If there is one, it lies in the field after the last of `fields`.
};

class CsvRecords {
public:
    /// `text` must outlive this. With a space for `separator`, several spaces count as one.
    CsvRecords(std::string_view text, std::int64_t first_line, char separator);

    /// False at the end. A blank line has no fields, and nothing follows a record with a problem.
    bool next(CsvRecord& record);

private:
    std::string_view rest_;
    // A build without libcsv has no use for these two.
    [[maybe_unused]] std::int64_t line_;
    [[maybe_unused]] char separator_;
    std::shared_ptr<csv_parser> parser_;
};

}  // namespace kiln::cli
