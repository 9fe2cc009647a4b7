// What serves a framework that owns the parameters: Adam on its vectors, and the note of a change.
#include "support/failure.hpp"
#include "support/matrices.hpp"
#include "support/paths.hpp"

#include <cmath>

namespace kiln::test {
namespace {

/// Its blocks start and end anywhere among four parameters, and are more than one launch takes.
Config uneven(std::string_view more = "") {
    return Config::parse(fmt::format(R"({{"encoding": {{"otype": "HashGrid", "n_levels": 4, "log2_hashmap_size": 9}},
        "network": {{"n_neurons": [7, 5], "bias": true}}{}}})",
                                     more),
                         {.n_input_dims = 2, .n_output_dims = 3});
}

struct Stepped {
    std::vector<float> moves;
    std::vector<float> moments;
    float steps = 0;
};

/// Three steps, of which the second is skipped. The vectors start `shift` values into their memory.
Stepped take_steps(const Engine& engine, const Config& config, std::size_t shift, bool decouples_decay) {
    const auto count = static_cast<std::size_t>(config.n_params());
    std::vector<AdamBlock> blocks(config.blocks().size());
    for (std::size_t i = 0; i < blocks.size(); ++i) blocks[i] = {1 + static_cast<float>(i), i % 2 == 0 ? 0.5F : 0};
    const Adam adam(Model(engine, config), blocks);

    std::vector<float> values(shift + 4 * (count + 3));
    const std::size_t stride = (count + 3) / 4 * 4;
    for (std::size_t i = 0; i < count; ++i) {
        values[shift + i] = std::sin(static_cast<float>(i));
        values[shift + stride + i] = i % 3 == 0 || i / 64 % 3 == 0 ? 0 : std::cos(static_cast<float>(i));
    }
    const Buffer vectors(engine, values);
    const Buffer scalars(engine, std::vector{0.0F, 0.25F, 8.0F, 0.0F, 1.0F});
    float* first = vectors.data<float>() + shift;
    auto* scalar = scalars.data<float>();
    for (const int skips : {3, 4, 3}) {
        adam.step({first, first + stride, first + 2 * stride, first + 3 * stride, scalar},
                  {.learning_rate = 0.02F,
                   .epsilon = 0.01F,
                   .decouples_decay = decouples_decay,
                   .maximizes = decouples_decay,
                   .rate_factor = scalar + 1,
                   .loss_scale = scalar + 2,
                   .skips = scalar + skips});
    }
    Stepped result;
    std::vector<float> after(values.size());
    vectors.download(after);
    scalars.download(&result.steps, sizeof result.steps);
    for (std::size_t i = 0; i < count; ++i) result.moves.push_back(after[shift + i] - values[shift + i]);
    result.moments.assign(after.begin() + static_cast<std::ptrdiff_t>(shift + 2 * stride), after.end());
    return result;
}

// The tests of the Python package compare the CPU's steps with PyTorch's.
TEST_CASE_TEMPLATE_DEFINE("Adam on the caller's vectors takes the CPU's steps", On, lent_adam) {
    for (const Config& config : {uneven(), uneven(R"(, "n_instances": 3)")}) {
        for (const std::size_t shift : {0, 1}) {
            const Stepped want = take_steps(OnCpu::engine(), config, shift, shift == 0);
            const Stepped got = take_steps(On::engine(), config, shift, shift == 0);
            CHECK(got.steps == 2);
            CHECK(distance(got.moves, want.moves) < 1e-5);
            CHECK(distance(got.moments, want.moments) < 1e-5);
            CHECK(std::ranges::equal(got.moves, want.moves, [](float a, float b) { return (a == 0) == (b == 0); }));
        }
    }
}
TEST_CASE_TEMPLATE_INVOKE(lent_adam, OnEmulator);
KILN_ALSO_ON_GPU(lent_adam);

TEST_CASE("Adam refuses what does not fit its model") {
    const Model model(OnCpu::engine(), uneven());
    check_failure(ErrorKind::argument, {"10 blocks", "for 1"}, [&] { Adam(model, std::vector<AdamBlock>(1)); });
    check_failure(ErrorKind::argument, {"null"}, [&] { Adam(model).step({}); });
}

TEST_CASE_TEMPLATE_DEFINE("a refresh notes a change to any weight, and no other", On, change_note) {
    const Engine engine = On::engine();
    // Its table fills two pieces of a copy, and part of a third.
    const Config config = small_config({R"(encoding={"otype": "DenseGrid", "n_levels": 1, "base_resolution": 70})"});
    std::vector<float> params(static_cast<std::size_t>(config.n_params()), 0.5F);
    Buffer on_device(engine, params);
    Model model(engine, config, {.params = on_device.data<float>(), .initialize = false});
    model.prepare();
    const Buffer note(engine, std::vector<std::int64_t>{0});
    std::int64_t refreshes = 0;
    const auto notes_change = [&] {
        on_device.upload(params);
        model.sync_params(nullptr, {note.data<std::int64_t>(), ++refreshes});
        std::int64_t latest = 0;
        note.download(&latest, sizeof latest);
        return latest == refreshes;
    };
    for (const std::size_t changed : {std::size_t{0}, params.size() - 5000, params.size() - 1}) {
        CAPTURE(changed);
        params[changed] = 0.25F;
        CHECK(notes_change());
        CHECK(!notes_change());
    }
}
TEST_CASE_TEMPLATE_INVOKE(change_note, OnEmulator);
KILN_ALSO_ON_GPU(change_note);

}  // namespace
}  // namespace kiln::test
