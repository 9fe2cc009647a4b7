#include "jit/key.hpp"

#include "base/digest.hpp"
#include "base/fail.hpp"
#include "base/os.hpp"
#include "jit/files.hpp"
#include "jit/includes.hpp"
#include "jit/nvrtc.hpp"
#include "jit/validate.hpp"

#include <algorithm>

namespace kiln::detail::jit {
namespace {

namespace fs = std::filesystem;

// The CUDA toolkit's own include folder is a small fraction of either.
constexpr std::size_t kMostFolderFiles = 100'000;
constexpr std::uintmax_t kMostFolderBytes = 1 << 30;

std::vector<fs::path> list_folder(const fs::path& folder, std::span<const fs::path> caches) {
    std::vector<fs::path> files;
    std::uintmax_t bytes = 0;
    std::error_code ignored;
    for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied), end;
         entry != end; ++entry) {
        const bool hidden = os::text_of(entry->path().filename()).starts_with('.');
        const auto is_here = [&](const fs::path& cache) { return fs::equivalent(entry->path(), cache, ignored); };
        if (hidden || (entry->is_directory(ignored) && std::ranges::any_of(caches, is_here))) {
            entry.disable_recursion_pending();
        } else if (entry->is_regular_file(ignored)) {
            files.push_back(entry->path());
            bytes += entry->file_size();
        }
        if (files.size() > kMostFolderFiles || bytes > kMostFolderBytes) {
            fail(ErrorKind::argument,
                 "include folder {} holds more than {} files or {} MiB, and all of it is read for the cache key; "
                 "name the folder that has just the headers, or give an include id",
                 os::text_of(folder), kMostFolderFiles, kMostFolderBytes >> 20);
        }
    }
    std::sort(files.begin(), files.end());
    return files;
}

void add_folder(FieldWriter& key, const fs::path& folder, std::span<const fs::path> caches) {
    std::vector<fs::path> files;
    try {
        files = list_folder(folder, caches);
    } catch (const fs::filesystem_error& error) {
        fail(ErrorKind::io, "cannot read include folder {}: {}", os::text_of(folder), error.code().message());
    }
    key.number(files.size());
    for (const fs::path& file : files) {
        const std::u8string name = file.lexically_relative(folder).generic_u8string();
        key.text(std::string(name.begin(), name.end())).text(digest(read_file(file).value_or("")));
    }
}

std::string digest_of_included(const Request& request, std::span<const fs::path> caches) {
    FieldWriter key;
    key.number(request.include_dirs.size());
    for (const fs::path& folder : request.include_dirs) add_folder(key, folder, caches);
    // These may lie outside the folders: behind `..`, an absolute path or a link, or beside the source.
    for (const IncludedFile& file : included_files(request)) key.text(file.name).text(digest(file.text));
    return digest(key.bytes());
}

}  // namespace

std::string Recipe::encode() const {
    FieldWriter fields;
    fields.text(arch).text(source).text(debug_name).list(defines).list(options).text(include_id).text(included);
    for (const auto& [name, text_digest] : headers) fields.text(name).text(text_digest);
    return fields.bytes();
}

Recipe Recipe::decode(FieldReader fields) {
    Recipe recipe;
    recipe.arch = fields.text();
    recipe.source = fields.text();
    recipe.debug_name = fields.text();
    recipe.defines = fields.list();
    recipe.options = fields.list();
    recipe.include_id = fields.text();
    recipe.included = fields.text();
    while (!fields.done()) {
        const std::string name(fields.text());
        recipe.headers[name] = fields.text();
    }
    return recipe;
}

std::string Recipe::key() const {
    return digest(encode());
}

Recipe recipe_of(const Request& request, std::span<const fs::path> caches) {
    validate(request);
    Recipe recipe;
    recipe.arch = request.arch;
    recipe.source = digest(request.source);
    if (request.debug || request.line_info) recipe.debug_name = request.name;
    recipe.defines = request.defines;
    recipe.options = code_options(request);
    for (const Header& header : request.headers) recipe.headers[header.name] = digest(header.text);
    recipe.include_id = request.include_id;
    if (request.include_id.empty()) recipe.included = digest_of_included(request, caches);
    return recipe;
}

}  // namespace kiln::detail::jit
