#include "csv_table.hpp"

#include "console.hpp"
#include "csv_layout.hpp"

#include <algorithm>

namespace kiln::cli {
namespace {

constexpr std::size_t kMaxCsvValues = 1 << 29;  // What the largest file holds, unless columns are named twice.

bool is_digits(std::string_view text) {
    return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

std::string_view without_sign(std::string_view number) {
    return number.substr(number.starts_with('-') || number.starts_with('+') ? 1 : 0);
}

/// Tells decimal commas from those that group thousands, which only the whole file can show.
class DecimalMarks {
public:
    explicit DecimalMarks(const std::string& file) : file_(file) {}

    void note(const CsvRecord& record, std::size_t column) {
        const std::string_view number = without_sign(record.fields[column]);
        const std::size_t at = number.find_first_of(".,");
        if (at == std::string_view::npos) return;
        if (mark_ == 0) {
            mark_ = number[at];
            first_ = fmt::format("{}: \"{}\"", csv_place(file_, record.line, column), excerpt(record.fields[column]));
        }
        if (number[at] != mark_) {
            reject(
                "{} has a {}, but \"{}\" in line {}, column {} has a {}; use one decimal mark, and group no thousands",
                first_, name_of(mark_), excerpt(record.fields[column]), record.line, column + 1, name_of(number[at]));
        }
        const bool could_group = at >= 1 && at <= 3 && number.front() != '0' && number.size() == at + 4;
        is_surely_decimal_ = is_surely_decimal_ || !could_group;
    }

    [[nodiscard]] bool seen() const { return mark_ != 0; }

    /// Semicolons separate fields in the very locales that write decimal commas.
    void check(bool has_semicolons) const {
        if (mark_ == ',' && !is_surely_decimal_ && !has_semicolons) {
            reject(
                "{} may have a decimal comma or one that groups thousands; use decimal points, or start the file "
                "with the line sep=; and separate its fields with semicolons",
                first_);
        }
    }

private:
    static const char* name_of(char mark) { return mark == ',' ? "comma" : "point"; }

    const std::string& file_;
    char mark_ = 0;
    std::string first_;  ///< The place and the text of the first number with a mark.
    bool is_surely_decimal_ = false;
};

class CsvTable : public RowFile {
public:
    CsvTable(const std::string& file, const std::string& selection, const Log& log)
        : RowFile(selection.empty() ? file : file + ":" + selection), file_(file) {
        const std::string text = read_csv_text(file);
        const CsvLayout layout = find_layout(text, file, selection);
        DecimalMarks marks(file);
        const bool could_be_one_column = add_rows(layout, marks);
        const bool has_columns = layout.first.fields.size() > 1;
        marks.check(layout.separator == ';' && (has_columns || layout.is_separator_stated));
        shape_ = {std::ssize(lines_), std::ssize(layout.columns)};

        if (layout.starts_with_header || !layout.names.empty()) return;
        const std::string place = csv_place(file, layout.first.line, 0);
        const std::vector<std::string>& first = layout.first.fields;
        if (could_be_one_column && selection.empty()) {
            log(LogLevel::warning,
                fmt::format("{}: \"{},{}\" is read as two whole numbers; if it is one with a decimal "
                            "comma, give the column a header, and if not, name the columns: {}:1-2",
                            place, excerpt(first[0]), excerpt(first[1]), file));
        } else if (marks.seen() && counts_from_zero(first)) {
            log(LogLevel::warning,
                fmt::format("{}: this line is read as a row, but looks like a header from pandas; if "
                            "it is one, save with header=False, and if not, add a header",
                            place));
        }
    }

    [[nodiscard]] std::string place_of(std::int64_t row) const override {
        return fmt::format("line {}", lines_[static_cast<std::size_t>(row)]);
    }

    void read(std::int64_t first_row, std::span<float> values) override {
        std::copy_n(values_.begin() + first_row * cols(), values.size(), values.begin());
    }

private:
    /// Returns whether each line could as well be one number with a decimal comma.
    bool add_rows(const CsvLayout& layout, DecimalMarks& marks) {
        const std::size_t width = layout.first.fields.size();
        bool could_be_one_column = layout.separator == ',' && !layout.is_separator_stated && width == 2;
        std::int64_t empty_row =
            0;  // Its line. Spreadsheets leave such rows at the end, and elsewhere values are missing.
        CsvRecords records(layout.body, layout.first_line, layout.separator);
        for (CsvRecord record; records.next(record);) {
            check_record(record, file_);
            if (record.line < layout.first.line + (layout.starts_with_header ? 1 : 0)) continue;
            if (is_blank(record)) {
                if (empty_row == 0 && (width == 1 || !record.fields.empty())) empty_row = record.line;
                continue;
            }
            if (empty_row != 0) reject("{}: the value is missing", csv_place(file_, empty_row, layout.columns.front()));
            add_row(record, layout, marks);
            could_be_one_column =
                could_be_one_column && is_digits(without_sign(record.fields[0])) && is_digits(record.fields[1]);
        }
        return could_be_one_column;
    }

    void add_row(CsvRecord& record, const CsvLayout& layout, DecimalMarks& marks) {
        std::vector<std::string>& fields = record.fields;
        const std::size_t width = layout.first.fields.size();
        while (fields.size() > width && fields.back().empty()) fields.pop_back();
        if (fields.size() != width) {
            reject("{}: expected {} fields, as in line {}, but found {}",
                   csv_place(file_, record.line, std::min(fields.size(), width)), width, layout.first.line,
                   fields.size());
        }
        if (values_.size() + layout.columns.size() > kMaxCsvValues)
            reject("{} has over {} values", name_, kMaxCsvValues);
        for (const std::size_t column : layout.columns) {
            const std::optional<double> number = parse_number(fields[column]);
            if (!number) reject_field(record, column);
            marks.note(record, column);
            values_.push_back(rounding_.to_float(values_.size() % layout.columns.size(), *number));
        }
        lines_.push_back(static_cast<std::int32_t>(record.line));
    }

    [[noreturn]] void reject_field(const CsvRecord& record, std::size_t column) const {
        const std::string place = csv_place(file_, record.line, column);
        if (record.fields[column].empty()) reject("{}: the value is missing", place);
        const std::string advice = fmt::format("; to take only some columns, name them, as in {}:x,y or :2-4", file_);
        reject("{}: \"{}\" is not a number{}", place, excerpt(record.fields[column]), lines_.empty() ? advice : "");
    }

    std::string file_;
    std::vector<float> values_;
    std::vector<std::int32_t> lines_;  ///< Of each row.
};

}  // namespace

std::unique_ptr<RowFile> open_csv(const std::string& file, const std::string& selection, const Log& log) {
    return std::make_unique<CsvTable>(file, selection, log);
}

}  // namespace kiln::cli
