// The published schema against the parser, which is asked only what a user could ask it.
#include "config/spelling.hpp"
#include "reading.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <functional>
#include <set>
#include <sstream>

namespace kiln::test {
namespace {

using nlohmann::json;

const json& schema() {
    static const json parsed = json::parse(std::ifstream("docs/config.schema.json"));
    return parsed;
}

const json& definition(const std::string& name) {
    return schema().at("definitions").at(name);
}

/// The keys that a schema gives an object of this `otype`, with their rules.
json keys_of(const json& node, const json& otype) {
    if (node.contains("$ref")) {
        return keys_of(schema().at(json::json_pointer(node["$ref"].get<std::string>().substr(1))), otype);
    }
    if (node.contains("if")) {
        const json& names = node["if"].at("properties").at("otype").at("enum");
        return std::count(names.begin(), names.end(), otype) > 0 ? keys_of(node.at("then"), otype) : json::object();
    }
    json keys = node.value("properties", json::object());
    for (const json& more : node.value("allOf", json::array())) keys.update(keys_of(more, otype));
    return keys;
}

/// What the parser makes of a config.
struct Reading {
    std::string error;
    std::string warnings;
    detail::Spec spec;
};

/// One object of a valid config, and the keys that the schema gives it.
struct Place {
    json config;
    json::json_pointer path;
    json keys;

    /// Sets a key, beside the activation that it needs to count, if any.
    [[nodiscard]] Reading with(const std::string& key, const json& value) const {
        static const json activations = {{"frequency", "Sine"}, {"sharpness", "Softplus"}, {"slope", "LeakyReLU"}};
        json edited = config;
        if (path.to_string() == "/network" && activations.contains(key)) edited[path]["activation"] = activations[key];
        edited[path][key] = value;
        Reading reading;
        const auto log = [&](LogLevel, std::string_view warning) { reading.warnings += warning; };
        try {
            reading.spec = spec_of(Config::parse(edited.dump(), {.log = log}));
        } catch (const Error& error) {
            reading.error = error.what();
        }
        return reading;
    }

    /// No key takes this value, so only one that goes unread gets by with it.
    [[nodiscard]] Reading with_nonsense(const std::string& key) const { return with(key, json::array({json()})); }

    [[nodiscard]] std::string name() const { return path.to_string() + " " + config.at(path).dump(); }
};

Place place_of(const std::string& section, const json& node, const json& otype, bool is_part) {
    const int n_inputs = otype == "NRC" || otype == "OneBlobFrequency" ? 8 : 3;
    const json base = {{"n_input_dims", otype == "Embedding" ? 1 : n_inputs},
                       {"n_output_dims", 3},
                       {"encoding", json::object()},
                       {"network", json::object()}};
    Place place{base, json::json_pointer(section.empty() ? "" : "/" + section), keys_of(node, otype)};
    if (is_part) {
        place.config[place.path] = {{"otype", "Composite"}, {"nested", json::array()}};
        place.path = place.path / "nested" / 0;
    }
    if (!section.empty()) place.config[place.path] = {{"otype", otype}};
    if (is_part && section == "encoding") place.config[place.path]["n_dims_to_encode"] = 1;
    if (otype == "Empty") place.config[place.path]["include_input"] = true;  // Or the network would have no input.
    if (otype == "Composite") place.config[place.path]["nested"] = json::array({json::object()});
    if (otype == "Embedding") place.config[place.path].update({{"n_entries", 5}, {"n_output_dims", 4}});
    if (otype == "Formula") place.config[place.path]["formula"] = "p - t";
    return place;
}

/// The top level, every `otype` of every section, and a part of each kind of composite.
std::vector<Place> every_place() {
    std::vector<Place> places = {place_of("", schema(), {}, false)};
    for (const std::string section : {"encoding", "network", "loss", "optimizer"}) {
        const json& otype = definition(section).at("properties").at("otype");
        for (const json& name : otype.at("enum")) places.push_back(place_of(section, definition(section), name, false));
        if (schema().at("definitions").contains(section + "_part")) {
            places.push_back(place_of(section, definition(section + "_part"), otype.at("default"), true));
        }
    }
    return places;
}

/// Every string literal of the readers that could be a key. The parser can know no other.
std::set<std::string> words_of_the_readers() {
    std::set<std::string> words;
    for (const auto& file : std::filesystem::recursive_directory_iterator("src")) {
        if (!file.path().filename().string().starts_with("read_") && file.path().parent_path() != "src/ops") continue;
        std::ifstream source(file.path());
        for (std::string word; std::getline(source, word, '"');) {
            if (!word.empty() && std::isdigit(static_cast<unsigned char>(word.front())) == 0 &&
                word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_$") == std::string::npos) {
                words.insert(word);
            }
        }
    }
    return words;
}

/// From "expected one of A, B, got ...".
std::vector<std::string> names_listed_in(const std::string& error) {
    const std::size_t first = error.find("one of ") + 7;
    std::istringstream list(error.substr(first, error.find(", got") - first));
    std::vector<std::string> names;
    for (std::string name; std::getline(list >> std::ws, name, ',');) names.push_back(name);
    return names;
}

/// What the keys decide that a resolved config shows only if they are given.
json unlisted_settings(const detail::Spec& spec) {
    return {spec.n_params, encoding_in(spec).width, spec.deterministic, spec.layers.front().activation.parameter};
}

void for_each_key(const std::function<void(const Place&, const std::string&, const json&)>& check) {
    for (const Place& place : every_place()) {
        for (const auto& entry : place.keys.items()) {
            INFO(entry.key(), " in ", place.name());
            check(place, entry.key(), entry.value());
        }
    }
}

TEST_CASE("the schema has the keys that the parser reads, and no others") {
    const std::set<std::string> words = words_of_the_readers();
    REQUIRE(words.contains("log2_hashmap_size"));
    const auto is_read = [](const Place& place, const std::string& key) {
        return place.with_nonsense(key).warnings.find(key + ": unknown key") == std::string::npos;
    };
    for_each_key([&](const Place& place, const std::string& key, const json&) { CHECK(is_read(place, key)); });

    // An unknown key changes nothing, so one config can try many: as many as get a warning each.
    constexpr std::size_t kMostWarnings = 90;
    const json& forms = schema().at("dependencies");  // These keys make it another kind of config.
    for (const Place& place : every_place()) {
        std::vector<std::string> others;
        std::ranges::copy_if(words, std::back_inserter(others), [&](const auto& word) {
            return !place.keys.contains(word) && !(place.path.empty() && forms.contains(word));
        });
        for (std::size_t first = 0; first < others.size(); first += kMostWarnings) {
            const auto batch = std::span(others).subspan(first, std::min(kMostWarnings, others.size() - first));
            Place crowded = place;
            for (const std::string& word : batch) crowded.config[place.path][word] = json::array({json()});
            const Reading reading = crowded.with_nonsense(batch.front());
            INFO(place.name());
            REQUIRE(reading.error == "");
            for (const std::string& word : batch) {
                CHECK_MESSAGE(reading.warnings.find(word + ": unknown key") != std::string::npos, word);
            }
        }
    }
}

TEST_CASE("the schema has the names that the parser takes, and no others") {
    for_each_key([](const Place& place, const std::string& key, const json& rule) {
        const std::string error = place.with_nonsense(key).error;
        const json offered = (rule.contains("anyOf") ? rule["anyOf"].at(0) : rule).value("enum", json::array());
        if (error.find("one of ") == std::string::npos) {
            for (const json& number : offered) CHECK(place.with(key, number).error.find(key) == std::string::npos);
            return;
        }
        const std::vector<std::string> names = names_listed_in(error);
        for (const std::string& name : names)
            CHECK_MESSAGE(std::count(offered.begin(), offered.end(), name) == 1, name);
        for (const std::string name : offered) {
            CHECK_MESSAGE(std::ranges::any_of(names, std::bind_front(detail::same_name, name)), name);
        }
    });
}

TEST_CASE("the schema has a graph's kinds of node, and the keys that they add") {
    const json graph = json::parse(R"({"inputs": [{"name": "x", "n_dims": 3}], "outputs": "y",
                                       "nodes": [{"name": "y", "otype": "Identity", "input": "x"}]})");
    const json::json_pointer node("/nodes/0");
    const auto check_keys = [](const Place& place) {
        for (const auto& entry : place.keys.items())
            CHECK_MESSAGE(place.with_nonsense(entry.key()).error.find(entry.key()) != std::string::npos, entry.key());
    };
    check_keys({graph, json::json_pointer(), definition("graph").at("properties")});
    check_keys({graph, json::json_pointer("/inputs/0"), definition("input").at("properties")});
    check_keys({graph, node, definition("node").at("properties")});
    check_keys({graph, node, definition("encoding_node").at("properties")});

    std::vector<std::string> offered;
    for (const json& kind : definition("node").at("anyOf")) {
        const json keys = keys_of(kind, {});
        for (const std::string name : keys.at("otype").at("enum")) offered.push_back(name);
    }
    std::vector<std::string> taken = names_listed_in(Place{graph, node, {}}.with_nonsense("otype").error);
    std::ranges::sort(offered);
    std::ranges::sort(taken);
    CHECK(offered == taken);
}

TEST_CASE("the schema has the parser's defaults") {
    // These follow from other keys, or from nothing.
    const std::set<std::string> derived = {"type", "per_level_scale", "n_dims_to_encode", "dims_to_encode_begin"};
    for_each_key([&](const Place& place, const std::string& key, const json& rule) {
        const Reading absent = place.with(key, nullptr);
        if (rule.contains("$ref") || derived.contains(key)) {
            CHECK(!rule.contains("default"));
            return;
        }
        if (!absent.error.empty()) {
            if (rule.contains("default")) CHECK(place.with(key, rule["default"]).error == absent.error);
            return;
        }
        const json resolved = json::parse(absent.spec.resolved_json).at(place.path);
        if (resolved.contains(key)) {
            CHECK(rule.value("default", json()) == resolved[key]);
        } else if (rule.contains("default")) {
            CHECK(unlisted_settings(place.with(key, rule["default"]).spec) == unlisted_settings(absent.spec));
        }
    });
}

TEST_CASE("the schema has the parser's ranges") {
    for_each_key([](const Place& place, const std::string& key, const json& rule) {
        const auto takes = [&](double value) {
            return place.with(key, value).error.find(key + ": expected a") == std::string::npos;
        };
        const double step = rule.value("type", json()) == "number" ? 1e-3 : 1;
        const auto check_bound = [&](const std::string& name, double inside, double outside) {
            if (!rule.contains(name)) return;
            CHECK_MESSAGE(takes(rule[name].get<double>() + inside), name);
            CHECK_MESSAGE(!takes(rule[name].get<double>() + outside), name);
        };
        check_bound("minimum", 0, -step);
        check_bound("maximum", 0, step);
        check_bound("exclusiveMinimum", step, 0);
        check_bound("exclusiveMaximum", -step, 0);
    });
}

}  // namespace
}  // namespace kiln::test
