#include "cases.hpp"
#include "support/random_config.hpp"
#include "support/vectors.hpp"

#include <doctest/doctest.h>

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::detail::reference;
using namespace kiln::test;

TEST_CASE("both precisions pass every forward vector") {
    const std::vector<std::string> names = forward_vector_names();
    CHECK(names.size() == 65);
    for (const std::string& name : names) {
        CAPTURE(name);
        const ForwardVector vector = load_forward_vector(name);
        const Spec& spec = *Access::state(vector.config);
        REQUIRE(spec.n_params == std::ssize(vector.params));
        const auto input = std::span(vector.input).first(32 * spec.n_inputs);
        const std::vector<double> exact =
            evaluate_exactly(spec, vector.params, {input.data(), 32, spec.n_inputs}, vector.max_level);
        CHECK(relative_error(std::vector<float>(exact.begin(), exact.end()), vector.expected) <= vector.tolerance);
        CHECK(relative_error(run(spec, vector.params, input, vector.max_level), vector.expected) <= vector.tolerance);
    }
}

TEST_CASE("views may be strided, reversed and fp16, and nothing outside them is written") {
    const Spec spec = parse_spec(R"({"network": {"n_neurons": 8, "n_hidden_layers": 1}})", {2, 3});
    constexpr int kRows = 601;  // Ragged, and enough for several threads.
    CheckCase data = make_check_case(spec, kRows, 1);
    std::vector<std::uint16_t> column_major(2 * kRows);
    for (int i = 0; i < 2 * kRows; ++i) {
        const std::uint16_t half = to_half(data.input[i]);
        column_major[i % 2 * kRows + i / 2] = half;
        data.input[i] = from_half(half);
    }

    constexpr int kPitch = 7;
    std::vector<std::uint16_t> got((kRows + 2) * kPitch, 0xABCD);
    std::vector<std::uint16_t> want = got;
    for (int row = 0; row < kRows; ++row) {
        const std::vector<float> alone = run(spec, data.params, std::span(data.input).subspan(2 * row, 2));
        for (int col = 0; col < 3; ++col) want[(kRows - row) * kPitch + 2 * col] = to_half(alone[col]);
    }
    evaluate(spec, data.params, {column_major.data(), DType::fp16, kRows, 2, 1, kRows},
             {&got[kRows * kPitch], DType::fp16, kRows, 3, -kPitch, 2}, kAllLevels);
    CHECK(got == want);
    CHECK(run(spec, data.params, {}).empty());
}

TEST_CASE("a row of NaN, infinity or huge values leaves the other rows alone") {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    const float extremes[] = {std::numeric_limits<float>::quiet_NaN(), kInfinity, -kInfinity, 3e38F, -3e38F, 5e9F};
    for (std::uint32_t seed = 0; seed < 40; ++seed) {
        const RandomConfig random = random_config(seed);
        CAPTURE(random.json);
        const Spec spec = parse_spec(random.json, random.options);
        const std::vector<float> params(spec.n_params, 0x1p-8F);
        std::vector<float> input(spec.n_inputs, 0.3F);
        const std::vector<float> alone = run(spec, params, input);
        for (const float extreme : extremes) input.insert(input.begin(), spec.n_inputs, extreme);
        const std::vector<float> among_extremes = run(spec, params, input);
        CHECK(std::equal(alone.rbegin(), alone.rend(), among_extremes.rbegin()));
    }
}
