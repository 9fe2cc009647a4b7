#include "jit/miss.hpp"

#include "base/cuda_version.hpp"
#include "base/os.hpp"
#include "jit/upkeep.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <tuple>

namespace kiln::detail::jit {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr std::size_t kMostLines = 4;
constexpr std::size_t kMostWords = 4;

std::string listing(Words words) {
    if (words.size() > kMostWords) {
        words[kMostWords - 1] = fmt::format("and {} more", words.size() - kMostWords + 1);
        words.resize(kMostWords);
    }
    std::string text;
    for (const std::string& word : words) text += (text.empty() ? "" : " ") + word;
    return text;
}

std::string contrast(std::string_view part, const std::string& cached, const std::string& wanted) {
    return fmt::format("{} (cached: {}; wanted: {})", part, cached.empty() ? "none" : cached,
                       wanted.empty() ? "none" : wanted);
}

Words without(Words words, const Words& others) {
    std::erase_if(words, [&](const std::string& word) { return std::ranges::count(others, word) > 0; });
    return words;
}

std::string contrast_lists(std::string_view part, const Words& cached, const Words& wanted) {
    const std::string only_cached = listing(without(cached, wanted));
    const std::string only_wanted = listing(without(wanted, cached));
    if (only_cached.empty() && only_wanted.empty()) return fmt::format("the order of its {}", part);
    return contrast(part, only_cached, only_wanted);
}

std::string contrast_headers(const Recipe& cached, const Recipe& wanted) {
    std::vector<std::pair<std::string, std::string>> unshared;
    std::ranges::set_symmetric_difference(cached.headers, wanted.headers, std::back_inserter(unshared));
    std::set<std::string> names;
    for (const auto& [name, digest] : unshared) names.insert(name);
    return fmt::format("headers ({}; kiln's own change with its release)", listing({names.begin(), names.end()}));
}

Words differences(const Recipe& cached, const Recipe& wanted) {
    Words found;
    if (cached.arch != wanted.arch) found.push_back(contrast("architecture", cached.arch, wanted.arch));
    if (cached.source != wanted.source) found.emplace_back("source");
    if (cached.defines != wanted.defines) found.push_back(contrast_lists("defines", cached.defines, wanted.defines));
    if (cached.options != wanted.options) {
        found.push_back(contrast_lists("options", cached.options, wanted.options));
    } else if (cached.debug_name != wanted.debug_name) {
        found.push_back(contrast("the name in its line information", cached.debug_name, wanted.debug_name));
    }
    if (cached.headers != wanted.headers) found.push_back(contrast_headers(cached, wanted));
    if (cached.include_id != wanted.include_id) {
        found.push_back(contrast("include id", cached.include_id, wanted.include_id));
    } else if (cached.included != wanted.included) {
        found.emplace_back("the contents of its include folders");
    }
    return found;
}

std::string why_unused(const Entry& entry, std::optional<int> driver_version) {
    const std::string match = fmt::format("{} matches, but NVRTC {} built it", entry.name, entry.binary.compiler);
    if (!driver_version || driver_can_load(entry.fit, entry.nvrtc_version, driver_version)) {
        return match + ", and this machine prefers another; cache-only mode would take it";
    }
    return fmt::format("{}, and the driver is too old: it supports CUDA {}. Warm with an NVRTC no newer than that",
                       match, cuda_version_text(*driver_version));
}

/// Sorts the nearest first.
struct Finding {
    bool unrelated = false;
    std::size_t distance = 0;
    std::string text;

    bool operator<(const Finding& other) const {
        return std::tie(unrelated, distance, text) < std::tie(other.unrelated, other.distance, other.text);
    }
};

std::string describe_folder(const fs::path& root, std::size_t entries, std::size_t foreign) {
    std::error_code error;
    const fs::directory_iterator listed(root, error);
    if (error) return fmt::format("{} ({})", os::text_of(root), error.message());
    return fmt::format("{} (entries: {}{})", os::text_of(root), entries,
                       foreign > 0 ? fmt::format("; in the format of another release: {}", foreign) : "");
}

}  // namespace

std::string explain_miss(const std::string& name, const Recipe& wanted, const Bundle* bundle,
                         std::span<const Cache> layers, std::optional<int> driver_version) {
    const std::string key = wanted.key();
    std::set<Finding> findings;
    const auto compare = [&](const Entry& entry) {
        const Words parts = differences(entry.recipe, wanted);
        // An entry under another name is no relative, unless the source is the same.
        const bool unrelated = entry.name != name && entry.recipe.source != wanted.source;
        findings.insert({unrelated, parts.size(),
                         parts.empty() ? why_unused(entry, driver_version)
                                       : fmt::format("{} differs in {}", entry.name, fmt::join(parts, ", "))});
    };
    Words folders;
    if (bundle != nullptr) {
        for (const auto& [its_key, entry] : bundle->entries()) compare(entry);
        folders.push_back(fmt::format("{} (entries: {})", bundle->name(), bundle->entries().size()));
    }
    for (const Cache& layer : layers) {
        if (layer.root().empty()) continue;
        if (const std::string problem = layer.distrust(); !problem.empty()) {
            folders.push_back(fmt::format("{} (not trusted, as {})", os::text_of(layer.root()), problem));
            continue;
        }
        for (const fs::path& file : layer.files(key)) {
            if (!read_entry(file)) findings.insert({.text = os::text_of(file) + " is damaged or unreadable"});
            if (const std::string problem = layer.distrust(file); !problem.empty()) {
                findings.insert({.text = "its entry is not trusted, as " + problem});
            }
        }
        std::size_t entries = 0;
        std::size_t foreign = 0;
        for (const CacheItem& item : cache_items(layer.root())) {
            if (item.kind == CacheItem::Kind::foreign_entry) ++foreign;
            const std::optional<Entry> entry =
                item.kind == CacheItem::Kind::entry ? read_entry(item.path) : std::nullopt;
            if (!entry) continue;
            ++entries;
            if (layer.distrust(item.path).empty()) compare(*entry);
        }
        folders.push_back(describe_folder(layer.root(), entries, foreign));
    }
    if (folders.empty()) return "There is no cache folder; set KILN_CACHE_DIR.";

    std::string text = fmt::format("Searched {}.", fmt::join(folders, ", "));
    if (findings.empty()) return text;
    const bool all_unrelated = findings.begin()->unrelated;
    if (all_unrelated) text += fmt::format(" No entry is named {}.", name);
    text += " The nearest:";
    std::size_t lines = 0;
    for (const Finding& finding : findings) {
        if (finding.unrelated == all_unrelated && lines++ < kMostLines) text += "\n  " + finding.text;
    }
    return text;
}

}  // namespace kiln::detail::jit
