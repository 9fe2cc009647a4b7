// Shapes and initial parameters, against tiny-cuda-nn's.
#include "support/vectors.hpp"

#include "ops/initial_params.hpp"
#include "reading.hpp"
#include "support/digest.hpp"

#include <span>

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::test;

TEST_CASE("parameter counts, widths and refusals match") {
    const nlohmann::json vector = read_vector("shapes");
    REQUIRE(vector.at("entries").size() == 77);
    for (std::size_t i = 0; i < vector["entries"].size(); ++i) {
        const nlohmann::json& entry = vector["entries"][i];
        const nlohmann::json& shape = vector.at("expected").at("shapes").at(i);
        CAPTURE(entry.dump());
        const int n_inputs = entry.value("n_input_dims", 0);
        const bool has_other_dims =
            entry.dump().find("HashGrid") != std::string::npos && (n_inputs == 1 || n_inputs == 5);
        if (has_other_dims || entry.dump().find("GELU") != std::string::npos) {
            CHECK_NOTHROW(vector_config(entry));  // tiny-cuda-nn lacks it.
            continue;
        }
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
        const auto n_weights = static_cast<std::size_t>(n_matrix_params(spec));

        for (const std::string who : {"module", "trainer"}) {
            const std::vector<float> params = initial_params(
                spec, who == "module" ? vector.at("init_seed").get<std::uint64_t>() : trainer_seed(1337));
            check_field(std::span(params).first(n_weights), vector, who + "_network");
            if (params.size() > n_weights) check_field(std::span(params).subspan(n_weights), vector, who + "_encoding");
        }
    }
}
