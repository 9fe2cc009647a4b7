// A config's JSON with its parents merged and overrides applied, which remembers where each value came from.
#pragma once

#include <kiln/config.hpp>

#include "config/edit_audit.hpp"
#include "config/json_text.hpp"

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {

/// The text of a config file, or just enough of it to show that it is too large.
std::string read_config_file(const std::filesystem::path& file);

class Document {
public:
    /// `file` is where `text` was read from, or empty.
    Document(std::string_view text, const std::filesystem::path& file, const ConfigOptions& options,
             Warnings& warnings);
    ~Document();

    [[nodiscard]] const Json& root() const { return *root_; }
    [[nodiscard]] Warnings& warnings() const { return warnings_; }
    [[nodiscard]] EditAudit& audit() const { return *audit_; }

    /// As `Config::files`.
    [[nodiscard]] std::vector<std::filesystem::path> files() const;

    /// Edits to the nodes of a config that only stands for a graph. They apply to its resolved config.
    [[nodiscard]] const std::vector<std::string>& graph_edits() const { return graph_edits_; }

    /// A message about a value, as in "base.json: encoding.nested[0].otype: REMARK (line 7)".
    [[nodiscard]] std::string about(const JsonPath& path, std::string_view remark) const;

private:
    struct File;

    struct Override {
        JsonPath path;
        std::string origin;
    };

    struct Source {
        std::string_view origin;
        std::optional<int> line = {};
    };

    void add_with_parents(std::string_view text, const std::filesystem::path& file);
    void apply(std::string_view override_text, const ConfigOptions& options);
    [[nodiscard]] Source source_of(const JsonPath& path) const;

    Warnings& warnings_;
    std::size_t bytes_ = 0;
    std::vector<File> files_;  ///< The config, then its parent, and so on.
    std::vector<Override> overrides_;
    std::vector<std::string> graph_edits_;
    std::unique_ptr<Json> root_;
    std::unique_ptr<EditAudit> audit_ = std::make_unique<EditAudit>();
};

}  // namespace kiln::detail
