// A config's JSON with its parents merged and overrides applied, which remembers where each value came from.
#pragma once

#include <kiln/config.hpp>

#include "config/json_text.hpp"

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {

/// Keys and array indices, from the top level down.
using JsonPath = std::vector<std::string>;

/// The text of a config file, or just enough of it to show that it is too large.
std::string read_config_file(const std::filesystem::path& file);

class Document {
public:
    /// `file` is where `text` was read from, or empty.
    Document(std::string_view text, const std::filesystem::path& file, const ConfigOptions& options);
    ~Document();

    [[nodiscard]] const Json& root() const { return *root_; }
    [[nodiscard]] const Log& log() const { return log_; }

    /// How a message about a value begins, as in "base.json: encoding.nested[0].otype".
    [[nodiscard]] std::string locate(const JsonPath& path) const;

private:
    struct File;

    struct Override {
        JsonPath path;
        std::string origin;
    };

    void add_with_parents(std::string_view text, const std::filesystem::path& file);
    void apply(std::string_view override_text);
    [[nodiscard]] const std::string& origin_of(const JsonPath& path) const;

    Log log_;
    std::vector<File> files_;  ///< The config, then its parent, and so on.
    std::vector<Override> overrides_;
    std::unique_ptr<Json> root_;
};

}  // namespace kiln::detail
