#include "jit/settings.hpp"

#include "base/fail.hpp"
#include "base/os.hpp"
#include "jit/text.hpp"

namespace kiln::detail::jit {
namespace {

namespace fs = std::filesystem;

fs::path default_cache_dir() {
    if (fs::path named = os::path_of(os::environment("KILN_CACHE_DIR")); !named.empty()) return named;
    return personal_cache_dir();
}

std::vector<fs::path> default_read_dirs() {
    const std::string list = os::environment("KILN_CACHE_READ_DIRS");
    std::vector<fs::path> folders;
    for (const std::string_view folder : split(list, os::kListSeparator)) folders.push_back(os::path_of(folder));
    return folders;
}

std::uint64_t default_max_bytes() {
    const std::string value = os::environment("KILN_CACHE_MAX_BYTES");
    if (value.empty()) return std::uint64_t{2} << 30;
    std::uint64_t bytes = 0;
    const char* end = value.data() + value.size();
    if (std::from_chars(value.data(), end, bytes).ptr == end && bytes > 0) return bytes;
    fail(ErrorKind::argument, "KILN_CACHE_MAX_BYTES is '{}'; expected a positive number of bytes, in digits", value);
}

// The process may change its working directory later.
void anchor(fs::path& path) {
    std::error_code ignored;
    if (!path.empty()) path = fs::absolute(path, ignored);
}

}  // namespace

bool is_switched_on(const char* variable) {
    const std::string value = os::environment(variable);
    if (value.empty() || value == "0" || value == "1") return value == "1";
    fail(ErrorKind::argument, "{} is '{}'; expected 1 or 0", variable, value);
}

fs::path personal_cache_dir() {
    fs::path caches = os::user_cache_folder();
    anchor(caches);
    return caches.empty() ? caches : caches / "kiln";
}

CompilerOptions settle(CompilerOptions options) {
    if (options.nvrtc.empty()) options.nvrtc = os::path_of(os::environment("KILN_NVRTC"));
    if (!options.bundle.empty() && options.bundle_bytes.data() != nullptr)
        fail(ErrorKind::argument, "an engine takes one bundle, but was given both a path and bytes");
    if (options.bundle.empty() && options.bundle_bytes.data() == nullptr)
        options.bundle = os::path_of(os::environment("KILN_BUNDLE"));
    if (options.cache_dir.empty()) options.cache_dir = default_cache_dir();
    if (options.cache_read_dirs.empty()) options.cache_read_dirs = default_read_dirs();
    if (options.cache_max_bytes == 0) options.cache_max_bytes = default_max_bytes();
    options.cache_only = options.cache_only || is_switched_on("KILN_CACHE_ONLY");
    anchor(options.nvrtc);
    anchor(options.cache_dir);
    for (fs::path& folder : options.cache_read_dirs) anchor(folder);
    return options;
}

}  // namespace kiln::detail::jit
