// Compares results with the fields of a conformance vector.
#pragma once

#include "reference/check_case.hpp"
#include "reference/recipe.hpp"
#include "support/vectors.hpp"

#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <span>
#include <string>
#include <vector>

namespace kiln::test {

/// Checks a field of `vector["expected"]` to its tolerance, whether it holds every value or a digest of them.
inline void check_field(std::span<const float> values, const nlohmann::json& vector, const std::string& field) {
    using detail::reference::relative_error;
    CAPTURE(field);
    const nlohmann::json& expected = vector.at("expected").at(field);
    const auto tolerance = vector.at("tolerance").at(field).get<double>();
    if (expected.is_array()) {
        CHECK(relative_error(values, numbers_of(expected)) <= tolerance);
        return;
    }

    std::vector<float> picked;
    for (const nlohmann::json& index : expected.at("index")) {
        REQUIRE(index.get<std::size_t>() < values.size());
        picked.push_back(values[index.get<std::size_t>()]);
    }
    const detail::reference::Recipe recipe{vector.at("seed").get<std::uint32_t>()};
    std::vector<double> sums(32);
    double squares = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
        const std::uint32_t bits = recipe.bits(7, i);
        sums[bits & 31] += bits >> 31 != 0 ? -values[i] : values[i];
        squares += double{values[i]} * values[i];
    }
    const std::vector<float> sketch(sums.begin(), sums.end());
    const std::vector<float> norm{static_cast<float>(std::sqrt(squares))};
    CHECK(relative_error(picked, numbers_of(expected.at("value"))) <= tolerance);
    CHECK(relative_error(sketch, numbers_of(expected.at("sketch"))) <= tolerance);
    CHECK(relative_error(norm, numbers_of(expected.at("norm"))) <= tolerance);
}

}  // namespace kiln::test
