// The file names that an `#include` of a macro may expand to.
//
// Only the compiler knows which definitions hold, and it does not say which files it read. So nothing is expanded here.
// Whatever the result, it is a string or a run of tokens from the macros involved, and the disk says which runs exist.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail::jit {

/// For each macro's name, the text that follows it in each of its definitions.
using Macros = std::multimap<std::string_view, std::string_view>;

class NamePieces {
public:
    /// Gathers the tokens of `operands`, and of every definition of every macro that they may reach.
    NamePieces(const std::vector<std::string_view>& operands, const Macros& macros);

    /// The strings among them, and the paths from `folder` of the files that the rest can spell.
    [[nodiscard]] std::set<std::string> names_from(const std::filesystem::path& folder) const;

    /// The same for absolute paths.
    [[nodiscard]] std::set<std::string> absolute_names() const;

private:
    using Words = std::set<std::string, std::less<>>;

    void add_definition(std::string_view definition);
    void add_tokens(std::string_view text, const Words& parameters);
    [[nodiscard]] bool can_spell(std::string_view name) const;
    void search(const std::filesystem::path& folder, const std::string& prefix, std::set<std::filesystem::path> passed,
                std::set<std::string>& names) const;

    Words pieces_ = {" "};
    Words words_;  ///< Runs of pieces, tried in every folder: no listing has `..`, and a folder may refuse to give one.
    std::set<std::string> strings_;
};

}  // namespace kiln::detail::jit
