#include "config/document.hpp"

#include "base/fail.hpp"
#include "config/limits.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <optional>

namespace kiln::detail {
namespace {

namespace fs = std::filesystem;

std::optional<std::size_t> as_index(std::string_view step) {
    std::size_t index = 0;
    const auto [end, error] = std::from_chars(step.data(), step.data() + step.size(), index);
    if (error != std::errc() || end != step.data() + step.size()) return std::nullopt;
    return index;
}

bool holds(const Json& root, const JsonPath& path) {
    Json::json_pointer pointer;
    for (const std::string& step : path) pointer.push_back(step);
    return root.contains(pointer);
}

/// Splits `a.b[0].c` or `a.b.0.c`.
JsonPath split_path(std::string_view text) {
    JsonPath path(1);
    for (const char c : text) {
        if (c == '.' || c == '[') {
            path.emplace_back();
        } else if (c != ']' && c != ' ') {
            path.back() += c;
        }
    }
    return path;
}

Json json_or_string(std::string_view text) {
    try {
        return parse_json(text, "", {});
    } catch (const Error&) {
        return text;
    }
}

}  // namespace

std::string read_config_file(const fs::path& file) {
    std::error_code error;
    const fs::file_status status = fs::status(file, error);
    if (error) fail(ErrorKind::io, "cannot read {}: {}", file.string(), error.message());
    if (fs::is_directory(status)) fail(ErrorKind::io, "cannot read {}: it is a folder", file.string());

    std::ifstream stream(file, std::ios::binary);
    std::string text;
    std::array<char, 4096> chunk{};
    while (stream && text.size() <= limits::file_bytes) {
        stream.read(chunk.data(), chunk.size());
        text.append(chunk.data(), static_cast<std::size_t>(stream.gcount()));
    }
    if (!stream && !stream.eof()) {
        fail(ErrorKind::io, "cannot read {}: {}", file.string(), std::generic_category().message(errno));
    }
    return text;
}

struct Document::File {
    fs::path path;
    std::string origin;
    Json content;
};

Document::Document(std::string_view text, const fs::path& file, const ConfigOptions& options) : log_(options.log) {
    add_with_parents(text, file);
    root_ = std::make_unique<Json>(files_.back().content);
    for (auto child = files_.rbegin() + 1; child != files_.rend(); ++child) root_->merge_patch(child->content);
    for (const std::string& override_text : options.overrides) apply(override_text);
}

Document::~Document() = default;

void Document::add_with_parents(std::string_view text, const fs::path& file) {
    const std::string origin = file.empty() ? "config" : file.string();
    Json content = parse_json(text, origin, log_);
    if (!content.is_object()) {
        fail(ErrorKind::config, "{}: expected a JSON object, got {}", origin, excerpt(content));
    }
    const Json name = content.value("parent", Json());
    files_.push_back({file, origin, std::move(content)});
    if (name.is_null()) return;

    if (!name.is_string()) fail(ErrorKind::config, "{}: parent: expected a file name, got {}", origin, excerpt(name));
    const fs::path parent = file.parent_path() / name.get<std::string>();
    std::error_code ignored;
    if (!fs::is_regular_file(parent, ignored)) {
        fail(ErrorKind::config, "{}: parent: there is no file {}", origin, parent.string());
    }
    for (const File& descendant : files_) {
        if (fs::equivalent(descendant.path, parent, ignored)) {
            fail(ErrorKind::config, "{}: parent: {} would inherit from itself", origin, descendant.origin);
        }
    }
    if (files_.size() > limits::parents) {
        fail(ErrorKind::config, "{}: has a chain of more than {} parents", files_.front().origin, limits::parents);
    }
    add_with_parents(read_config_file(parent), parent);
}

void Document::apply(std::string_view override_text) {
    const std::string origin = "override " + excerpt(override_text);
    const std::size_t equals = override_text.find('=');
    const JsonPath path = split_path(override_text.substr(0, equals));
    if (equals == std::string_view::npos || std::count(path.begin(), path.end(), "") > 0) {
        fail(ErrorKind::config, "{}: expected PATH=VALUE, as in network.n_neurons=64", origin);
    }
    if (path.size() > limits::nesting) fail(ErrorKind::config, "{}: nested more than {} deep", origin, limits::nesting);
    if (path[0] == "parent") fail(ErrorKind::config, "{}: parents are merged before overrides apply", origin);

    Json* target = root_.get();
    for (const std::string& step : path) {
        if (target->is_array()) {
            const std::optional<std::size_t> index = as_index(step);
            if (!index || *index >= target->size()) {
                fail(ErrorKind::config, "{}: expected an index below {}, got {}", origin, target->size(), step);
            }
            target = &(*target)[*index];
        } else if (target->is_object() || target->is_null()) {
            target = &(*target)[step];
        } else {
            fail(ErrorKind::config, "{}: cannot set {} inside the value {}", origin, step, excerpt(*target));
        }
    }
    *target = json_or_string(override_text.substr(equals + 1));
    overrides_.push_back({path, origin});
}

const std::string& Document::origin_of(const JsonPath& path) const {
    for (auto edit = overrides_.rbegin(); edit != overrides_.rend(); ++edit) {
        if (edit->path.size() <= path.size() && std::equal(edit->path.begin(), edit->path.end(), path.begin())) {
            return edit->origin;
        }
    }
    for (const File& file : files_) {
        if (holds(file.content, path)) return file.origin;
    }
    return origin_of({path.begin(), path.end() - 1});  // Every file holds the empty path.
}

std::string Document::locate(const JsonPath& path) const {
    std::string text = origin_of(path);
    for (const std::string& step : path) {
        const std::string quoted = excerpt(step);  // A key may be long, or hold control characters.
        const std::string key = quoted.substr(1, quoted.size() - (quoted.ends_with('"') ? 2 : 1));
        text += &step == path.data() ? ": " + key : as_index(step) ? "[" + key + "]" : "." + key;
    }
    return text;
}

}  // namespace kiln::detail
