// The conformance vectors of tests/data/vectors, as a test runs them.
#pragma once

#include <kiln/config.hpp>

#include "base/half.hpp"
#include "reference/recipe.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::test {

struct ForwardVector {
    std::string name;
    Config config;
    std::vector<float> params;
    std::vector<float> input;  ///< Dense rows. For a fixed-point grid only the bits mean anything.
    std::int64_t rows = 0;
    float max_level = 0;
    std::vector<double> expected;  ///< The first 32 rows.
    double tolerance = 0;
};

inline const std::filesystem::path vector_folder = "tests/data/vectors";

inline nlohmann::json read_vector(const std::string& name) {
    return nlohmann::json::parse(std::ifstream(vector_folder / (name + ".json")));
}

/// The numbers of an array, or of an array of rows.
inline std::vector<double> numbers_of(const nlohmann::json& array) {
    std::vector<double> numbers;
    for (const nlohmann::json& row : array) {
        for (const nlohmann::json& value : row) numbers.push_back(value.get<double>());  // A number iterates as itself.
    }
    return numbers;
}

/// The config of a vector, or of an entry of `shapes`. Without a number of outputs it is an encoding alone.
inline Config vector_config(const nlohmann::json& vector, std::vector<std::string> overrides = {}) {
    if (vector.contains("precision")) overrides.insert(overrides.begin(), "precision=" + vector["precision"].dump());
    return Config::parse(vector.at("config").dump(),
                         {.n_input_dims = vector.at("n_input_dims").get<int>(),
                          .n_output_dims = vector.value("n_output_dims", 0),
                          .parts = vector.contains("n_output_dims") ? Parts::both : Parts::encoding,
                          .alignment = vector.value("alignment", 1),
                          .overrides = std::move(overrides)});
}

inline std::vector<float> snapshot_params(const std::string& file) {
    const auto snapshot = nlohmann::json::from_msgpack(std::ifstream(vector_folder / file, std::ios::binary));
    const auto& bytes = snapshot.at("params_binary").get_binary();
    std::vector<float> params;
    for (std::size_t i = 0; i < bytes.size(); i += 2) {
        params.push_back(detail::from_half(static_cast<std::uint16_t>(bytes[i] | bytes.at(i + 1) << 8)));
    }
    return params;
}

inline std::vector<float> vector_params(const nlohmann::json& vector, detail::reference::Recipe recipe) {
    if (vector.contains("file")) return snapshot_params(vector["file"].get<std::string>());
    std::vector<float> params;
    for (const nlohmann::json& segment : vector.value("param_segments", nlohmann::json::array())) {
        const float scale = std::ldexp(1.0F, segment.at(1).get<int>());
        for (auto left = segment.at(0).get<std::int64_t>(); left > 0; --left) {
            params.push_back(recipe.signed_value(recipe.kParamsStream, params.size()) * scale);
        }
    }
    return params;
}

inline std::vector<float> vector_input(const nlohmann::json& vector, detail::reference::Recipe recipe) {
    const std::vector<float> range = vector.value("input_range", std::vector<float>{0, 1});
    const bool raw_bits = vector.value("input_format", "") == "uint32";
    std::vector<float> input(vector.at("batch").get<std::size_t>() * vector.at("n_input_dims").get<std::size_t>());
    for (std::size_t i = 0; i < input.size(); ++i) {
        input[i] = raw_bits ? std::bit_cast<float>(recipe.bits(recipe.kInputStream, i))
                            : range.at(0) + (range.at(1) - range.at(0)) * recipe.unit_value(recipe.kInputStream, i);
    }
    return input;
}

/// The vectors whose names start with one of `prefixes`, sorted.
inline std::vector<std::string> vector_names(std::initializer_list<std::string_view> prefixes) {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(vector_folder)) {
        const std::string name = entry.path().stem().string();
        for (const std::string_view prefix : prefixes) {
            if (name.starts_with(prefix) && entry.path().extension() == ".json") names.push_back(name);
        }
    }
    std::sort(names.begin(), names.end());
    return names;
}

/// Every vector that has the output of an encoding or a network.
inline std::vector<std::string> forward_vector_names() {
    return vector_names({"enc_", "net_", "quirk_", "snapshot_"});
}

/// `overrides` may change the precision or the accumulator. The tolerance stays the vector's own.
inline ForwardVector load_forward_vector(const std::string& name, std::vector<std::string> overrides = {}) {
    const nlohmann::json vector = read_vector(name);
    const detail::reference::Recipe recipe{vector.at("seed").get<std::uint32_t>()};
    return {name,
            vector_config(vector, std::move(overrides)),
            vector_params(vector, recipe),
            vector_input(vector, recipe),
            vector.at("batch").get<std::int64_t>(),
            vector.value("max_level", std::numeric_limits<float>::infinity()),
            numbers_of(vector.at("expected").at("output")),
            vector.at("tolerance").at("output").get<double>()};
}

}  // namespace kiln::test
