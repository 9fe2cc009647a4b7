// Normals, and the backward pass of the backward pass.
#include "reference/second_order.hpp"
#include "support/failure.hpp"
#include "support/matrices.hpp"
#include "support/random_checks.hpp"

#include <cmath>

namespace kiln::test {
namespace {

namespace reference = detail::reference;

constexpr Passes kSecond = {.infer = false, .second = true};

TEST_CASE_TEMPLATE_DEFINE("random configs have the reference's second derivatives", On, random) {
    const bool is_long = On::kIsGpu || full_run();
    const std::set<std::string> drawn = check_random_configs<On>(On::kIsGpu ? 70 : is_long ? 21 : 7, kSecond, is_long);
    CHECK(drawn.contains("global tape"));
    if (!is_long) return;
    check_every_path_drawn(drawn);
    for (const char* feature :
         {"small_table_gradients", "shared tape wgmma", "segment wgmma", "segment mma.sync", "factor_gradients"}) {
        CHECK_MESSAGE(drawn.contains(feature), std::string(feature));
    }
}
TEST_CASE_TEMPLATE_INVOKE(random, OnEmulator);
KILN_ALSO_ON_GPU(random);

TEST_CASE_TEMPLATE_DEFINE("a small network sums its second derivatives in the chain", On, summed) {
    const Config config = small_config({R"(encoding={"otype": "Identity"})", "network.n_hidden_layers=2",
                                        "network.bias=true", "network.activation=Softplus"});
    std::set<std::string> drawn;
    note_features(make_schedule(detail::Operation::second_order, spec_of(config), detail::architecture_of(90)), drawn);
    CHECK(drawn.contains("shared tape wgmma"));
    const std::string report = On::engine().check(config, {.rows = 300, .passes = kSecond});
    INFO(report);
    CHECK(nlohmann::json::parse(report).at("passed") == true);
}
TEST_CASE_TEMPLATE_INVOKE(summed, OnEmulator);
KILN_ALSO_ON_GPU(summed);

TEST_CASE_TEMPLATE_DEFINE("second derivatives survive chunks, bf16 views and any size of direction", On, sizes) {
    constexpr std::int64_t kRows = 700;
    const Engine engine = On::engine(90, {.scatter_in_shared = false});
    Model model(engine, small_config(extras));
    const detail::Spec& spec = spec_of(model.config());
    const auto data = reference::make_gradient_case(spec, kRows, 4);
    const DeviceMatrix x(engine, data.input, 4, {.order = Order::columns});
    const DeviceMatrix dy(engine, data.output_gradient, 6, {DType::bf16, Order::padded_rows});
    const std::vector<float> rounded_dy = dy.read();
    Workspace workspace(engine, model.workspace_bytes(kSecond) / 450);

    // A new grid's features hardly move, which must not flush the gradient of its table to 0.
    for (const bool is_new : {true, false}) {
        if (!is_new) model.set_params(data.params);
        for (const float size : {1e-9F, 1e4F}) {
            CAPTURE(is_new);
            CAPTURE(size);
            std::vector<float> direction = reference::make_gradient_case(spec, kRows, 9).input;
            for (float& value : direction) value = (value - 0.5F) * size;
            const DeviceMatrix v(engine, direction, 4, {.order = Order::reversed});
            const DeviceMatrix dx(engine, kRows, 4, {.type = DType::bf16});
            model.backward_backward(x.view(), dy.view(), v.view(),
                                    {.workspace = &workspace, .input_gradient = dx.view()});
            const auto want = reference::backward_backward_exactly(
                spec, model.params(),
                {{data.input.data(), kRows, 4}, {rounded_dy.data(), kRows, 6}, {direction.data(), kRows, 4}});
            const std::vector<float> got = model.gradients();
            const auto split = static_cast<std::size_t>(n_network_params(spec));
            CHECK(relative_error(std::span(got).first(split), std::span(want.params).first(split)) <= data.tolerance);
            CHECK(relative_error(std::span(got).subspan(split), std::span(want.params).subspan(split)) <=
                  data.tolerance);
            CHECK(relative_error(dx.read(), want.input) <= data.tolerance);
        }
    }
}
TEST_CASE_TEMPLATE_INVOKE(sizes, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(sizes);

TEST_CASE_TEMPLATE_DEFINE("an infinite direction spoils its own row and no other", On, infinite) {
    constexpr std::int64_t kRows = 16;
    const Engine engine = On::engine(90, {.scatter_in_shared = false});
    Model model(engine, small_config(extras));
    const auto data = reference::make_gradient_case(spec_of(model.config()), kRows, 4);
    model.set_params(data.params);
    const auto input_gradient = [&](float first) {
        std::vector<float> direction = data.input;
        direction[0] = first;
        const DeviceMatrix dx(engine, kRows, 4);
        model.backward_backward(DeviceMatrix(engine, data.input, 4).view(),
                                DeviceMatrix(engine, data.output_gradient, 6).view(),
                                DeviceMatrix(engine, direction, 4).view(), {.input_gradient = dx.view()});
        return dx.read();
    };
    const std::vector<float> spoilt = input_gradient(INFINITY);
    const std::vector<float> sound = input_gradient(0);
    CHECK_FALSE(std::isfinite(spoilt[0]));
    CHECK(distance(std::span(spoilt).subspan(4), std::span(sound).subspan(4)) < 2e-3);
}
TEST_CASE_TEMPLATE_INVOKE(infinite, OnEmulator);
KILN_ALSO_ON_GPU(infinite);

TEST_CASE_TEMPLATE_DEFINE("normals are those of the averaged weights, and leave the gradients alone", On, normals) {
    constexpr std::int64_t kRows = 100;
    const Engine engine = On::engine();
    std::vector<std::string> edits = extras;
    edits.emplace_back(
        R"(optimizer={"otype": "EMA", "decay": 0.8, "nested": {"otype": "Adam", "learning_rate": 0.03}})");
    Model model(engine, small_config(edits));
    const auto data = reference::make_loss_case(spec_of(model.config()), kRows, 3).value();
    model.set_params(data.params);
    const DeviceMatrix x(engine, data.input, 4);
    const DeviceMatrix target(engine, data.target, 6);
    Trainer trainer(model);
    for (int step = 0; step < 3; ++step) trainer.step(x.view(), target.view());
    const std::vector<float> gradients = model.gradients();

    const DeviceMatrix y(engine, kRows, 6);
    const DeviceMatrix dx(engine, kRows, 4);
    model.infer_with_gradient(x.view(), y.view(), dx.view(), {.output_column = 4});
    std::vector<float> one_hot(kRows * 6);
    for (std::size_t row = 0; row < kRows; ++row) one_hot[row * 6 + 4] = 1;
    const auto want = reference::backward_exactly(spec_of(model.config()), model.params({.averaged = true}),
                                                  {{data.input.data(), kRows, 4}, {one_hot.data(), kRows, 6}});
    CHECK(distance(y.read(), infer_rows(engine, model, data.input)) < 2e-3);
    CHECK(relative_error(dx.read(), want.input) <= data.tolerance);
    CHECK(model.gradients() == gradients);
    check_failure(ErrorKind::argument, {"output_column is 6"},
                  [&] { model.infer_with_gradient(x.view(), y.view(), dx.view(), {.output_column = 6}); });
}
TEST_CASE_TEMPLATE_INVOKE(normals, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(normals);

TEST_CASE("a planted fault in the second-order pass fails the check") {
    const auto passes = [](const std::optional<emulator::Fault>& fault) {
        const std::string report =
            emulated_engine(90, {}, fault).check(small_config(extras), {.rows = 200, .passes = kSecond});
        return nlohmann::json::parse(report).at("passed") == true;
    };
    CHECK(passes({}));
    CHECK_FALSE(passes(emulator::Fault{"training/second_order.cuh", "{low.bend, high.bend}", "{low.bend, 0}"}));
}

}  // namespace
}  // namespace kiln::test
