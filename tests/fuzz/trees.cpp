#include "fuzz/trees.hpp"

#include "config/json_text.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

namespace kiln::fuzz {
namespace {

// Not the type that kiln uses, or the linker would give this file kiln's slow, instrumented copy of it.
using Json = nlohmann::ordered_json;

std::map<std::string, std::vector<Json>> donors;

bool is_packed(const std::string& document) {
    return !document.empty() && static_cast<unsigned char>(document.front()) >= 0x80;
}

/// Discarded if it is malformed.
Json decode(const std::string& document) {
    try {
        return is_packed(document) ? Json::from_msgpack(document) : Json::parse(document);
    } catch (const std::exception&) {
        return Json::value_t::discarded;
    }
}

std::string encode(const Json& tree, bool packed) {
    if (!packed) return tree.dump(-1, ' ', false, Json::error_handler_t::replace);
    std::string bytes;
    Json::to_msgpack(tree, bytes);
    return bytes;
}

void collect(Json& node, std::vector<std::pair<std::string, Json*>>& members) {
    if (!node.is_structured()) return;
    for (const auto& item : node.items()) {
        members.emplace_back(item.key(), &item.value());
        if (item.key() != "bytes") collect(item.value(), members);
    }
}

template <class Items>
const auto& any_of(const Items& items, Random& random) {
    return *std::next(items.begin(), static_cast<std::ptrdiff_t>(random() % items.size()));
}

/// Mostly at or beside a power of two, where limits lie and integers end.
Json edge_number(Random& random) {
    if (one_in(4, random))
        return any_of(std::array{-1.0, 0.0, 0.5, 1.0001, 1e-45, 3.4e38, 1e39, -1e300, 1e308}, random);
    const auto exponent = static_cast<int>(random() % (one_in(2, random) ? 8 : one_in(2, random) ? 33 : 65));
    if (one_in(8, random)) return std::ldexp(1.0, exponent);
    return (exponent == 64 ? 0 : std::uint64_t{1} << exponent) + random() % 3 - 1;
}

void mutate_value(Json& value, Random& random) {
    if (value.is_number()) {
        value = edge_number(random);
    } else if (value.is_boolean()) {
        value = !value.get<bool>();
    } else if (value.is_string()) {
        value = mutate_tree(value.get<std::string>(), random);  // A checkpoint keeps its config as a string.
    } else if (value.is_binary()) {
        const std::string bytes = mutate_bytes({value.get_binary().begin(), value.get_binary().end()});
        value = Json::binary({bytes.begin(), bytes.end()});
    } else if (value.is_structured() && !value.empty() && one_in(2, random)) {
        value.erase(std::next(value.begin(), static_cast<std::ptrdiff_t>(random() % value.size())));
    } else if (value.is_array()) {
        value.push_back(value.empty() ? Json() : any_of(value, random));
    } else {
        const auto& [key, values] = any_of(donors, random);
        value[one_in(8, random) ? mutate_bytes(key) : key] = any_of(values, random);
    }
}

}  // namespace

void add_donor(const std::string& document) {
    Json tree = decode(document);
    std::vector<std::pair<std::string, Json*>> members;
    collect(tree, members);
    for (const auto& [key, value] : members) {
        if (std::count(donors[key].begin(), donors[key].end(), *value) == 0) donors[key].push_back(*value);
    }
}

std::string mutate_tree(const std::string& document, Random& random) {
    Json tree = decode(document);
    if (tree.is_discarded() || one_in(8, random)) return mutate_bytes(document);
    std::vector<std::pair<std::string, Json*>> members = {{"", &tree}};
    collect(tree, members);
    const auto& [key, value] = any_of(members, random);
    if (one_in(8, random)) {
        *value = any_of(any_of(donors, random).second, random);
    } else if (donors.contains(key) && one_in(value->is_string() ? 2 : 4, random)) {
        *value = any_of(donors.at(key), random);
    } else {
        mutate_value(*value, random);
    }
    return encode(tree, is_packed(document));
}

std::string inside_config(const std::string& snapshot, const std::string& config) {
    Json tree = decode(config);
    tree["snapshot"] = decode(snapshot);
    return encode(tree, is_packed(snapshot));
}

bool names_a_path(std::string_view config) {
    if (config.find_first_of("/\\") == std::string_view::npos) return false;
    detail::Json tree;
    detail::Warnings dropped({});
    detail::Outline unused;
    succeeds([&] { tree = detail::parse_json(config, "", dropped, unused); });
    return std::any_of(tree.begin(), tree.end(), [](const detail::Json& value) {
        return value.is_string() && value.get<std::string>().find('/') != std::string::npos;
    });
}

}  // namespace kiln::fuzz
