#include "row_source.hpp"

#include "console.hpp"
#include "csv_table.hpp"
#include "files.hpp"
#include "npy.hpp"
#include "npz.hpp"
#include "paths.hpp"

#include <algorithm>

namespace kiln::cli {

// File names and column names may both hold colons, so the file is the longest start that exists.
std::string file_of(const std::string& source) {
    std::error_code absent;
    for (std::size_t end = source.size(); end != 0 && end != std::string::npos; end = source.rfind(':', end - 1)) {
        if (std::filesystem::exists(path_of(source.substr(0, end)), absent)) return source.substr(0, end);
    }
    return source;
}

std::unique_ptr<RowFile> open_rows(const std::string& source, const Log& log) {
    const std::string file = file_of(source);
    const std::string part = source.substr(std::min(file.size() + 1, source.size()));
    if (file != source && part.empty()) reject("{}: expected a name after the colon", source);
    if (has_extension(file, ".npz")) return open_npz(file, part);
    if (has_extension(file, ".csv") || has_extension(file, ".tsv") || has_extension(file, ".txt"))
        return open_csv(file, part, log);
    if (!part.empty()) reject("{}: only an .npz or a CSV file has parts to name after a colon", source);
    return std::make_unique<NpyReader>(file);
}

}  // namespace kiln::cli
