#include "jit/key.hpp"

#include "base/digest.hpp"
#include "base/fail.hpp"
#include "jit/fields.hpp"
#include "jit/files.hpp"
#include "jit/includes.hpp"
#include "jit/nvrtc.hpp"
#include "jit/target.hpp"
#include "jit/text.hpp"

#include <algorithm>

namespace kiln::detail::jit {
namespace {

namespace fs = std::filesystem;

// The CUDA toolkit's own include folder is a small fraction of either.
constexpr std::size_t most_folder_files = 100'000;
constexpr std::uintmax_t most_folder_bytes = 1 << 30;

// NVRTC takes C strings, and would silently compile only what precedes a NUL.
void refuse_nul(std::string_view text, std::string_view what) {
    if (text.find('\0') == std::string_view::npos) return;
    fail(ErrorKind::argument, "{} holds a NUL byte; expected UTF-8 text, not UTF-16 or binary data", what);
}

void validate(const Request& request) {
    constexpr std::string_view identifier = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";
    arch_number(request.arch);
    refuse_nul(request.source, request.name);
    for (const Header& header : request.headers) refuse_nul(header.text, header.name);
    for (const std::string& define : request.defines) {
        refuse_nul(define, "a define");
        const std::string_view name = until(define, "=(");
        const bool is_name = !name.empty() && name.find_first_not_of(identifier) == std::string_view::npos;
        if (!is_name || leading_number(name) || define.find_first_of("\r\n") != std::string::npos) {
            fail(ErrorKind::argument, "'{}' is not a define; expected NAME or NAME=VALUE on one line", define);
        }
    }
}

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
    key.text(request.debug ? request.name : "");  // Debug information refers to the source by name.

    const std::vector<std::string> options = code_options(request);
    key.number(options.size());
    for (const std::string& option : options) key.text(option);
    key.number(request.headers.size());
    for (const Header& header : request.headers) key.text(header.name).text(header.text);
    key.number(request.include_dirs.size());
    for (const fs::path& folder : request.include_dirs) add_folder(key, folder, cache_dir);
    // These may lie outside the folders: behind `..`, an absolute path or a link, or beside the source.
    for (const IncludedFile& file : included_files(request)) key.text(file.name).text(digest(file.text));
    return digest(key.bytes());
}

}  // namespace kiln::detail::jit
