// From a JSON document to a Spec: values, defaults, warnings and limits.
#include "reading.hpp"

#include <fmt/core.h>

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::test;

namespace {

std::string with_encoding(std::string_view otype, std::string_view members) {
    return fmt::format(R"({{"encoding": {{"otype": "{}", {}}}}})", otype, members);
}

}  // namespace

TEST_CASE("a missing part takes the default, with a warning") {
    CHECK(Config::parse("{}", three_to_four).n_params() == 48 * 128 + 4 * 128 * 128 + 128 * 16);
    const std::vector<std::string> warnings = warnings_of("{}");
    REQUIRE(warnings.size() == 2);
    CHECK(warnings[0].starts_with("config: encoding: missing"));
    CHECK(warnings[1].starts_with("config: network: missing"));
}

TEST_CASE("an unknown key is a warning that names a likely typo") {
    CHECK(warnings_of(R"({"encoding": {"n_levels": 2}, "network": {"n_nuerons": 8, "Activation": "Sine"},
                          "loss": {"any": 1}, "optimiser": {}})") ==
          std::vector<std::string>{
              "config: encoding.n_levels: unknown key, ignored",
              R"(config: network.Activation: unknown key, ignored; did you mean "activation"?)",
              R"(config: network.n_nuerons: unknown key, ignored; did you mean "n_neurons"?)",
              "config: loss.any: unknown key, ignored",
              R"(config: optimiser: unknown key, ignored; did you mean "optimizer"?)",
          });
}

TEST_CASE("the caller's sizes win over the config's") {
    const std::string json = R"({"n_input_dims": 5, "n_output_dims": 6})";
    CHECK(Config::parse(json).n_input_dims() == 5);
    CHECK(Config::parse(json, {.n_input_dims = 2}).n_input_dims() == 2);
    CHECK(Config::parse(json, {.n_input_dims = 2}).n_output_dims() == 6);
    check_refused("{}", "n_input_dims is not known", {});
    check_refused("{}", "n_output_dims is not known", {.n_input_dims = 2});
    check_fails([&] { Config::parse(json, {.n_input_dims = -1}); }, "n_input_dims", ErrorKind::argument);
    check_fails([&] { Config::parse(json, {.n_output_dims = 16385}); }, "1 to 16384", ErrorKind::argument);
    check_fails([&] { Config::parse(json, {.alignment = 0}); }, "alignment", ErrorKind::argument);
}

TEST_CASE("one part alone ignores the other") {
    const Spec network = spec_of(Config::parse(R"({"encoding": 1, "network": {"n_hidden_layers": 0}})",
                                               {.n_input_dims = 17, .n_output_dims = 3, .parts = Parts::network}));
    CHECK(std::holds_alternative<Identity>(encoding_in(network).kind));
    CHECK(encoding_in(network).padding == 15);
    CHECK(network.n_params == 32 * 16);

    const std::string grid =
        R"({"encoding": {"otype": "Grid", "n_levels": 1, "n_features_per_level": 4}, "network": 1})";
    ConfigOptions options = encoding_of(2);
    CHECK(warnings_of(grid, options).empty());
    CHECK(Config::parse(grid, options).n_output_dims() == 4);
    options.alignment = 6;
    CHECK(Config::parse(grid, options).n_output_dims() == 12);
}

TEST_CASE("sections are picked by name") {
    const std::string file = R"({"encoding": 1, "network": 2, "network_b": {}, "rgb_network": {"n_neurons": 8},
                                 "dir_encoding": {"otype": "SphericalHarmonics", "degree": 2}})";
    const std::string alone =
        R"({"encoding": {"otype": "SphericalHarmonics", "degree": 2}, "network": {"n_neurons": 8}})";
    ConfigOptions options = three_to_four;
    options.encoding_section = "dir_encoding";
    options.network_section = "rgb_network";
    CHECK(Config::parse(file, options).json() == Config::parse(alone, three_to_four).json());
    CHECK(warnings_of(file, options).empty());

    options.overrides = {"network.n_neurons=32", "rgb_network.n_hidden_layers=1"};
    CHECK(Config::parse(file, options).n_params() == 16 * 32 + 32 * 16);
    options.overrides = {"encoding.degree=9"};
    check_refused(file, "dir_encoding.degree: expected", options);

    options.overrides = {};
    options.network_section = "rgb";
    check_refused(file, R"(there is no section "rgb" among ["dir_encoding", "network_b", "rgb_network"])", options);
    options.parts = Parts::encoding;
    CHECK(Config::parse(file, options).n_output_dims() == 4);
}

TEST_CASE("max_resolution derives the growth of a grid") {
    const auto grid = [](std::string_view members) { return with_encoding("Grid", members); };
    const auto resolved = [&](std::string_view members) { return Config::parse(grid(members), encoding_of(2)).json(); };
    const auto last_scale = [&](std::string_view members) {
        return std::get<Grid>(encoding_in(spec_of(Config::parse(grid(members), encoding_of(2)))).kind)
            .levels.back()
            .scale;
    };
    CHECK(last_scale(R"("max_resolution": null)") == (16 << 15) - 1);
    CHECK(last_scale(R"("max_resolution": 2048)") == doctest::Approx(2047).epsilon(1e-5));
    CHECK(last_scale(R"("max_resolution": 812.5, "n_features": 10, "type": "Dense")") ==
          doctest::Approx(811.5).epsilon(1e-5));
    CHECK(resolved(R"("max_resolution": 16)") == resolved(R"("per_level_scale": 1)"));
    check_refused(grid(R"("max_resolution": 15)"), "expected a number from base_resolution (16) to 2^31, got 15");

    for (const std::string other : {R"("per_level_scale": 1.5)", R"("n_levels": 1)"}) {
        const std::string both = other + R"(, "max_resolution": 64)";
        CHECK(resolved(both) == resolved(other));
        CHECK(warnings_of(grid(both), encoding_of(2)).at(0).starts_with("config: encoding.max_resolution: ignored"));
    }
}

TEST_CASE("precision and accumulator") {
    const Spec usual = spec_of(Config::parse("{}", three_to_four));
    CHECK(usual.precision == Precision::fp16);
    CHECK(usual.accumulate == Accumulate::automatic);
    CHECK(spec_of(Config::parse(R"({"precision": "FP32"})", three_to_four)).precision == Precision::fp32);
    CHECK(spec_of(Config::parse(R"({"accumulate": "fp16"})", three_to_four)).accumulate == Accumulate::fp16);
    check_refused(R"({"precision": "fp32", "accumulate": "fp16"})", "accumulate: expected auto or fp32");
    check_refused(R"({"precision": "fp64"})", R"(config: precision: expected one of fp16, fp32, bf16, got "fp64")");
}

TEST_CASE("a part of a composite starts at a multiple of its features a level") {
    const Spec spec = spec_of(Config::parse(with_encoding("Composite", R"("nested": [
        {"otype": "Identity", "n_dims_to_encode": 3},
        {"otype": "Grid", "n_dims_to_encode": 2, "n_levels": 3},
        {"otype": "Spline", "n_dims_to_encode": 0},
        {"otype": "SphericalHarmonics", "degree": 1},
        {"otype": "Grid", "n_dims_to_encode": 2, "n_levels": 2, "n_features_per_level": 8}])"),
                                            {.n_input_dims = 10, .n_output_dims = 1}));
    std::vector<int> layout;
    const Encoding encoding = encoding_in(spec);
    for (const Encoding& part : encoding.composite()->parts) {
        layout.insert(layout.end(), {part.first_input, part.width, part.padding});
    }
    CHECK(layout == std::vector{0, 4, 1, 3, 6, 0, 5, 6, 5, 8, 16, 0});
}

TEST_CASE("a dense grid of one level needs no growth") {
    CHECK(Config::parse(with_encoding("DenseGrid", R"("n_levels": 1)"), encoding_of(2)).n_params() == 16 * 16 * 2);
}

TEST_CASE("a bad value is refused with its path and what is accepted") {
    for (const char* value : {"0", "16385", "64.5", "1e+30", "-1", "true", "\"wide\"", "\"6,4\"", "{}"}) {
        check_refused(fmt::format(R"({{"network": {{"n_neurons": {}}}}})", value),
                      fmt::format("config: network.n_neurons: expected an integer from 1 to 16384, got {}", value));
    }
    check_refused(R"({"network": {"n_hidden_layers": 257}})", "from 0 to 256");
    check_refused(R"({"network": "MLP"})", R"(network: expected an object, got "MLP")");
    check_refused(R"({"encoding": {"otype": "Empty"}})", "encoding: gives no features");

    const char* const cases[][3] = {
        {"Identity", R"("scale": 1e39)", "scale: expected a number that fits a 32-bit float"},
        {"Frequency", R"("n_frequencies": 33)", "from 1 to 32"},
        {"OneBlob", R"("n_bins": 12)", "n_bins: expected a power of two, got 12"},
        {"Grid", R"("fixed_point_pos": 1)", "expected true or false, got 1"},
        {"Grid", R"("hash": 7)", "hash: expected one of CoherentPrime"},
        {"Grid", R"("interpolation": "Smothstep")", R"(got "Smothstep"; did you mean "Smoothstep"?)"},
        {"Grid", R"("per_level_scale": 0)", "expected a number above 0"},
        {"Grid", R"("per_level_scale": 1e30)", "level 1 would have a resolution of 1.6"},
        {"Grid", R"("per_level_scale": 1e-30)", "level 1 would have a resolution of 0"},
        {"Grid", R"("n_levels": 29)", "level 28"},
        {"Grid", R"("base_resolution": 2, "fixed_point_pos": true)", "above 2 with fixed_point_pos"},
        {"DenseGrid", R"("per_level_scale": 2)", "parameters, and the limit is 2147483647"},
        {"Composite", R"("nested": {})", "nested: expected an array of 1 to 1024 objects, got {}"},
        {"Composite", R"("nested": [3])", "encoding.nested[0]: expected an object"},
        {"Composite", R"("nested": [{"n_dims_to_encode": 0}])", "at least one part that has inputs"},
        {"Composite", R"("nested": [{"n_dims_to_encode": 2, "dims_to_encode_begin": 2}])",
         "encoding.nested[0]: reads inputs 2 to 3, but the last input is 2"},
    };
    for (const auto& [otype, members, message] : cases) check_refused(with_encoding(otype, members), message);
}

TEST_CASE("sizes are accepted up to their limits and refused past them") {
    const std::string blobs = with_encoding("OneBlob", R"("n_bins": 4096)");
    CHECK(Config::parse(blobs, encoding_of(4)).n_output_dims() == 16384);
    check_refused(blobs, "gives 67108864 features, and the limit is 16384", encoding_of(16384));
    check_refused(blobs, "gives 16386 features", {.n_input_dims = 4, .parts = Parts::encoding, .alignment = 3});

    const Config finest = Config::parse(with_encoding("Grid", R"("n_levels": 28)"), encoding_of(4));
    CHECK(std::get<Grid>(encoding_in(spec_of(finest)).kind).levels.back().resolution == 0x8000'0001);
    check_refused(R"({"network": {"n_neurons": 16384, "n_hidden_layers": 256}})", "68452089856 parameters");

    std::string parts;
    for (int i = 0; i < 600; ++i) parts += R"({"otype": "Empty", "dims_to_encode_begin": 0, "n_dims_to_encode": 1},)";
    const std::string inner = R"({"otype": "Composite", "n_dims_to_encode": 1, "nested": [)" + parts + "]},";
    check_refused(with_encoding("Composite", R"("nested": [)" + inner + inner + "]"), "at most 1024 parts in all");
}

TEST_CASE("an encoding's code is bounded") {
    const auto of_parts = [](const char* reduction, int count, std::string_view part) {
        std::string parts;
        while (count-- > 0) parts += fmt::format(R"({{"dims_to_encode_begin": 0, "n_dims_to_encode": 3, {}}},)", part);
        return with_encoding("Composite", fmt::format(R"("reduction": "{}", "nested": [{}])", reduction, parts));
    };
    CHECK_NOTHROW(Config::parse(of_parts("Concatenation", 80, R"("otype": "Identity")"), three_to_four));
    check_refused(of_parts("Concatenation", 81, R"("otype": "Identity")"), "648 points of code, and the limit is 640");
    check_refused(of_parts("Sum", 9, R"("otype": "SphericalHarmonics", "degree": 8)"), "656 points");
    check_refused(of_parts("Product", 14, R"("otype": "Grid")"), "680 points");
    CHECK_NOTHROW(Config::parse(of_parts("Concatenation", 12, R"("otype": "Grid")"), three_to_four));
    check_refused(of_parts("Concatenation", 13, R"("otype": "Grid")"), "13 grids, and the limit is 12");
}
