// What `tcnn_kernels` and `indexing` change. The vectors named `quirk_*` hold tiny-cuda-nn's own outputs for the rest.
#include "support/matrices.hpp"
#include "support/random_checks.hpp"

namespace kiln::test {
namespace {

template <typename On>
std::vector<float> padded_features(const char* encoding, const char* kernels) {
    const Config config = Config::parse(fmt::format(R"({{"encoding": {}, "precision": "fp32"}})", encoding),
                                        {.n_input_dims = 3,
                                         .parts = Parts::encoding,
                                         .alignment = 6,
                                         .overrides = {fmt::format("encoding.tcnn_kernels={}", kernels)}});
    const Engine engine = On::engine();
    return infer_rows(engine, Model(engine, config), std::vector{0.25F, 0.5F, 1.0F});
}

TEST_CASE_TEMPLATE_DEFINE("tiny-cuda-nn's JIT kernels pad in their own way", On, padding) {
    constexpr const char* kHarmonics = R"({"otype": "SphericalHarmonics", "degree": 2})";
    std::vector<float> ones_first = padded_features<On>(kHarmonics, "Precompiled");
    CHECK(std::vector(ones_first.begin(), ones_first.begin() + 2) == std::vector{1.0F, 1.0F});
    std::rotate(ones_first.begin(), ones_first.begin() + 2, ones_first.end());
    CHECK(padded_features<On>(kHarmonics, "JIT") == ones_first);

    constexpr const char* kEmptyTail =
        R"({"otype": "Composite", "nested": [{"otype": "Identity", "n_dims_to_encode": 2}, {"otype": "Empty"}]})";
    CHECK(padded_features<On>(kEmptyTail, "Precompiled") == std::vector<float>{0.25, 0.5, 1, 1, 1, 1});
    CHECK(padded_features<On>(kEmptyTail, "JIT") == std::vector<float>{0.25, 0.5, 0, 0, 0, 0});
}
TEST_CASE_TEMPLATE_INVOKE(padding, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(padding);

TEST_CASE_TEMPLATE_DEFINE("models that follow tiny-cuda-nn's kernels train as the reference does", On, quirks) {
    for (const char* encoding :
         {R"({"otype": "OneBlob", "n_bins": 64, "tcnn_kernels": "Precompiled"})",
          R"({"otype": "SphericalHarmonics", "degree": 3, "tcnn_kernels": "JIT"})",
          R"({"otype": "HashGrid", "n_levels": 4, "per_level_scale": 1.75, "tcnn_kernels": "Precompiled"})",
          R"({"otype": "HashGrid", "n_levels": 2, "base_resolution": 32768, "log2_hashmap_size": 16,
              "indexing": "Legacy"})"}) {
        const std::string json = fmt::format(R"({{"encoding": {}, "network": {{"n_neurons": 16, "n_hidden_layers": 1}},
                                                  "loss": {{"otype": "L2"}}}})",
                                             encoding);
        const Config config = Config::parse(json, {.n_input_dims = 3, .n_output_dims = 2});
        const std::string report = On::engine().check(config, {.rows = On::kIsGpu ? 0 : 70, .passes = {.train = true}});
        CHECK_MESSAGE(nlohmann::json::parse(report).at("passed") == true, encoding, report);
    }
}
TEST_CASE_TEMPLATE_INVOKE(quirks, OnEmulator);
KILN_ALSO_ON_GPU(quirks);

}  // namespace
}  // namespace kiln::test
