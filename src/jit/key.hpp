#pragma once

#include "jit/compiler.hpp"
#include "jit/fields.hpp"

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace kiln::detail::jit {

/// Everything in a request that shapes its code, equal on every machine and in every folder.
///
/// An entry keeps its recipe, so that a miss can say how it differs.
struct Recipe {
    std::string arch;
    std::string source;      ///< Its digest.
    std::string debug_name;  ///< Debug and line information refer to the source by name. Empty without them.
    std::vector<std::string> defines;
    std::vector<std::string> options;
    std::map<std::string, std::string> headers;  ///< The digest of each, by name.
    std::string include_id;
    std::string included;  ///< Without an id: a digest of the files on disk that the source may include.

    [[nodiscard]] std::string encode() const;
    [[nodiscard]] static Recipe decode(FieldReader fields);

    /// What the cache files it under.
    [[nodiscard]] std::string key() const;
};

/// `caches` are left out of any include folder that holds them. Throws `ErrorKind::argument` for a malformed request.
Recipe recipe_of(const Request& request, std::span<const std::filesystem::path> caches);

}  // namespace kiln::detail::jit
