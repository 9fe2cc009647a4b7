// A config that loads has a sound layout, and its resolved JSON loads as the same model.
#include <kiln/files.hpp>

#include "fuzz/models.hpp"
#include "fuzz/trees.hpp"
#include "jit/text.hpp"
#include "ops/limits.hpp"
#include "support/random_config.hpp"
#include "support/random_graph.hpp"

#include <nlohmann/json.hpp>

namespace kiln::fuzz {
namespace {

/// An input is a config, and then its options: `encoding` or `network` for that part alone, `strict`,
/// `@SECTION` for the encoding's section, or an override.
constexpr std::string_view kSeparator = "\f";

std::vector<std::string> config_seeds() {
    std::vector<Config> configs = small_configs(Parts::both);
    configs.push_back(checkpoint_config("tests/data/checkpoints/version_1.safetensors"));
    for (std::uint32_t seed = 0; seed < 40; ++seed) {
        const test::RandomConfig random = test::random_config(seed);
        configs.push_back(Config::parse(random.json, random.options));
    }
    for (std::uint32_t seed = 0; seed < 15; ++seed) configs.push_back(Config::parse(test::random_graph(seed)));
    for (const char* name : {"k_planes", "materials", "nerfacto", "radiance_cache", "wire"})
        configs.push_back(Config::load(std::string("examples/models/") + name + ".json"));
    scratch().write("parent.json", configs.front().json());
    std::vector<std::string> seeds = {
        "\xEF\xBB\xBF{/* a */ \"parent\": \"parent.json\", // b\r\n \"loss\": {\"otype\": \"Huber\", \"delta\": 2,},}",
        "{\"parent\": \"parent.json\"}\fnetwork.n_neurons=[16,32]\fnetwork.n_hidden_layers=2\fnetwork.n_neurons[1]=8",
        "{\"parent\": \"parent.json\"}\fstrict",
        std::string(R"({"parent": "parent.json", "dir": {"otype": " One Blob", "n_bins": "4.0"}, "optimizer": null})") +
            "\f@dir",
        R"({"encoding": {"otype": "Grid"}, "network": {}, "dir_encoding": {}, "rgb_network": {}, "aabb_scale": 2})",
        R"({"n_input_dims": 3, "n_output_dims": 1, "encoding": {"otype": "Grid", "max_resolution": 2048}})"};
    for (const std::string& seed : seeds) add_donor(seed);
    for (const Config& config : configs) {
        add_donor(config.json());
        const Parts parts = detail::Access::state(config)->parts;
        seeds.push_back(config.json() + (parts == Parts::both       ? ""
                                         : parts == Parts::encoding ? "\fencoding"
                                                                    : "\fnetwork"));
    }
    return seeds;
}

std::string mutate_config(const std::string& input, Random& random) {
    const std::string text(detail::jit::until(input, kSeparator));
    const std::string options = input.substr(text.size());
    if (!options.empty() && one_in(4, random)) return text + mutate_bytes(options);
    return mutate_tree(text, random) + options;
}

void check_layout(const detail::Spec& spec) {
    std::int64_t next = 0;
    for (const detail::Layer& layer : spec.layers) {
        expect(layer.inputs > 0 && layer.outputs > 0 && layer.stored_outputs >= layer.outputs, "a layer has a shape");
        expect(layer.param_offset == next, "matrices follow each other");
        next += std::int64_t{layer.stored_outputs} * layer.inputs;
    }
    for (const detail::Layer& layer : spec.layers) next += layer.bias ? layer.stored_outputs : 0;
    for (const detail::NamedBlock& block : blocks_of(spec)) next += block.is_fixed ? block.size() : 0;
    for (std::size_t node = 0; node < spec.nodes.size(); ++node) {
        const detail::Slices& inputs = spec.nodes[node].inputs;
        for (const detail::Slice& slice : inputs)
            expect(slice.node < node && slice.first + slice.count <= spec.nodes[slice.node].width,
                   "a node reads earlier values");
        if (spec.encoding(node) == nullptr) continue;
        for (const detail::Encoding* grid : detail::grids_of(*spec.encoding(node)))
            expect(grid->first_input + grid->n_inputs <= width_of(inputs), "a grid reads inputs that there are");
    }
    for (const detail::Encoding* encoding : detail::grids_of(spec)) {
        const auto& grid = std::get<detail::Grid>(encoding->kind);
        for (const detail::GridLevel& level : grid.levels) {
            expect(level.size > 0 && level.scale <= detail::limits::kLevelScale, "a level can be indexed");
            expect(grid.param_offset + level.first_entry * grid.n_features == next, "levels follow each other");
            next += std::int64_t{level.size} * grid.n_features;
        }
    }
    if (spec.has_instances()) next = (next + 3) / 4 * 4 * spec.n_instances;
    expect(next == spec.n_params && next <= detail::limits::kParams, "the parameters add up, within the limit");
}

bool run_config(std::string_view input) {
    const std::string_view text = detail::jit::until(input, kSeparator);
    if (names_a_path(text)) return false;
    ConfigOptions options = {
        .log = [](LogLevel, std::string_view line) { expect(!line.empty(), "a warning has text"); }};
    for (const std::string_view option : detail::jit::split(input.substr(text.size()), kSeparator)) {
        if (option == "encoding") {
            options.parts = Parts::encoding;
            options.alignment = 1 + static_cast<int>(text.size() % 16);
        } else if (option == "network") {
            options.parts = Parts::network;
        } else if (option == "strict") {
            options.strict = true;
        } else if (option.starts_with('@')) {
            options.encoding_section = option.substr(1);
        } else {
            options.overrides.emplace_back(option);
        }
    }
    std::optional<Config> config;
    if (!succeeds([&] { config = Config::load(scratch().write("config.json", text), options); })) return false;
    check_layout(*detail::Access::state(*config));

    const Config again = Config::parse(config->json(), {.parts = options.parts, .alignment = options.alignment});
    expect(nlohmann::json::parse(again.json()) == nlohmann::json::parse(config->json()),
           "resolving again changes nothing");
    expect(again.n_params() == config->n_params() && again.n_output_dims() == config->n_output_dims(),
           "the resolved config has the same shape");
    return true;
}

}  // namespace

const Target config_target = {config_seeds, mutate_config, run_config};

}  // namespace kiln::fuzz
