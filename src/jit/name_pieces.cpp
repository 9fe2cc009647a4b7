#include "jit/name_pieces.hpp"

#include "base/os.hpp"
#include "jit/directives.hpp"
#include "jit/text.hpp"

#include <algorithm>

namespace kiln::detail::jit {

namespace fs = std::filesystem;

NamePieces::NamePieces(const std::vector<std::string_view>& operands, const Macros& macros) {
    for (const std::string_view operand : operands) add_tokens(operand, {});
    Macros unreached = macros;
    const auto reach = [&](const Macros::value_type& macro) {
        // Pasting can make a macro's name, too.
        const bool is_reached = pieces_.contains("##") ? can_spell(macro.first) : pieces_.contains(macro.first);
        if (is_reached) add_definition(macro.second);
        return is_reached;
    };
    while (std::erase_if(unreached, reach) > 0) {
    }
}

void NamePieces::add_definition(std::string_view definition) {
    // A parameter stands for tokens that are counted where they are written.
    Words parameters;
    Tokens tokens(definition);
    if (definition.starts_with('(')) {
        tokens.next();
        for (std::string_view token = tokens.next(); !token.empty() && token != ")"; token = tokens.next())
            parameters.emplace(token);
    }
    add_tokens(tokens.rest(), parameters);
}

void NamePieces::add_tokens(std::string_view text, const Words& parameters) {
    Tokens tokens(text);
    for (std::string_view token = tokens.next(); !token.empty(); token = tokens.next()) {
        if (token.starts_with('"')) {
            strings_.emplace(until(token.substr(1), "\""));
        } else if (!parameters.contains(token)) {
            pieces_.emplace(token);
            // The compiler's own macros, such as `__CUDA_ARCH__`, are numbers.
            if (token.starts_with("__")) pieces_.insert({"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"});
        }
    }
    for (const std::string_view word : split(text.substr(0, text.size() - tokens.rest().size()), " \t\r()<>,/\\")) {
        if (!parameters.contains(word)) words_.emplace(word);
    }
}

bool NamePieces::can_spell(std::string_view name) const {
    std::set<std::size_t> ends = {0};
    for (const std::size_t start : ends) {
        for (std::size_t end = start + 1; end <= name.size(); ++end) {
            const std::string_view part = name.substr(start, end - start);
            const auto piece = pieces_.lower_bound(part);
            if (piece == pieces_.end() || !piece->starts_with(part)) break;
            if (*piece == part) ends.insert(end);
        }
    }
    return ends.contains(name.size());
}

std::set<std::string> NamePieces::names_from(const fs::path& folder) const {
    std::set<std::string> names = strings_;
    search(folder.empty() ? "." : folder, "", {}, names);
    return names;
}

std::set<std::string> NamePieces::absolute_names() const {
    std::set<std::string> names = strings_;
    if (pieces_.contains("/")) search("/", "/", {}, names);
    for (const std::string& drive : words_) {
        if (drive.ends_with(':') && os::path_of(drive + "/").is_absolute())
            search(os::path_of(drive + "/"), drive + "/", {}, names);
    }
    return names;
}

void NamePieces::search(const fs::path& folder, const std::string& prefix, std::set<fs::path> passed,
                        std::set<std::string>& names) const {
    std::error_code error;
    if (!passed.insert(fs::canonical(folder, error)).second) return;
    Words entries = words_;
    for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
        if (std::string name = os::text_of(entry->path().filename()); can_spell(name)) entries.insert(std::move(name));
    }
    const bool can_descend = pieces_.contains("/") || pieces_.contains("\\");
    for (const std::string& entry : entries) {
        const fs::path path = folder / os::path_of(entry);
        const fs::file_status status = fs::status(path, error);
        if (fs::is_regular_file(status)) names.insert(prefix + entry);
        if (fs::is_directory(status) && can_descend) search(path, prefix + entry + "/", passed, names);
    }
}

}  // namespace kiln::detail::jit
