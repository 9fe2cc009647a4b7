// What a program can ask of a graph: views by name, some outputs only, blocks, frozen nodes and checkpoints.
#include "support/cuda_graph.hpp"
#include "support/failure.hpp"
#include "support/matrices.hpp"
#include "support/paths.hpp"
#include "support/small_nerf.hpp"
#include "support/temp_dir.hpp"

#include <nlohmann/json.hpp>

#include <set>

namespace kiln::test {
namespace {

namespace reference = detail::reference;

constexpr std::int64_t kRows = 300;

template <class Value>
std::vector<Value> columns(const std::vector<Value>& rows, int width, int first, int count) {
    std::vector<Value> part;
    for (auto row = rows.begin(); row != rows.end(); row += width)
        part.insert(part.end(), row + first, row + first + count);
    return part;
}

/// The small NeRF on seeded rows, whose parts lie in memory in different ways.
struct Rig {
    explicit Rig(Engine given, const Config& config = small_nerf())
        : engine(std::move(given)),
          data(reference::make_gradient_case(spec_of(config), kRows, 1)),
          model(engine, config) {
        model.set_params(data.params);
    }

    [[nodiscard]] ConstViews inputs() const { return {{"direction", direction.view()}, {"position", position.view()}}; }

    Engine engine;
    reference::GradientCase data;
    Model model;
    DeviceMatrix x{engine, data.input, 6};
    DeviceMatrix dy{engine, data.output_gradient, 4};
    DeviceMatrix position{engine, columns(data.input, 6, 0, 3), 3, {.order = Order::columns}};
    DeviceMatrix direction{engine, columns(data.input, 6, 3, 3), 3, {.order = Order::padded_rows}};
    DeviceMatrix of_color{engine, columns(data.output_gradient, 4, 0, 3), 3, {.order = Order::reversed}};
    DeviceMatrix of_density{engine, columns(data.output_gradient, 4, 3, 1), 1};
};

TEST_CASE_TEMPLATE_DEFINE("a NeRF agrees with the reference in every pass", On, passes) {
    const Passes passes = {.train = true, .backward = true, .second = true};
    for (const char* edit : {"precision=fp16", "precision=bf16", "precision=fp32", "deterministic=true"}) {
        const std::string report =
            On::engine().check(small_nerf({.overrides = {edit}}), {.rows = On::kIsGpu ? 0 : kRows, .passes = passes});
        CHECK_MESSAGE(nlohmann::json::parse(report).at("passed") == true, report);
        if (!On::kIsGpu && !full_run()) break;
    }
}
TEST_CASE_TEMPLATE_INVOKE(passes, OnEmulator);
KILN_ALSO_ON_GPU(passes);

TEST_CASE("the check fails if a value that fans out loses one reader's gradient") {
    const auto passes = [](bool is_cut, const emulator::Fault& fault) {
        const Config config = small_nerf({.overrides = {R"(nodes.density.input=["color[0]","geometry[0]"])"}});
        const Engine engine = emulated_engine(90, {.mlps_apart = is_cut}, fault);
        return nlohmann::json::parse(engine.check(config, {.rows = 100, .passes = {.infer = false, .train = true}}))
                   .at("passed") == true;
    };
    CHECK_FALSE(passes(false, {"pieces.cuh", "Add ? old + moved : moved", "moved"}));
    if (full_run()) CHECK_FALSE(passes(true, {"copy.cuh", "if (move.adds)", "if (false)"}));
}

TEST_CASE("a NeRF is one kernel, and its density alone has no layer of the colour's") {
    for (const detail::Architecture& architecture : detail::known_architectures()) {
        const detail::Schedule whole = make_schedule(detail::Operation::inference, spec_of(small_nerf()), architecture);
        CHECK(whole.plans.size() == 1);
        CHECK(whole.plans.front().stages.size() <= 2);  // The grid may be looked up ahead.
        const detail::Schedule alone =
            make_schedule(detail::Operation::inference, spec_of(small_nerf({.outputs = {"density"}})), architecture);
        CHECK(alone.plans.size() == 1);
        CHECK(alone.plans.front().subgraph.layers.size() == 2);
    }
    CHECK(make_schedule(detail::Operation::training, spec_of(small_nerf()), detail::architecture_of(90)).plans.size() ==
          1);
}

TEST_CASE_TEMPLATE_DEFINE("views by name give what one view gives", On, named) {
    for (const bool is_cut : {false, true}) {
        Rig rig(On::engine(90, {.mlps_apart = is_cut}));
        const std::vector<float> whole = infer_rows(rig.engine, rig.model, rig.data.input);
        const DeviceMatrix color(rig.engine, kRows, 3, {.order = Order::columns});
        const DeviceMatrix density(rig.engine, kRows, 1, {.order = Order::padded_rows});
        rig.model.infer(rig.inputs(), {{"density", density.view()}, {"color", color.view()}});
        CHECK(color.read() == columns(whole, 4, 0, 3));
        CHECK(density.read() == columns(whole, 4, 3, 1));

        // So little scratch takes the rows in several chunks.
        Workspace workspace(rig.engine, rig.model.workspace_bytes({.infer = false, .backward = true}, kRows / 2));
        const DeviceMatrix by_position(rig.engine, kRows, 3, {.order = Order::padded_rows});
        rig.model.backward(rig.inputs(), {{"color", rig.of_color.view()}, {"density", rig.of_density.view()}},
                           {.workspace = &workspace, .input_gradient = {{"position", by_position.view()}}});
        CHECK(relative_error(by_position.read(), columns(rig.data.expected.input, 6, 0, 3)) <= rig.data.tolerance);
        for (const auto& part :
             reference::param_errors(spec_of(rig.model.config()), rig.model.gradients(), rig.data.expected.params))
            CHECK(part.error <= rig.data.tolerance);
    }
}
TEST_CASE_TEMPLATE_INVOKE(named, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(named);

TEST_CASE_TEMPLATE_DEFINE("a call for one output needs and touches only what that depends on", On, some) {
    Rig rig(On::engine());
    const std::vector<float> whole = infer_rows(rig.engine, rig.model, rig.data.input);
    const std::vector<float> poison(std::size_t{64} * 64, std::numeric_limits<float>::quiet_NaN());
    rig.model.set_block("color.weights1", poison);
    const DeviceMatrix density(rig.engine, kRows, 1);
    rig.model.infer({{"position", rig.position.view()}}, {{"density", density.view()}});
    CHECK(distance(density.read(), columns(whole, 4, 3, 1)) < 2e-3);

    const auto alone = reference::make_gradient_case(spec_of(small_nerf({.outputs = {"density"}})), kRows, 2);
    rig.model.set_params(alone.params);
    const DeviceMatrix x(rig.engine, alone.input, 6);
    const DeviceMatrix dy(rig.engine, alone.output_gradient, 1);
    const DeviceMatrix dx(rig.engine, kRows, 6);
    rig.model.backward(x.view(), {{"density", dy.view()}}, {.input_gradient = dx.view()});
    CHECK(relative_error(dx.read(), alone.expected.input) <= alone.tolerance);
    CHECK(relative_error(rig.model.gradients(), alone.expected.params) <= alone.tolerance);
}
TEST_CASE_TEMPLATE_INVOKE(some, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(some);

TEST_CASE("a wrong name or a missing view is an error") {
    const Rig rig(OnCpu::engine());
    const DeviceMatrix y(rig.engine, kRows, 3);
    const auto check = [&](const ConstViews& input, const Views& output, std::string_view cause) {
        check_failure(ErrorKind::argument, {cause}, [&] { rig.model.infer(input, output); });
    };
    check({{"position", rig.position.view()}}, {{"color", y.view()}}, "the input direction is missing");
    check(rig.inputs(), {{"colour", y.view()}}, "color, density");
    check(rig.inputs(), {{"density", y.view()}}, "density");
    check({{"position", rig.position.view()}, {"position", rig.position.view()}}, {{"color", y.view()}},
          "position twice");
    check({{"position", rig.position.view()}, {"direction", rig.direction.rows(0, 7)}}, {{"color", y.view()}},
          "direction");
}

TEST_CASE_TEMPLATE_DEFINE("training changes every node but a frozen one, and a checkpoint resumes it", On, frozen) {
    for (const std::string node : {"geometry", "features"}) {
        CAPTURE(node);
        const Rig rig(On::engine(), small_nerf({.overrides = {"nodes." + node + ".frozen=true",
                                                              "optimizer.relative_decay=0.1", "deterministic=true"}}));
        const DeviceMatrix target(rig.engine, std::vector<float>(kRows * 4, 0.25F), 4);
        Trainer trainer(rig.model);
        trainer.step(rig.inputs(), target.view());
        const double first_loss = trainer.loss();
        const TempDir folder;
        trainer.save(folder.path() / "nerf.safetensors");
        Trainer resumed = Trainer::load(rig.engine, folder.path() / "nerf.safetensors");
        for (int step = 0; step < 3; ++step) {
            trainer.step(rig.inputs(), target.view());
            resumed.step(rig.x.view(), target.view());
        }
        CHECK(trainer.loss() < first_loss);
        CHECK(resumed.model().params() == rig.model.params());
        for (const ParamBlock& block : rig.model.config().blocks()) {
            const std::vector<float> now = rig.model.block(block.name);
            CHECK_MESSAGE(
                std::equal(now.begin(), now.end(), rig.data.params.begin() + block.offset) == (block.node == node),
                block.name);
        }
    }
}
TEST_CASE_TEMPLATE_INVOKE(frozen, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(frozen);

std::set<std::string> nodes_changed_by(const Model& model, const std::function<void()>& work) {
    const std::vector<float> before = model.params();
    work();
    std::set<std::string> changed;
    for (const ParamBlock& block : model.config().blocks()) {
        const std::vector<float> now = model.block(block.name);
        if (!std::equal(now.begin(), now.end(), before.begin() + block.offset)) changed.insert(block.node);
    }
    return changed;
}

const std::set<std::string> of_density = {"features", "geometry"};
const std::set<std::string> every_node = {"features", "geometry", "color"};

TEST_CASE_TEMPLATE_DEFINE("training some outputs leaves alone what they do not need", On, resting) {
    for (const std::string optimizer :
         {R"({"otype": "Ema", "nested": {"otype": "Adam", "relative_decay": 0.1}})", R"({"otype": "Novograd"})",
          R"({"otype": "Average", "n_samples": 2, "nested": {"otype": "SGD", "l2_reg": 0.1}})",
          R"({"otype": "Shampoo"})"}) {
        CAPTURE(optimizer);
        Rig rig(On::engine(), small_nerf({.overrides = {"optimizer=" + optimizer}}));
        Trainer trainer(rig.model);
        const ConstViews density = {{"density", rig.of_density.rows(0, 16)}};
        const View x = rig.x.rows(0, 16);
        for (int step = 0; step < 2; ++step) trainer.step(x, rig.dy.rows(0, 16));  // It gathers momentum.
        CHECK(nodes_changed_by(rig.model, [&] { trainer.step(x, density); }) == of_density);
        rig.model.backward(x, density);
        CHECK(nodes_changed_by(rig.model, [&] { trainer.optimize(); }) == of_density);

        const TempDir folder;
        trainer.save(folder.path() / "nerf.safetensors");
        Trainer kept = Trainer::load(rig.engine, folder.path() / "nerf.safetensors", {.outputs = {"density"}});
        CHECK(nodes_changed_by(kept.model(), [&] { kept.step(x, density); }) == of_density);

        rig.model.backward(x, rig.dy.rows(0, 16));
        CHECK(nodes_changed_by(rig.model, [&] { trainer.step(x, density, {.gradients = Gradients::accumulate}); }) ==
              every_node);
        rig.model.backward(x, density);
        std::ignore = rig.model.gradients_data();  // Its caller may add to any of them.
        CHECK(nodes_changed_by(rig.model, [&] { trainer.optimize(); }) == every_node);
    }
}
TEST_CASE_TEMPLATE_INVOKE(resting, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(resting);

TEST_CASE_TEMPLATE_DEFINE("a batch of steps trains what any of them needed", On, batched) {
    const Rig rig(On::engine(), small_nerf({.overrides = {R"(optimizer={"otype": "Batched", "batch_size_multiplier": 2,
                                                                   "nested": {"otype": "Adam"}})"}}));
    Trainer trainer(rig.model);
    const ConstViews density = {{"density", rig.of_density.rows(0, 16)}};
    const auto batch = [&](const ConstViews& first) {
        return nodes_changed_by(rig.model, [&] {
            trainer.step(rig.x.rows(0, 16), first);
            trainer.step(rig.x.rows(0, 16), density);
        });
    };
    CHECK(batch(density) == of_density);
    CHECK(batch(rig.dy.rows(0, 16)) == every_node);
    CHECK(batch(density) == of_density);
}
TEST_CASE_TEMPLATE_INVOKE(batched, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(batched);

TEST_CASE_TEMPLATE_DEFINE("averages follow a node that is trained only now and then", On, alternating) {
    for (const std::string wrapper : {R"("Average", "n_samples": 2)", R"("Lookahead", "n_steps": 2, "alpha": 1)"}) {
        CAPTURE(wrapper);
        const std::string edit = R"(optimizer={"otype": )" + wrapper + R"(, "nested": {"otype": "Adam"}})";
        const Rig rig(On::engine(), small_nerf({.overrides = {edit}}));
        Trainer trainer(rig.model);
        const ConstViews density = {{"density", rig.of_density.rows(0, 16)}};
        const std::vector<float> initial = rig.model.block("color.weights0");
        trainer.step(rig.x.rows(0, 16), density);
        trainer.step(rig.x.rows(0, 16), rig.dy.rows(0, 16));
        trainer.step(rig.x.rows(0, 16), density);
        const std::vector<float> trained = rig.model.block("color.weights0");
        CHECK(distance(rig.model.block("color.weights0", {.averaged = true}), trained) <
              1e-3 * distance(initial, trained));
    }
}
TEST_CASE_TEMPLATE_INVOKE(alternating, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(alternating);

TEST_SUITE("gpu") {
    TEST_CASE("a replayed optimizer step goes by the outputs of the latest gradients") {
        Rig rig(gpu_engine());
        Trainer trainer(rig.model);
        trainer.prepare();
        const GpuStream stream;
        const ConstViews density = {{"density", rig.of_density.view()}};
        rig.model.backward(rig.x.view(), density);
        rig.engine.synchronize();
        const Graph graph(stream.get(), [&] { trainer.optimize({stream.get()}); });
        const auto replay_after = [&](const ConstViews& output_gradient) {
            return nodes_changed_by(rig.model, [&] {
                rig.model.backward(rig.x.view(), output_gradient, {.stream = stream.get()});
                graph.launch(stream.get());
                rig.engine.synchronize({stream.get()});
            });
        };
        CHECK(replay_after(rig.dy.view()) == every_node);
        CHECK(replay_after(density) == of_density);
    }
}

TEST_CASE_TEMPLATE_DEFINE("TruncExp is exp, with its slope taken at an argument within 15 of zero", On, truncated) {
    const Engine engine = On::engine();
    Model model(engine, Config::parse(R"({"inputs": [{"name": "x", "n_dims": 1}], "precision": "fp32", "outputs": "y",
                                          "nodes": [{"name": "y", "otype": "TruncExp", "input": "x"}]})"));
    const std::vector<float> input = {-20, -3, 0, 14, 20};
    const DeviceMatrix x(engine, input, 1);
    const DeviceMatrix y(engine, 5, 1);
    const DeviceMatrix dx(engine, 5, 1);
    model.infer_with_gradient(x.view(), y.view(), dx.view());
    for (std::size_t i = 0; i < input.size(); ++i) {
        CHECK(y.read()[i] / std::exp(input[i]) == doctest::Approx(1));
        CHECK(dx.read()[i] / std::exp(std::clamp(input[i], -15.0F, 15.0F)) == doctest::Approx(1));
    }
}
TEST_CASE_TEMPLATE_INVOKE(truncated, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(truncated);

TEST_CASE("a config of tiny-cuda-nn's is a graph of two nodes") {
    const Config classic = small_config();
    auto graph = nlohmann::json::parse(classic.json());
    graph["inputs"] = {{{"name", "x"}, {"n_dims", 4}}};
    graph["nodes"] = {graph["encoding"], graph["network"]};
    graph["nodes"][0].update({{"name", "a"}, {"input", "x"}});
    graph["nodes"][1].update({{"name", "b"}, {"input", "a"}, {"n_output_dims", 6}});
    graph["outputs"] = "b";
    for (const char* key : {"encoding", "network"}) graph.erase(key);
    const Config spelled = Config::parse(graph.dump(), {.strict = true});
    const Engine engine = OnCpu::engine();
    CHECK(Model(engine, spelled).params() == Model(engine, classic).params());
    const TargetOptions target{.arch = "sm_90", .passes = {.train = true, .second = true}};
    CHECK(engine.source(spelled, target) == engine.source(classic, target));
}

TEST_CASE_TEMPLATE_DEFINE("a graph too large to fuse is cut, and still runs", On, large) {
    const Config config = small_nerf({.overrides = {"nodes.color.n_neurons=600", "nodes.color.n_hidden_layers=1"}});
    CHECK(make_schedule(detail::Operation::inference, spec_of(config), detail::architecture_of(90)).n_subgraphs > 1);
    const std::string report = On::engine().check(config, {.rows = On::kIsGpu ? 3001 : 70, .passes = {.train = true}});
    CHECK_MESSAGE(nlohmann::json::parse(report).at("passed") == true, report);
}
TEST_CASE_TEMPLATE_INVOKE(large, OnEmulator);
KILN_ALSO_ON_GPU(large);

}  // namespace
}  // namespace kiln::test
