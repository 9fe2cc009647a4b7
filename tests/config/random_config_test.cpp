#include "support/random_config.hpp"

#include "reading.hpp"

#include <bit>
#include <map>
#include <set>

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::test;

namespace {

/// The values that each trait took.
using Seen = std::map<std::string, std::set<std::int64_t>>;

template <class Value>
void note(Seen& seen, const char* trait, Value value) {
    seen[trait].insert(static_cast<std::int64_t>(value));
}

void note_encoding(Seen& seen, const Encoding& encoding, int depth) {
    note(seen, "kind", encoding.kind.index());
    note(seen, "depth", depth);
    note(seen, "padding", encoding.padding);
    if (const auto* grid = std::get_if<Grid>(&encoding.kind)) {
        note(seen, "grid inputs", encoding.n_inputs);
        note(seen, "features", grid->n_features);
        note(seen, "interpolation", grid->interpolation);
        note(seen, "fixed point", grid->fixed_point_pos);
        for (const GridLevel& level : grid->levels) {
            note(seen, "indexing", level.indexing);
            note(seen, "scale", std::bit_cast<std::uint32_t>(level.scale));
            if (level.indexing == LevelIndexing::hashed) note(seen, "hash", grid->hash);
        }
    } else if (const auto* composite = std::get_if<Composite>(&encoding.kind)) {
        note(seen, "reduction", composite->reduction);
        note(seen, "includes input", composite->includes_input);
        int cursor = encoding.first_input;
        for (const Encoding& part : composite->parts) {
            note(seen, "overlap, follow or gap", std::clamp(part.first_input - cursor, -1, 1));
            cursor = part.first_input + part.n_inputs;
            note_encoding(seen, part, depth + 1);
        }
    }
}

void note_spec(Seen& seen, const Spec& spec) {
    note(seen, "precision", spec.precision);
    note(seen, "accumulate", spec.accumulate);
    note(seen, "deterministic", spec.deterministic);
    note(seen, "siren", !spec.layers.empty() && spec.mlp(spec.nodes.size() - 1)->siren_frequency > 0);
    note(seen, "layers", spec.layers.size());
    note(seen, "inputs", spec.n_inputs);
    note(seen, "params", spec.n_params);
    for (const Layer& layer : spec.layers) {
        const bool last = &layer == &spec.layers.back();
        note(seen, last ? "output activation" : "activation", layer.activation.kind.index());
        note(seen, "bias, skip, bf16, last",
             layer.bias + 2 * (layer.skip_inputs > 0) + 4 * (spec.precision == Precision::bf16) + 8 * last);
        note(seen, "own width", !last && layer.outputs != spec.layers.front().outputs);
        if (layer.activation.parameter != layer.activation.traits().parameter)
            note(seen, "tuned", layer.activation.kind.index());
        note(seen, last ? "outputs" : "width", layer.outputs);
    }
    note_encoding(seen, encoding_in(spec), 0);
}

}  // namespace

TEST_CASE("random configs draw every feature") {
    Seen seen;
    for (std::uint32_t seed = 0; seed < 400; ++seed) {
        const RandomConfig random = random_config(seed);
        CAPTURE(random.json);
        CHECK(warnings_of(random.json, random.options).empty());
        note(seen, "parts", random.options.parts);
        note_spec(seen, spec_of(Config::parse(random.json, random.options)));
    }
    const std::pair<std::string, std::size_t> counts[] = {{"kind", 8},
                                                          {"grid inputs", 3},
                                                          {"features", 4},
                                                          {"interpolation", 3},
                                                          {"fixed point", 2},
                                                          {"indexing", 3},
                                                          {"hash", 5},
                                                          {"reduction", 3},
                                                          {"precision", 3},
                                                          {"deterministic", 2},
                                                          {"includes input", 2},
                                                          {"siren", 2},
                                                          {"bias, skip, bf16, last", 16},
                                                          {"own width", 2},
                                                          {"tuned", 3},
                                                          {"accumulate", 3},
                                                          {"layers", 8},
                                                          {"parts", 3},
                                                          {"activation", 12},
                                                          {"output activation", 12},
                                                          {"overlap, follow or gap", 3}};
    for (const auto& count : counts) {
        CAPTURE(count.first);
        CHECK(seen[count.first].size() == count.second);
    }
    CHECK(seen["depth"].contains(2));
    CHECK(seen["width"].contains(1));
    CHECK(*seen["width"].rbegin() > 350);
    CHECK(*seen["inputs"].rbegin() > 64);
    CHECK(*seen["outputs"].rbegin() > 64);
    CHECK(*seen["params"].rbegin() < 2'000'000);
}

TEST_CASE("a resolved config reads back as the same model, and needs no sizes") {
    for (std::uint32_t seed = 0; seed < 200; ++seed) {
        const RandomConfig random = random_config(seed);
        CAPTURE(random.json);
        const Config first = Config::parse(random.json, random.options);
        const ConfigOptions options{.parts = random.options.parts, .alignment = random.options.alignment};
        const Config second = Config::parse(first.json(), options);
        CHECK(second.json() == first.json());
        CHECK(warnings_of(first.json(), options).empty());

        Seen before;
        Seen after;
        note_spec(before, spec_of(first));
        note_spec(after, spec_of(second));
        CHECK(before == after);
    }
}
