#include <kiln/cache.hpp>

#include "base/fail.hpp"
#include "base/os.hpp"
#include "base/report_text.hpp"
#include "jit/entry.hpp"
#include "jit/settings.hpp"
#include "jit/upkeep.hpp"

#include <chrono>

namespace kiln {
namespace {

namespace fs = std::filesystem;
namespace jit = detail::jit;
using Json = nlohmann::ordered_json;
using Kind = jit::CacheItem::Kind;

struct Folder {
    explicit Folder(const CacheOptions& options) {
        const auto settled = jit::settle({.cache_dir = options.dir, .cache_max_bytes = options.max_bytes});
        root = settled.cache_dir;
        max_bytes = settled.cache_max_bytes;
        if (root.empty()) detail::fail(ErrorKind::io, "there is no cache folder; set KILN_CACHE_DIR");
        std::error_code error;
        const fs::directory_iterator listed(root, error);
        if (error && error != std::errc::no_such_file_or_directory) {
            detail::fail(ErrorKind::io, "cannot read the cache folder {}: {}", detail::os::text_of(root),
                         error.message());
        }
        items = jit::cache_items(root);
    }

    fs::path root;
    std::uint64_t max_bytes = 0;
    std::vector<jit::CacheItem> items;
};

// An entry that another process has just evicted is not damaged.
bool is_damaged(const jit::CacheItem& item) {
    std::error_code ignored;
    return item.kind == Kind::entry && !jit::read_entry(item.path) && fs::exists(item.path, ignored);
}

Json describe(const jit::CacheItem& item, const jit::Entry& entry) {
    const auto idle = std::chrono::duration_cast<std::chrono::seconds>(fs::file_time_type::clock::now() - item.used);
    Json kernels = Json::array();
    for (const jit::KernelResources& kernel : entry.binary.kernels) kernels.push_back(kernel.name);
    return {{"name", entry.name},
            {"arch", entry.binary.arch},
            {"compiler", entry.binary.compiler},
            {"kernels", kernels},
            {"defines", entry.recipe.defines},
            {"options", entry.recipe.options},
            {"bytes", item.bytes},
            {"idle_seconds", std::max<std::int64_t>(idle.count(), 0)},
            {"file", detail::os::text_of(item.path)}};
}

// One file that cannot be deleted does not keep the others.
std::string remove_items(const Folder& folder, const std::vector<jit::CacheItem>& unwanted) {
    std::string problem;
    for (const jit::CacheItem& item : unwanted) {
        if (const auto error = jit::remove_item(item))
            problem = detail::os::text_of(item.path) + ": " + error.message();
    }
    if (!problem.empty()) detail::fail(ErrorKind::io, "cannot delete {}", problem);
    return detail::report_text({{"path", detail::os::text_of(folder.root)},
                                {"removed", unwanted.size()},
                                {"removed_bytes", jit::total_bytes(unwanted)},
                                {"bytes", jit::total_bytes(folder.items) - jit::total_bytes(unwanted)}});
}

}  // namespace

std::string list_cache(const CacheOptions& options) {
    const Folder folder(options);
    Json entries = Json::array();
    for (const jit::CacheItem& item : folder.items) {
        if (item.kind != Kind::entry) continue;
        if (const auto entry = jit::read_entry(item.path)) entries.push_back(describe(item, *entry));
    }
    return detail::report_text({{"path", detail::os::text_of(folder.root)},
                                {"bytes", jit::total_bytes(folder.items)},
                                {"max_bytes", folder.max_bytes},
                                {"entries", entries}});
}

std::string verify_cache(const CacheOptions& options) {
    const Folder folder(options);
    std::size_t good = 0;
    Json damaged = Json::array();
    for (const jit::CacheItem& item : folder.items) {
        if (is_damaged(item)) {
            damaged.push_back(detail::os::text_of(item.path));
        } else if (item.kind == Kind::entry) {
            ++good;
        }
    }
    return detail::report_text({{"path", detail::os::text_of(folder.root)}, {"good", good}, {"damaged", damaged}});
}

std::string prune_cache(const CacheOptions& options) {
    const Folder folder(options);
    std::vector<jit::CacheItem> unwanted;
    std::vector<jit::CacheItem> sound;
    for (const jit::CacheItem& item : folder.items) (is_damaged(item) ? unwanted : sound).push_back(item);
    for (const jit::CacheItem& item : jit::surplus(sound, folder.max_bytes)) unwanted.push_back(item);
    return remove_items(folder, unwanted);
}

std::string clear_cache(const CacheOptions& options) {
    const Folder folder(options);
    return remove_items(folder, folder.items);
}

}  // namespace kiln
