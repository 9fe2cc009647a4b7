#include "csv_records.hpp"

#include "base/byte_order_mark.hpp"
#include "console.hpp"
#include "files.hpp"
#include "paths.hpp"

#ifdef KILN_HAS_CSV
#include <csv.h>
#endif

#include <algorithm>
#include <locale>

namespace kiln::cli {
namespace {

constexpr std::uintmax_t kMaxCsvBytes = 1 << 30;

// The text starts with a byte order mark.
std::string from_utf16(std::string_view text, const std::string& file) {
    const std::size_t high = text.starts_with('\xFE') ? 0 : 1;
    const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
    std::u16string units(text.size() / 2, u'\0');
    for (std::size_t i = 0; i < units.size(); ++i)
        units[i] = static_cast<char16_t>(byte(2 * i + high) << 8 | byte(2 * i + 1 - high));

    std::u8string decoded(3 * units.size(), u8'\0');
    std::mbstate_t state = {};
    const char16_t* read = nullptr;
    char8_t* written = nullptr;
    std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(std::locale::classic())
        .out(state, units.data(), units.data() + units.size(), read, decoded.data(), decoded.data() + decoded.size(),
             written);
    if (const auto good = 2 * static_cast<std::size_t>(read - units.data()); good < text.size())
        reject("{} starts as UTF-16, but is not at byte {}; save it as UTF-8", file, good);
    return {decoded.data(), written};
}

// Python's csv module ends lines in \r\r\n on Windows unless it is told not to, and old Macs in \r.
void unify_line_ends(std::string& text) {
    for (std::size_t at = text.find('\r'); at != std::string::npos; at = text.find('\r', at + 1)) {
        const bool ends_alone = text[at + 1] != '\r' && text[at + 1] != '\n';
        if (ends_alone) text[at] = '\n';
    }
    std::erase(text, '\r');
    if (!text.ends_with('\n')) text += '\n';
}

}  // namespace

std::string read_csv_text(const std::string& file) {
    std::ifstream stream = open_input(file);
    const std::uintmax_t size = std::filesystem::file_size(path_of(file));
    if (size > kMaxCsvBytes)
        reject("{} has {} bytes; the limit for CSV is {} (a .npy file has none)", file, size, kMaxCsvBytes);
    std::string text;
    text.reserve(size + 1);
    text.resize(size);
    if (!stream.read(text.data(), std::ssize(text))) reject("cannot read {}: it ended early", file);
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) text = from_utf16(text, file);
    text.erase(0, text.size() - detail::without_byte_order_mark(text).size());
    if (text.find('\0') != std::string::npos) reject("{} holds zero bytes, so it is not CSV; save it as UTF-8", file);
    unify_line_ends(text);
    return text;
}

std::string_view take_line(std::string_view& text) {
    const std::string_view line = text.substr(0, text.find('\n') + 1);
    text.remove_prefix(line.size());
    return line;
}

#ifdef KILN_HAS_CSV
CsvRecords::CsvRecords(std::string_view text, std::int64_t first_line, char separator)
    : rest_(text), line_(first_line), separator_(separator), parser_(new csv_parser(), [](csv_parser* parser) {
          csv_free(parser);
          delete parser;
      }) {
    csv_init(parser_.get(), CSV_STRICT | CSV_REPALL_NL);
    csv_set_delim(parser_.get(), static_cast<unsigned char>(separator));
}

// libcsv does not count lines, so it is given one at a time.
bool CsvRecords::next(CsvRecord& record) {
    constexpr std::size_t kMaxRecordBytes = 4 << 20;
    struct Gathered {
        std::vector<std::string>& fields;
        bool is_whole = false;
    };
    const auto add_field = [](void* text, std::size_t size, void* gathered) {
        static_cast<Gathered*>(gathered)->fields.emplace_back(std::string_view(static_cast<char*>(text), size));
    };
    const auto end_record = [](int /*line_end*/, void* gathered) { static_cast<Gathered*>(gathered)->is_whole = true; };

    if (rest_.empty()) return false;
    record.line = line_;
    record.fields.clear();
    record.problem.clear();
    Gathered gathered = {record.fields};
    for (std::size_t bytes = 0; !gathered.is_whole && record.problem.empty(); ++line_) {
        const std::string_view line = take_line(rest_);
        bytes += line.size();
        if (line.empty()) {
            record.problem = "its quote is never closed";
        } else if (bytes > kMaxRecordBytes) {
            record.problem =
                fmt::format("the row has more than {} bytes, or a quote that is not closed", kMaxRecordBytes);
        } else if (csv_parse(parser_.get(), line.data(), line.size(), add_field, end_record, &gathered) < line.size()) {
            record.problem = "a quote is out of place";
        }
    }
    if (!record.problem.empty()) rest_ = {};
    if (separator_ == ' ') std::erase(record.fields, "");
    return true;
}
#else
CsvRecords::CsvRecords(std::string_view /*text*/, std::int64_t /*first_line*/, char /*separator*/) {
    reject("this kiln was built without libcsv, so it reads no CSV; use numpy.save");
}

bool CsvRecords::next(CsvRecord& /*record*/) {
    return false;
}
#endif

}  // namespace kiln::cli
