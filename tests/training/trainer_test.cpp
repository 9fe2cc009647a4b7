// Whole steps: what they read, what they change, and what they must leave alone.
#include "support/cuda_graph.hpp"
#include "support/failure.hpp"
#include "support/matrices.hpp"
#include "support/paths.hpp"
#include "support/temp_dir.hpp"

#include <cmath>
#include <limits>

namespace kiln::test {
namespace {

namespace reference = detail::reference;

const std::vector<std::string> averaging = {
    R"(optimizer={"otype": "EMA", "decay": 0.9, "nested": {"otype": "ExponentialDecay", "decay_start": 2,
                  "decay_interval": 2, "decay_base": 0.5, "nested": {"otype": "SGD", "learning_rate": 0.02}}})"};

/// The small model with lively parameters, and a batch for it.
struct Fixture {
    Fixture(const Engine& on, std::int64_t rows, const std::vector<std::string>& overrides = {})
        : engine(on),
          model(engine, small_config(overrides)),
          trainer(model),
          data(reference::make_loss_case(spec_of(model.config()), rows, 11).value()),
          x(engine, data.input, 4),
          target(engine, data.target, 6) {
        model.set_params(data.params);
    }

    void step(int count = 1, const StepOptions& options = {}) {
        for (int i = 0; i < count; ++i) trainer.step(x.view(), target.view(), options);
    }

    /// How far the weights have moved.
    [[nodiscard]] std::vector<float> change(const Model& trained) const {
        std::vector<float> moved = trained.params();
        for (std::size_t i = 0; i < moved.size(); ++i) moved[i] -= data.params[i];
        return moved;
    }

    Engine engine;
    Model model;
    Trainer trainer;
    reference::LossCase data;
    DeviceMatrix x;
    DeviceMatrix target;
};

std::vector<Path> training_paths() {
    std::vector<Path> paths = every_plan;
    paths.push_back({86, {.global_tape = true}});
    return paths;
}

TEST_CASE_TEMPLATE_DEFINE("a step in chunks honours its pdf, row levels and layouts", On, chunks) {
    constexpr std::int64_t kRows = 1700;
    for (const Path& path : training_paths()) {
        INFO(path.name());
        Fixture f(On::engine(path.compute_capability, path.choices), kRows,
                  {"network.activation=Tanh", "encoding.nested.0.stochastic_interpolation=true"});
        std::vector<float> pdf(kRows * 6);
        std::vector<float> levels(kRows);
        for (std::size_t i = 0; i < pdf.size(); ++i) pdf[i] = 0.5F + static_cast<float>(i % 7) / 4;
        for (std::size_t i = 0; i < levels.size(); ++i) levels[i] = static_cast<float>(i % 5) / 4 - 0.1F;
        const auto expected = reference::backward_exactly(spec_of(f.model.config()), f.data.params,
                                                          {.input = {f.data.input.data(), kRows, 4},
                                                           .signal = {f.data.target.data(), kRows, 6},
                                                           .with_loss = true,
                                                           .pdf = {pdf.data(), kRows, 6},
                                                           .row_max_level = levels.data()});
        const DeviceMatrix target(f.engine, f.data.target, 6, {DType::fp32, Order::columns});
        const DeviceMatrix densities(f.engine, pdf, 6, {DType::fp16, Order::padded_rows});
        const DeviceMatrix of_input(f.engine, kRows, 4, {DType::fp32, Order::padded_rows});
        const Buffer row_levels(f.engine, levels);
        Workspace workspace(f.engine, f.model.workspace_bytes({.infer = false, .train = true}) / 256);
        f.trainer.step(f.x.view(), target.view(),
                       {.workspace = &workspace,
                        .row_max_level = row_levels.data<float>(),
                        .pdf = densities.view(),
                        .input_gradient = of_input.view(),
                        .optimize = false});
        CHECK(f.trainer.loss() == doctest::Approx(expected.loss).epsilon(f.data.tolerance).scale(0));
        const std::vector<float> got = f.model.gradients();
        const auto split = static_cast<std::size_t>(detail::n_matrix_params(spec_of(f.model.config())));
        CHECK(relative_error(std::span(got).first(split), std::span(expected.params).first(split)) <= f.data.tolerance);
        CHECK(relative_error(std::span(got).subspan(split), std::span(expected.params).subspan(split)) <=
              f.data.tolerance);
        CHECK(relative_error(of_input.read(), expected.input) <= f.data.tolerance);
        CHECK(f.model.params() == f.data.params);
    }
}
TEST_CASE_TEMPLATE_INVOKE(chunks, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(chunks);

TEST_CASE_TEMPLATE_DEFINE("gradients are overwritten, accumulated or skipped", On, modes) {
    Fixture f(On::engine(), 100);
    f.step(2, {.optimize = false});
    const std::vector<float> once = f.model.gradients();
    CHECK(relative_error(once, f.data.expected.params) <= f.data.tolerance);
    f.step(1, {.gradients = Gradients::skip, .optimize = false});
    CHECK(f.model.gradients() == once);
    f.step(2, {.gradients = Gradients::accumulate, .optimize = false});
    std::vector<float> thrice = once;
    for (float& value : thrice) value *= 3;
    CHECK(distance(f.model.gradients(), thrice) < 1e-5);
    CHECK(f.trainer.loss() == doctest::Approx(f.data.expected.loss).epsilon(f.data.tolerance).scale(0));

    f.trainer.step(f.x.rows(0, 0), f.target.rows(0, 0));
    CHECK(f.model.gradients() == std::vector<float>(once.size()));
    CHECK(f.trainer.status().steps == 0);
}
TEST_CASE_TEMPLATE_INVOKE(modes, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(modes);

TEST_CASE_TEMPLATE_DEFINE("a step that is not finite changes nothing, and is counted", On, guard) {
    for (const Path& path : training_paths()) {
        INFO(path.name());
        Fixture f(On::engine(path.compute_capability, path.choices), 100);
        std::vector<float> bad_input = f.data.input;
        std::vector<float> bad_target = f.data.target;
        bad_input[4 * 50 + 1] = std::numeric_limits<float>::quiet_NaN();
        bad_target.back() = std::numeric_limits<float>::infinity();
        const DeviceMatrix x(f.engine, bad_input, 4);
        const DeviceMatrix target(f.engine, bad_target, 6);
        f.trainer.step(x.view(), f.target.view());
        f.trainer.step(f.x.view(), target.view());
        f.trainer.step(f.x.view(), target.view(), {.optimize = false});
        f.step(1, {.gradients = Gradients::accumulate});
        f.trainer.optimize();
        CHECK(f.model.params() == f.data.params);
        CHECK(f.trainer.status().skipped_steps == 4);

        Fixture unharmed(f.engine, 100);
        f.step();
        unharmed.step();
        CHECK(f.trainer.status().steps == 1);
        CHECK(distance(f.change(f.model), f.change(unharmed.model)) < 1e-3);
    }
}
TEST_CASE_TEMPLATE_INVOKE(guard, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(guard);

TEST_CASE_TEMPLATE_DEFINE("an infinite output gradient touches no other row, and a steep network stays finite", On,
                          range) {
    for (const Path& path : every_plan) {
        INFO(path.name());
        const Engine engine = On::engine(path.compute_capability, path.choices);
        Model model(engine, Config::parse(R"({"encoding": {"otype": "Identity"}, "network": {"n_hidden_layers": 0}})",
                                          {.n_input_dims = 1, .n_output_dims = 1}));
        model.set_layer(0, {.outputs = 1, .inputs = 1, .weights = {6000}});
        std::vector<float> signal(20, 1.5F);
        signal[5] = std::numeric_limits<float>::infinity();
        const DeviceMatrix x(engine, std::vector<float>(20, 0.25F), 1);
        const DeviceMatrix of_output(engine, signal, 1);
        const DeviceMatrix of_input(engine, 20, 1);
        model.backward(x.view(), of_output.view(), {.input_gradient = of_input.view()});
        std::vector<float> got = of_input.read();
        CHECK_FALSE(std::isfinite(got[5]));
        got.erase(got.begin() + 5);
        CHECK(distance(got, std::vector<float>(19, 9000)) < 1e-3);
    }
}
TEST_CASE_TEMPLATE_INVOKE(range, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(range);

TEST_CASE_TEMPLATE_DEFINE("training follows the CPU, and inference sees the averages", On, follows) {
    Fixture cpu(OnCpu::engine(), 200, averaging);
    Fixture f(On::engine(), 200, averaging);
    for (Fixture* each : {&cpu, &f}) {
        each->step(5);
        each->trainer.set_hyperparameters({"optimizer.nested.nested.learning_rate=0.2"});
        each->step(1, {.optimize = false});
        each->trainer.optimize();
    }
    CHECK(f.trainer.loss() < f.data.expected.loss);
    CHECK(distance(f.change(f.model), f.change(cpu.model)) < 5e-2);

    const std::vector<float> averaged = infer_rows(f.engine, f.model, f.data.input);
    const DeviceMatrix y(f.engine, 200, 6);
    f.model.forward(f.x.view(), y.view());
    Model plain(f.engine, f.model.config());
    plain.set_params(f.model.params());
    CHECK(y.read() == infer_rows(f.engine, plain, f.data.input));
    CHECK(averaged != y.read());
    CHECK(distance(averaged, infer_rows(cpu.engine, cpu.model, f.data.input)) < 5e-3);

    plain.set_params(f.model.params({.averaged = true}));
    CHECK(infer_rows(f.engine, plain, f.data.input) == averaged);

    f.model.set_params(f.model.params());
    CHECK(infer_rows(f.engine, f.model, f.data.input) == y.read());
}
TEST_CASE_TEMPLATE_INVOKE(follows, OnEmulator);
KILN_ALSO_ON_GPU(follows);

TEST_CASE_TEMPLATE_DEFINE("training resumes where it stopped", On, resume) {
    const TempDir folder;
    const auto file = folder.path() / "fit.safetensors";
    Fixture f(On::engine(), 100, averaging);
    f.step(3);
    f.trainer.save(file);
    const std::vector<float> saved = infer_rows(f.engine, f.model, f.data.input);
    CHECK(infer_rows(f.engine, Model::load(f.engine, file), f.data.input) == saved);
    CHECK(distance(infer_rows(OnCpu::engine(), Model::load(OnCpu::engine(), file), f.data.input), saved) < 5e-3);

    Trainer resumed = Trainer::load(f.engine, file);
    CHECK(infer_rows(f.engine, resumed.model(), f.data.input) == saved);
    f.step(2);
    for (int i = 0; i < 2; ++i) resumed.step(f.x.view(), f.target.view());
    CHECK(resumed.status().steps == 5);
    CHECK(distance(f.change(resumed.model()), f.change(f.model)) < 1e-3);
}
TEST_CASE_TEMPLATE_INVOKE(resume, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(resume);

TEST_CASE("bad training calls name their cause") {
    Fixture f(OnCpu::engine(), 10);
    check_failure(ErrorKind::argument, {"target has 9"}, [&] { f.trainer.step(f.x.view(), f.target.rows(0, 9)); });
    check_failure(ErrorKind::argument, {"pdf"}, [&] { f.step(1, {.pdf = f.x.view()}); });
    check_failure(ErrorKind::argument, {"cannot optimize"}, [&] { f.step(1, {.gradients = Gradients::skip}); });
    check_failure(ErrorKind::config, {"learning_rate"},
                  [&] { f.trainer.set_hyperparameters({"optimizer.learning_rat=1"}); });
    check_failure(ErrorKind::argument, {"not a hyperparameter"},
                  [&] { f.trainer.set_hyperparameters({"network.n_neurons=8"}); });
    check_failure(ErrorKind::config, {"Cubic"},
                  [&] { const Trainer trainer(Model(f.engine, small_config({"loss.otype=Cubic"}))); });
}

TEST_SUITE("gpu") {
    TEST_CASE("replaying a captured step trains like calling it") {
        for (const Path& path : training_paths()) {
            INFO(path.name());
            const Engine engine = gpu_engine(path.compute_capability, path.choices);
            Fixture called(engine, 1000, averaging);
            Fixture replayed(engine, 1000, averaging);
            const GpuStream stream;
            replayed.trainer.prepare({.passes = {.infer = false}});
            const Graph graph(stream.get(), [&] { replayed.step(1, {.stream = stream.get()}); });
            for (int i = 0; i < 6; ++i) {
                const std::string edit = fmt::format("optimizer.nested.nested.learning_rate={}", 0.01 * (i + 1));
                called.trainer.set_hyperparameters({edit});
                replayed.trainer.set_hyperparameters({edit}, {stream.get()});
                called.step();
                graph.launch(stream.get());
            }
            CHECK(replayed.trainer.status({stream.get()}).steps == 6);
            CHECK(distance(called.change(replayed.model), called.change(called.model)) < 1e-3);
            CHECK(distance(infer_rows(engine, replayed.model, called.data.input),
                           infer_rows(engine, called.model, called.data.input)) < 1e-3);
        }
    }

    TEST_CASE("13 million rows in one call give the gradient of their parts") {
        constexpr std::int64_t kPart = 13001;
        constexpr std::int64_t kCopies = 1000;
        for (const Path& path : training_paths()) {
            INFO(path.name());
            Fixture f(gpu_engine(path.compute_capability, path.choices), kPart);
            Buffer x(f.engine, kPart * kCopies * 16);
            Buffer target(f.engine, kPart * kCopies * 24);
            for (std::size_t copy = 0; copy < kCopies; ++copy) {
                x.upload(f.data.input, {.offset = copy * kPart * 16});
                target.upload(f.data.target, {.offset = copy * kPart * 24});
            }
            f.trainer.step({x.data<float>(), kPart * kCopies, 4}, {target.data<float>(), kPart * kCopies, 6});
            CHECK(f.model.workspace_bytes({.train = true}) <= std::size_t{256} << 20);
            CHECK(relative_error(f.model.gradients(), f.data.expected.params) <= f.data.tolerance);
            CHECK(f.trainer.loss() == doctest::Approx(f.data.expected.loss).epsilon(f.data.tolerance).scale(0));
            CHECK(f.trainer.status().steps == 1);
        }
    }

    TEST_CASE("a grid of 365 million parameters trains") {
        constexpr std::int64_t kRows = 1 << 16;
        const Engine engine = gpu_engine();
        const Config config = Config::parse(
            R"({"encoding": {"otype": "HashGrid", "n_levels": 16, "n_features_per_level": 8, "log2_hashmap_size": 22,
                             "per_level_scale": 1.55},
                "network": {"n_neurons": 64, "n_hidden_layers": 2},
                "loss": {"otype": "L2"}, "optimizer": {"learning_rate": 0.01, "epsilon": 1e-15}})",
            {.n_input_dims = 3, .n_output_dims = 1});
        REQUIRE(config.n_params() > 365'000'000);
        // Noise, which only the finest levels, at the far end of the table, can learn.
        std::vector<float> noise(kRows);
        for (std::size_t i = 0; i < noise.size(); ++i) noise[i] = reference::Recipe{1}.signed_value(2, i);
        const std::vector<float> input = reference::make_input(spec_of(config), kRows, {1});
        const DeviceMatrix x(engine, input, 3);
        const DeviceMatrix target(engine, noise, 1);
        Trainer trainer(Model(engine, config));
        for (int i = 0; i < 100; ++i) trainer.step(x.view(), target.view());
        CHECK(trainer.status().skipped_steps == 0);
        CHECK(distance(infer_rows(engine, trainer.model(), input), noise) < 0.05);
    }
}

TEST_CASE_TEMPLATE_DEFINE("a step leaves its own loss and gradients, whatever came before", On, handed_over) {
    const Engine engine = On::engine();
    const Config config = small_config({"deterministic=true"});
    const auto data = detail::reference::make_gradient_case(spec_of(config), 100, 1);
    const DeviceMatrix x(engine, data.input, config.n_input_dims());
    const DeviceMatrix target(engine, data.output_gradient, config.n_output_dims());
    Trainer trainer((Model(engine, config)));
    Workspace none(engine, 0);
    for (int step = 0; step < 3; ++step) {
        CAPTURE(step);
        trainer.step(x.view(), target.view(), {.optimize = false});
        const auto want = std::pair(trainer.loss(), trainer.model().gradients());
        trainer.model().backward(x.view(), target.view());
        trainer.step(x.rows(0, 7), target.rows(0, 7), {.gradients = Gradients::accumulate, .optimize = false});
        if (step == 1) CHECK_THROWS_AS(trainer.step(x.view(), target.view(), {.workspace = &none}), Error);
        trainer.step(x.view(), target.view());
        CHECK((std::pair(trainer.loss(), trainer.model().gradients()) == want));
    }
}
TEST_CASE_TEMPLATE_INVOKE(handed_over, OnEmulator);
KILN_ALSO_ON_GPU(handed_over);

}  // namespace
}  // namespace kiln::test
