#include "jit/key.hpp"

#include "base/digest.hpp"
#include "base/fail.hpp"
#include "jit/fields.hpp"
#include "jit/files.hpp"
#include "jit/includes.hpp"
#include "jit/nvrtc.hpp"
#include "jit/validate.hpp"

#include <algorithm>

namespace kiln::detail::jit {
namespace {

namespace fs = std::filesystem;

// The CUDA toolkit's own include folder is a small fraction of either.
constexpr std::size_t most_folder_files = 100'000;
constexpr std::uintmax_t most_folder_bytes = 1 << 30;

std::vector<fs::path> list_folder(const fs::path& folder, const fs::path& cache_dir) {
    std::vector<fs::path> files;
    std::uintmax_t bytes = 0;
    std::error_code ignored;
    for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied), end;
         entry != end; ++entry) {
        const bool hidden = entry->path().filename().string().starts_with('.');
        if (hidden || (entry->is_directory(ignored) && fs::equivalent(entry->path(), cache_dir, ignored))) {
            entry.disable_recursion_pending();
        } else if (entry->is_regular_file(ignored)) {
            files.push_back(entry->path());
            bytes += entry->file_size();
        }
        if (files.size() > most_folder_files || bytes > most_folder_bytes) {
            fail(ErrorKind::argument,
                 "include folder {} holds more than {} files or {} MiB, and all of it is read for the cache key; "
                 "name the folder that has just the headers",
                 folder.string(), most_folder_files, most_folder_bytes >> 20);
        }
    }
    std::sort(files.begin(), files.end());
    return files;
}

void add_folder(FieldWriter& key, const fs::path& folder, const fs::path& cache_dir) {
    std::vector<fs::path> files;
    try {
        files = list_folder(folder, cache_dir);
    } catch (const fs::filesystem_error& error) {
        fail(ErrorKind::io, "cannot read include folder {}: {}", folder.string(), error.code().message());
    }
    key.number(files.size());
    for (const fs::path& file : files) {
        key.text(file.lexically_relative(folder).generic_string()).text(digest(read_file(file).value_or("")));
    }
}

}  // namespace

std::string request_key(const Request& request, const fs::path& cache_dir) {
    validate(request);
    FieldWriter key;
    key.text(request.arch).text(request.source);
    key.text(request.debug || request.line_info ? request.name
                                                : "");  // Debug information refers to the source by name.

    const std::vector<std::string> options = code_options(request);
    key.number(options.size());
    for (const std::string& option : options) key.text(option);
    key.number(request.headers.size());
    for (const Header& header : request.headers) key.text(header.name).text(header.text);
    if (!request.include_id.empty()) return digest(key.text("id").text(request.include_id).bytes());
    key.number(request.include_dirs.size());
    for (const fs::path& folder : request.include_dirs) add_folder(key, folder, cache_dir);
    // These may lie outside the folders: behind `..`, an absolute path or a link, or beside the source.
    for (const IncludedFile& file : included_files(request)) key.text(file.name).text(digest(file.text));
    return digest(key.bytes());
}

}  // namespace kiln::detail::jit
