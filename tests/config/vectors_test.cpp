// Shapes and initial parameters, against tiny-cuda-nn's.
#include "support/vectors.hpp"

#include "config/initial_params.hpp"
#include "reading.hpp"
#include "reference/check_case.hpp"

#include <span>

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::test;

namespace {

void check_digest(std::span<const float> values, const nlohmann::json& vector, const std::string& field) {
    CAPTURE(field);
    const nlohmann::json& digest = vector.at("expected").at(field);
    const reference::Recipe recipe{vector.at("seed").get<std::uint32_t>()};
    const auto tolerance = vector.at("tolerance").at(field).get<double>();

    std::vector<float> picked;
    for (const nlohmann::json& index : digest.at("index")) picked.push_back(values[index.get<std::size_t>()]);
    std::vector<double> sums(32);
    double squares = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
        const std::uint32_t bits = recipe.bits(7, i);
        sums[bits & 31] += bits >> 31 != 0 ? -values[i] : values[i];
        squares += double{values[i]} * values[i];
    }
    const std::vector<float> sketch(sums.begin(), sums.end());
    CHECK(reference::relative_error(picked, digest.at("value").get<std::vector<double>>()) <= tolerance);
    CHECK(reference::relative_error(sketch, digest.at("sketch").get<std::vector<double>>()) <= tolerance);
    CHECK(std::abs(std::sqrt(squares) / digest.at("norm").get<double>() - 1) <= tolerance);
}

}  // namespace

TEST_CASE("parameter counts, widths and refusals match") {
    const nlohmann::json vector = read_vector("shapes");
    REQUIRE(vector.at("entries").size() == 77);
    for (std::size_t i = 0; i < vector["entries"].size(); ++i) {
        const nlohmann::json& entry = vector["entries"][i];
        const nlohmann::json& shape = vector.at("expected").at("shapes").at(i);
        CAPTURE(entry.dump());
        if (shape.is_null()) {
            check_fails([&] { vector_config(entry); }, "config: ");
            continue;
        }
        const Spec spec = spec_of(vector_config(entry));
        CHECK(spec.n_params == shape[0].get<std::int64_t>());
        CHECK((spec.layers.empty() ? spec.n_outputs : spec.layers.back().stored_outputs) == shape[1].get<int>());
    }
}

TEST_CASE("initial parameters match") {
    CHECK(trainer_seed(1337) == 2150097757);
    for (const std::string name : {"init_siren", "init_xavier_two_grids"}) {
        CAPTURE(name);
        const nlohmann::json vector = read_vector(name);
        const Spec spec = spec_of(vector_config(vector));
        REQUIRE(spec.n_params == vector.at("expected").at("n_params").get<std::int64_t>());
        const Layer& last = spec.layers.back();
        const auto n_weights = static_cast<std::size_t>(last.param_offset + last.stored_outputs * last.inputs);

        for (const std::string who : {"module", "trainer"}) {
            const std::vector<float> params = initial_params(
                spec, who == "module" ? vector.at("init_seed").get<std::uint64_t>() : trainer_seed(1337));
            check_digest(std::span(params).first(n_weights), vector, who + "_network");
            if (params.size() > n_weights)
                check_digest(std::span(params).subspan(n_weights), vector, who + "_encoding");
        }
    }
}
