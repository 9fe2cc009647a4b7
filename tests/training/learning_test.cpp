// Configs that must learn, and averages that must follow.
#include "support/failure.hpp"
#include "support/matrices.hpp"
#include "support/paths.hpp"

#include <cmath>

namespace kiln::test {
namespace {

namespace reference = detail::reference;

const std::string wrappers[] = {R"("otype": "EMA", "decay": 0.999)", R"("otype": "Average", "n_samples": 20)",
                                R"("otype": "Lookahead", "n_steps": 3)"};

std::string slow_sgd_in(const std::string& wrapper) {
    return "optimizer={" + wrapper + R"(, "nested": {"otype": "SGD", "learning_rate": 1e-6, "l2_reg": 0}})";
}

/// Rows of the small model, with a smooth function of the grid's inputs as their target.
struct Task {
    Task(const Engine& engine, const Config& config)
        : input(reference::make_input(spec_of(config), 64, {1})), x(engine, input, 4), target(engine, targets(), 6) {}

    [[nodiscard]] std::vector<float> targets() const {
        std::vector<float> values(input.size() / 4 * 6);
        for (std::size_t i = 0; i < values.size(); ++i)
            values[i] = std::sin(6 * input[i / 6 * 4]) * input[i / 6 * 4 + 1];
        return values;
    }

    double train(Trainer& trainer, int steps) const {
        for (int step = 0; step < steps; ++step) trainer.step(x.view(), target.view());
        return trainer.loss();
    }

    std::vector<float> input;
    DeviceMatrix x;
    DeviceMatrix target;
};

TEST_CASE_TEMPLATE_DEFINE("an average starts from the weights, and again whenever they are set", On, restarts) {
    const Engine engine = On::engine();
    for (const std::string& wrapper : wrappers) {
        CAPTURE(wrapper);
        Model model(engine, small_config({slow_sgd_in(wrapper)}));
        Trainer trainer(model);
        const Task task(engine, model.config());
        const auto check_stays = [&] {
            const std::vector<float> set = model.params();
            task.train(trainer, 4);
            CHECK(distance(model.params({.averaged = true}), set) < 1e-5);
            CHECK(distance(model.params(), set) < 1e-5);
        };
        check_stays();
        model.set_params(reference::make_params(spec_of(model.config()), 64, {2}));
        check_stays();
        model.set_layer(1, {.outputs = 40, .inputs = 40, .weights = std::vector(1600, 0.01F)});
        check_stays();
        const std::vector<float> other = reference::make_params(spec_of(model.config()), 64, {3});
        detail::Access::state(engine)->backend().upload(model.params_data(), other.data(), 4 * other.size(), nullptr);
        model.sync_params();
        check_stays();
    }
}
TEST_CASE_TEMPLATE_INVOKE(restarts, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(restarts);

TEST_CASE_TEMPLATE_DEFINE("an average follows changes that fp16 could not hold", On, fine) {
    const Engine engine = On::engine();
    for (const std::string& wrapper : wrappers) {
        CAPTURE(wrapper);
        Model model(engine, small_config({slow_sgd_in(wrapper)}));
        const auto count = static_cast<std::size_t>(model.config().n_params());
        model.set_params(std::vector(count, 1.0F));
        Trainer trainer(model);
        // Each step adds 1e-5, a hundredth of the spacing of fp16.
        const std::vector gradients(count, -10.0F);
        detail::Access::state(engine)->backend().upload(model.gradients_data(), gradients.data(), 4 * count, nullptr);
        for (int step = 0; step < 10; ++step) trainer.optimize();
        // EMA: about the mean of 10 steps. Average: that of 10 steps and 10 starts. Lookahead: half of 9 steps.
        const double want = &wrapper == &wrappers[0] ? 5.5e-5 : &wrapper == &wrappers[1] ? 2.75e-5 : 4.5e-5;
        CHECK(model.params({.averaged = true}).back() - 1.0 == doctest::Approx(want).epsilon(0.03).scale(0));
    }
}
TEST_CASE_TEMPLATE_INVOKE(fine, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(fine);

TEST_CASE_TEMPLATE_DEFINE("Novograd trains grids and biases", On, novograd) {
    const Engine engine = On::engine();
    const Config config = small_config({"network.bias=true", "network.n_hidden_layers=0",
                                        R"(optimizer={"otype": "Novograd", "learning_rate": 0.01})"});
    Model model(engine, config);
    const std::vector<float> before = model.params();
    Trainer trainer(model);
    Task(engine, config).train(trainer, 1);
    const std::vector<float> after = model.params();
    const std::vector<float> gradients = model.gradients();
    // A layer of one parameter takes a first step of the whole rate.
    std::vector<float> change;
    std::vector<float> want;
    for (auto i = static_cast<std::size_t>(n_matrix_params(spec_of(config))); i < after.size(); ++i) {
        change.push_back(after[i] - before[i]);
        want.push_back(-0.01F * gradients[i] / (std::abs(gradients[i]) + 1e-8F));
    }
    CHECK(std::ranges::count(want, 0.0F) < std::ssize(want) * 3 / 4);
    CHECK(distance(change, want) < 1e-4);
}
TEST_CASE_TEMPLATE_INVOKE(novograd, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(novograd);

TEST_CASE_TEMPLATE_DEFINE("a product of planes learns from its initial values", On, planes) {
    std::string planes;
    for (const int first : {0, 1, 2}) {
        planes += fmt::format(R"({}{{"otype": "DenseGrid", "n_levels": 2, "base_resolution": 6, "per_level_scale": 2,
                                    "dims_to_encode_begin": {}, "n_dims_to_encode": 2}})",
                              first == 0 ? "" : ",", first);
    }
    const Engine engine = On::engine();
    const Config config =
        small_config({R"(encoding={"otype": "Composite", "reduction": "Product", "nested": [)" + planes + "]}",
                      "network.n_hidden_layers=1"});
    const Model model(engine, config);
    model.prepare();
    CHECK(model.params() == Model(OnCpu::engine(), config).params());
    Trainer trainer(model);
    const Task task(engine, config);
    const double first = task.train(trainer, 1);
    CHECK(task.train(trainer, 50) < first / 10);
}
TEST_CASE_TEMPLATE_INVOKE(planes, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(planes);

TEST_CASE("a new tiled grid with blind levels is refused, while stored weights and a stated choice train") {
    const Engine engine = OnCpu::engine();
    const std::string tiled = R"(encoding={"otype": "TiledGrid", "base_resolution": 4})";
    Model model(engine, small_config({tiled}));
    Trainer trainer(model);
    const Task task(engine, model.config());
    // A step along axis 3 of level 1 is 8^3 entries, or two tiles of 4^4.
    check_failure(ErrorKind::config, {"level 1", "axis 3", "n_levels"}, [&] { task.train(trainer, 1); });
    check_failure(ErrorKind::config, {"level 1"}, [&] { model.backward(task.x.view(), task.target.view()); });
    model.set_params(model.params());
    CHECK(task.train(trainer, 2) > 0);

    const std::string odd = "encoding.per_level_scale=3";
    Trainer too_fine(Model(engine, small_config({tiled, odd})));
    check_failure(ErrorKind::config, {"level 4", "single entry"}, [&] { task.train(too_fine, 1); });
    for (const char* edit : {"encoding.indexing=Standard", "encoding.n_levels=4"}) {
        Trainer other(Model(engine, small_config({tiled, odd, edit})));
        CHECK(task.train(other, 2) > 0);
    }
}

TEST_CASE_TEMPLATE_DEFINE("input_range gives what inputs scaled by hand would", On, ranges) {
    const Engine engine = On::engine();
    Model plain(engine, small_config());
    Model ranged(engine, small_config({"input_range=[[-1, 1], [0, 1], [2000, 2016], [-8, -4]]"}));
    const auto data = reference::make_check_case(spec_of(plain.config()), 40, 1);
    constexpr float kLow[] = {-1, 0, 2000, -8};
    constexpr float kWidth[] = {2, 1, 16, 4};
    std::vector<float> unit = data.input;
    std::vector<float> wide = unit;
    for (std::size_t i = 0; i < unit.size(); ++i) {
        unit[i] = std::round(unit[i] * 1024) / 1024;
        wide[i] = kLow[i % 4] + kWidth[i % 4] * unit[i];
    }
    const auto normals = [&](Model& model, const std::vector<float>& input) {
        model.set_params(data.params);
        const DeviceMatrix x(engine, input, 4);
        const DeviceMatrix y(engine, 40, 6);
        const DeviceMatrix dx(engine, 40, 4);
        model.infer_with_gradient(x.view(), y.view(), dx.view());
        return std::pair(y.read(), dx.read());
    };
    auto [got, got_normals] = normals(ranged, wide);
    const auto [want, want_normals] = normals(plain, unit);
    for (std::size_t i = 0; i < got_normals.size(); ++i) got_normals[i] *= kWidth[i % 4];
    CHECK(distance(got, want) < 1e-6);
    CHECK(distance(got_normals, want_normals) < 1e-5);
}
TEST_CASE_TEMPLATE_INVOKE(ranges, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(ranges);

TEST_CASE("a bad input_range names its fault") {
    const auto refuses = [](const std::vector<std::string>& edits, std::initializer_list<std::string_view> phrases) {
        check_failure(ErrorKind::config, phrases, [&] { small_config(edits); });
    };
    refuses({"input_range=[0, 1]"}, {"4 pairs"});
    for (const std::string pair : {"[1, 1]", "[2, 1]", "[0]", "3", "[0, 1e39]", R"([0, "x"])", "[1, 1.00000001]"})
        refuses({"input_range=[[0, 1], " + pair + ", [0, 1], [0, 1]]"}, {"input_range[1]", "low below high"});
    refuses({"encoding.nested.0.fixed_point_pos=true", "input_range=[[0, 2], [0, 1], [0, 1], [0, 1]]"},
            {"fixed_point_pos"});
}

}  // namespace
}  // namespace kiln::test
