// From bytes to one JSON document: syntax, parents and overrides.
#include "reading.hpp"
#include "support/temp_dir.hpp"

#include <fmt/core.h>

using namespace kiln;
using namespace kiln::test;

namespace {

const std::string clean = R"({"encoding": {"otype": "HashGrid", "n_levels": 4}, "network": {"n_neurons": 64}})";

std::string resolved(std::string_view json, std::vector<std::string> overrides = {}) {
    return Config::parse(json, {.n_input_dims = 3, .n_output_dims = 4, .overrides = std::move(overrides)}).json();
}

void check_load_fails(const std::filesystem::path& file, const std::string& part, ErrorKind kind = ErrorKind::config) {
    check_fails([&] { Config::load(file, three_to_four); }, part, kind);
}

}  // namespace

TEST_CASE("a config as people save it reads as the clean one does") {
    const std::string variants[] = {
        "\xEF\xBB\xBF" + clean,
        "// \"quoted\", {\r\n" + clean + "\r\n// caf\xE9, and no newline",
        R"({"encoding": {"otype": "HashGrid", /* ], */ "n_levels": 4, /**/}, "network": {"n_neurons": 64, // }
            },})",
        R"({"encoding": {"otype": "HASHgrid", "n_levels": 4.0}, "network": {"n_neurons": 6.4e1}})",
        R"({"encoding": {"otype": " Hash Grid ", "n_levels": "4", "per_level_scale": " 2.0", "fixed_point_pos": "False"},
            "network": {"n_neurons": "64", "activation": null}, "n_input_dims": [1, "a\",]", [],], "n_output_dims": "//"})",
    };
    for (const std::string& variant : variants) {
        CAPTURE(variant);
        CHECK(resolved(variant) == resolved(clean));
        CHECK(warnings_of(variant).empty());
    }
}

TEST_CASE("malformed text is refused with its line") {
    check_refused("{\n\"a\": 1\n\"b\": 2}", "config: parse error at line 3");
    check_refused("/*\n*/ {\"a\": [,]}", "line 2");
    check_refused("{\"a\": 1,,}", "line 1");
    check_refused("{\"a\": \"open\\", "line 1");
    check_refused("{} /* open", "line 1");
    check_refused("{}}", "line 1");
    check_refused("", "unexpected end of input");
    check_refused("{\"a\": 1e999}", "number overflow");
    check_refused("[1]", "expected a JSON object, got [1]");
    check_refused(std::string(100'000, '['), "nested more than 64 deep");
}

TEST_CASE("the usual slips are refused with their cause and their line") {
    const std::pair<const char*, const char*> slips[] = {
        {R"(“network”: {})", "replace curly quotes"},
        {R"("network”: {"n_neurons": 8})", "replace curly quotes"},
        {R"("precision": "fp32”)", "replace curly quotes"},
        {"\x93network\x94: {}", "replace curly quotes"},
        {"\xC2\xA0\"network\": {}", "non-breaking spaces"},
        {R"("encoding": {"otype": "Grid", "per_level_scale": 1,5})", "decimal comma"},
        {R"("optimizer": {"decay_start": 20,000})", "thousands separator"},
        {R"('network': {})", "double quotes"},
        {R"(# A note)", "comments start with //"},
    };
    for (const auto& [line, cause] : slips) {
        const std::string json = fmt::format("{{/*\r\n*/\r\n{}\r\n}}", line);
        check_refused(json, cause);
        check_refused(json, "config: line 3: ");
    }
    const std::string utf16 = "line 1: holds zero bytes, as UTF-16";
    check_refused(std::string_view("\xFF\xFE{\0\n\0}\0", 8), utf16);
    check_refused(std::string_view("\0{\0\n\0}", 6), utf16);

    CHECK(resolved(R"({"network": {"n_neurons": [8,16]}, "note": "it's “#1,5”"} // “it's” #1,5)") ==
          resolved(R"({"network": {"n_neurons": [8, 16]}})"));
}

TEST_CASE("a message about a value of a file ends with its line") {
    const TempDir folder;
    const auto file = folder.write("c.json", R"({"note": [[{"n_bins": 1}], 2], /*
        */ "network": {"n_neurons": 0},
        "encoding": {"otype": "Composite", "nested": [{"n_dims_to_encode": 1, "n_bins": 4},
            {"otype": "Grid", "per_level_scale": 2,
             "per_level_\u0073cale": "1,5"}]}})");
    const auto check_with = [&](const char* edit, const std::string& message) {
        check_fails([&] { Config::load(file, {.n_input_dims = 3, .n_output_dims = 1, .overrides = {edit}}); }, message);
    };
    check_with(
        "note=1",
        R"(got "1,5"; a number has a decimal comma or a thousands separator; write it as in 1.5 or 20000 (line 5))");
    check_fails([&] { Config::load(file, {.n_input_dims = 9, .n_output_dims = 1}); },
                "nested[1]: a grid takes 1 to 7 inputs, not 8 (line 4)");
    check_with("encoding.otype=OneBlob", "n_neurons: expected an integer from 1 to 16384, got 0 (line 2)");
}

TEST_CASE("a repeated key is a warning, and its last value counts") {
    const std::string json = R"({"encoding": {"otype": "HashGrid", "n_levels": 9,
                                              "n_levels": 4}, "network": {"otype": "MLP", "n_neurons": 64}})";
    CHECK(resolved(json) == resolved(clean));
    CHECK(warnings_of(json) ==
          std::vector<std::string>{R"(config: line 2: the key "n_levels" is repeated; its last value counts)"});
    CHECK(warnings_of(R"({"encoding": {}, "network": {}, "n\u0065twork": {}})").size() == 1);
}

TEST_CASE("strict reading refuses whatever gets a warning, all in one error") {
    ConfigOptions strict = three_to_four;
    strict.strict = true;
    CHECK(Config::parse(clean, strict).json() == resolved(clean));
    const std::string json =
        R"({"encoding": {"otype": "Grid", "log2_hash_map_size": 9}, "loss": {}, "loss": {"otype": "L3"}})";
    const std::vector<std::string> warnings = warnings_of(json);
    CHECK(warnings.size() == 4);
    for (const std::string& warning : warnings) check_refused(json, warning, strict);
    check_refused(json, R"(log2_hash_map_size: unknown key, ignored; did you mean "log2_hashmap_size"?)", strict);
}

TEST_CASE("warnings stop at a hundred") {
    std::string json = "{";
    for (int i = 0; i < 200; ++i) json += fmt::format(R"("k{}": 1,)", i);
    const std::vector<std::string> warnings = warnings_of(json + "}");
    REQUIRE(warnings.size() == 101);
    CHECK(warnings.back() == "this config has more warnings, which are left out");
}

TEST_CASE("a file that cannot be read is named") {
    const TempDir folder;
    check_load_fails(folder.path() / "none.json", "none.json", ErrorKind::io);
    check_load_fails(folder.path(), "it is a folder", ErrorKind::io);
    check_load_fails(folder.write("big.json", "{}" + std::string(5 << 20, ' ')), "big.json: larger than the 4 MiB");
}

TEST_CASE("a child patches its parent, which is found beside it") {
    const TempDir folder;
    folder.write("base/root.json", R"({"encoding": {"otype": "Grid", "n_levels": 4, "base_resolution": 2}})");
    folder.write("base/mid.json", R"({"parent": "root.json", "network": {"n_neurons": 8, "activation": "Tanh"}})");
    const auto child = folder.write("leaf/child.json", R"({"parent": "../base/mid.json",
        "encoding": {"otype": "HashGrid", "base_resolution": null}, "network": {"n_neurons": 64, "activation": null}})");
    CHECK(Config::load(child, three_to_four).json() == resolved(clean));
}

TEST_CASE("an error names the file that holds the value") {
    const TempDir folder;
    folder.write("base.json", R"({"network": {"activation": "Mish", "n_neurons": 8}})");
    check_load_fails(folder.write("a.json", R"({"parent": "base.json", "network": {"n_neurons": 4}})"),
                     "base.json: network.activation: expected one of None, ReLU,");
    check_load_fails(folder.write("b.json", R"({"parent": "base.json", "network": {"n_neurons": 0}})"),
                     "b.json: network.n_neurons");
}

TEST_CASE("a message spells out the control characters of a file") {
    const TempDir folder;
    check_load_fails(folder.write("title.json", R"({"parent": "\u001b]0;x\u0007\nkiln: ok"})"),
                     R"(\u001b]0;x\u0007\u000akiln: ok)");
    CHECK(std::string(Error(ErrorKind::io, "a\x1B\xC2\x9B\xFF\tb\n").what()) == "a\\u001b\\u009b\\xff\tb\n");
}

TEST_CASE("a broken chain of parents is refused") {
    const TempDir folder;
    check_load_fails(folder.write("orphan.json", R"({"parent": "gone.json"})"),
                     "orphan.json: parent: there is no file");
    check_load_fails(folder.write("number.json", R"({"parent": 3})"), "parent: expected a file name, got 3");
    check_load_fails(folder.write("cut.json", R"({"parent": "number.json\u0000"})"), "cut.json: parent: expected a");
    const std::string spaces(3 << 20, ' ');
    folder.write("large.json", "{}" + spaces);
    check_load_fails(folder.write("larger.json", R"({"parent": "large.json"})" + spaces), "larger.json: larger than");
    folder.write("a.json", R"({"parent": "./b.json"})");
    check_load_fails(folder.write("b.json", R"({"parent": "a.json"})"), "b.json would inherit from itself");

    folder.write("0.json", clean);
    for (int i = 1; i <= 33; ++i) {
        folder.write(fmt::format("{}.json", i), fmt::format(R"({{"parent": "{}.json"}})", i - 1));
    }
    CHECK(Config::load(folder.path() / "32.json", three_to_four).json() == resolved(clean));
    check_load_fails(folder.path() / "33.json", "more than 32 parents");
}

TEST_CASE("a resolved config can be read again") {
    const auto wrapped = [](int count) {
        std::string optimizer = R"({"otype": "EMA"})";
        while (--count > 0) optimizer = fmt::format(R"({{"otype": "EMA", "nested": {}}})", optimizer);
        return fmt::format(R"({{"optimizer": {}}})", optimizer);
    };
    CHECK(resolved(resolved(wrapped(62))) == resolved(wrapped(62)));
    check_refused(wrapped(63), "nested more than 64 deep");  // Its Adam is filled in a level deeper.
    CHECK_NOTHROW(resolved(resolved("{}", {"loss.otype=\xFF"})));
}

TEST_CASE("a config knows the files that it was read from") {
    const TempDir folder;
    const auto base = folder.write("base.json", clean);
    const auto child = folder.write("child.json", R"({"parent": "base.json"})");
    CHECK((Config::load(std::filesystem::relative(base), three_to_four).files().at(0).is_absolute()));
    CHECK((Config::load(child, three_to_four).files() == std::vector{child, base}));
    CHECK(Config::parse(clean, three_to_four).files().empty());
}

TEST_CASE("overrides edit the config in order") {
    CHECK(resolved("{}", {"encoding.otype=HashGrid", "encoding.n_levels=9", "encoding.n_levels = 4",
                          R"(network={"n_neurons": 64, "activation": "Sine"})", "network.activation=null"}) ==
          resolved(clean));

    const std::string composite = R"({"encoding": {"otype": "Composite", "nested": [{"n_dims_to_encode": 1}, {}]}})";
    ConfigOptions options = encoding_of(3);
    options.overrides = {"encoding.nested[0].n_bins=2", "encoding.nested.1.otype=Identity"};
    CHECK(Config::parse(composite, options).n_output_dims() == 2 + 2);

    const std::pair<const char*, const char*> refusals[] = {
        {"encoding.otype", "expected PATH=VALUE"},
        {"encoding..otype=1", "expected PATH=VALUE"},
        {"encoding.nested.2.n_bins=4", "expected an index below 2, got 2"},
        {"encoding.otype.name=1", R"(cannot set name inside the value "Composite")"},
        {"parent=other.json", "parents are merged before overrides apply"},
        {"encoding.nested[1].n_bins=3",
         R"(override "encoding.nested[1].n_bins=3": encoding.nested[1].n_bins: expected)"},
        {"encoding.otype=\xFF", "expected one of Grid"},
    };
    for (const auto& [override_text, message] : refusals) {
        options.overrides = {override_text};
        check_refused(composite, message, options);
    }
}
