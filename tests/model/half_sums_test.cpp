// Grids that interpolate in fp16, seen through a network that only passes their features on.
#include "reference/evaluate.hpp"
#include "support/matrices.hpp"
#include "support/parallel.hpp"
#include "support/paths.hpp"

#include <limits>

namespace kiln::test {
namespace {

/// Its grid has 3 levels, and starts at an odd column.
Config showing_features(int n_features, std::string_view accumulate) {
    return Config::parse(
        fmt::format(R"({{"accumulate": "{}", "network": {{"otype": "CutlassMLP", "n_hidden_layers": 0}},
                         "encoding": {{"otype": "Composite", "nested": [{{"otype": "Identity", "n_dims_to_encode": 1}},
                             {{"otype": "HashGrid", "n_levels": 3, "n_features_per_level": {}, "log2_hashmap_size": 9}}]}}}})",
                    accumulate, n_features),
        {.n_input_dims = 4, .n_output_dims = 16});
}

TEST_CASE_TEMPLATE_DEFINE("fp16 sums at most triple the error of a rounded feature, with or without level weights", On,
                          half_sums) {
    constexpr std::int64_t kRows = 300;
    constexpr double kOneRounding = 2.2e-4;  // The root mean square of fp16's relative error.
    const std::vector<float> weights = {0.3F, 0, 1.7F};
    const std::pair<int, bool> cases[] = {{1, false}, {4, true}, {2, false}, {1, true}};
    in_parallel(On::kIsGpu || full_run() ? std::size(cases) : 1, [&](std::size_t number) {
        CAPTURE(number);
        const int n_features = cases[number].first;
        const Engine engine = On::engine(90, {.gather = cases[number].second});
        const Buffer on_device(engine, weights);

        const Config config = showing_features(n_features, "auto");
        auto data = detail::reference::make_check_case(spec_of(config), kRows, 1);
        // The matrix drops the plain input, and what pads the grid.
        const int first = n_features == 1 ? 1 : n_features;
        std::fill_n(data.params.begin(), 16 * 16, 0.0F);
        for (int column = first; column < first + 3 * n_features; ++column) data.params[17 * column] = 1;
        std::vector<float> scaled = data.params;
        for (std::size_t level = 0; level < weights.size(); ++level) {
            const ParamBlock block = config.blocks().at(1 + level);
            for (float& entry : std::span(scaled).subspan(block.offset, block.rows * block.cols))
                entry *= weights[level];
        }
        const auto error = [&](const Model& model, std::span<const float> params, std::span<const float> given) {
            return detail::reference::relative_error(
                infer_rows(engine, model, data.input, {.level_weights = given}),
                detail::reference::evaluate_exactly(spec_of(config), params, {data.input.data(), kRows, 4},
                                                    std::numeric_limits<float>::infinity()));
        };

        Model in_half(engine, config);
        Model in_float(engine, showing_features(n_features, "fp32"));
        in_half.set_params(data.params);
        in_float.set_params(data.params);
        const double rounded_once = error(in_float, data.params, {});
        CHECK(rounded_once < kOneRounding);
        CHECK(error(in_half, data.params, {}) > rounded_once);
        CHECK(error(in_half, data.params, {}) < 3 * kOneRounding);
        CHECK(error(in_half, scaled, {on_device.data<float>(), weights.size()}) < 3 * kOneRounding);
    });
}
TEST_CASE_TEMPLATE_INVOKE(half_sums, OnEmulator);
KILN_ALSO_ON_GPU(half_sums);

}  // namespace
}  // namespace kiln::test
