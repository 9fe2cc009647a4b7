// Training from inside a user's kernel.
#include "support/cuda_graph.hpp"
#include "support/failure.hpp"
#include "support/parallel.hpp"
#include "support/paths.hpp"
#include "support/small_nerf.hpp"
#include "support/user_kernels.hpp"

#include <cmath>
#include <numeric>

namespace kiln::test {
namespace {

/// Each thread gives from none to three rows, in turns. Lanes take turns among the trainers, too.
constexpr std::string_view kGivesRows = R"(
extern "C" __global__ void give(const kiln::TrainerParams* trainers, int n_trainers, const float* x, const float* signal,
                                int rows, int way, int* refused) {
    const int thread = (blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    const int own = thread % 4;
    const int first = thread / 4 * 6 + own * (own - 1) / 2;
    for (int turn = 0; turn < 3; ++turn) {
        const int row = first + turn;
        const bool active = turn < own && row < rows;
        const kiln::TrainerParams params = active ? trainers[row % n_trainers] : kiln::TrainerParams{};
        kiln::vec<Inputs> input = {};
        kiln::vec<Outputs> values = {};
        for (int i = 0; i < Inputs && active; ++i) input[i] = x[row * Inputs + i];
        for (int i = 0; i < Outputs && active; ++i) values[i] = signal[row * Outputs + i];
        bool is_taken = true;
        if (way == 0) is_taken = net_backward(params, input, values, active);
        if (way == 1) is_taken = net_train(params, input, values, active);
        if (way == 2 && active) is_taken = kiln::single_thread::net_backward(params, input, values);
        if (way == 3 && active) is_taken = kiln::single_thread::net_train(params, input, values);
        if (!is_taken) atomicAdd(refused, 1);
    }
})";

enum Way { backward_by_warp, train_by_warp, backward_alone, train_alone };

/// Some rows, and a kernel that gives them to trainers. Their targets serve as output gradients too.
class Giver {
public:
    Giver(const Engine& engine, const Config& config, int rows, const std::vector<std::string>& outputs = {})
        : engine_(engine),
          function_("net", config, outputs),
          data_(detail::reference::make_loss_case(spec_of(function_.config), rows, 3).value()),
          x(engine, data_.input, config.n_input_dims()),
          signal(engine, data_.target, function_.config.n_output_dims()),
          kernel_(engine.compile(kGivesRows, "give", call_options(function_.config, false))),
          trainers_(engine, 2 * sizeof(TrainerDeviceParams)),
          refused_(engine, std::vector{0}) {}

    [[nodiscard]] Model model(const Config& config) const {
        Model made(engine_, config);
        made.set_params(data_.params);
        return made;
    }

    void aim_at(const std::vector<TrainerDeviceParams>& trainers) {
        trainers_.upload(trainers);
        n_trainers_ = static_cast<int>(trainers.size());
    }

    void give(Way way, Stream stream = nullptr) const {
        const auto rows = static_cast<int>(x.view().rows);
        kernel_.launch({.grid = rows / 96 + 1, .block = {16, 4}, .stream = stream}, trainers_.data(), n_trainers_,
                       x.view().data, signal.view().data, rows, way, refused_.data());
    }

    [[nodiscard]] int refused() const {
        int count = 0;
        refused_.download(&count, sizeof count);
        return count;
    }

private:
    Engine engine_;
    NamedModel function_;
    detail::reference::LossCase data_;

public:
    const DeviceMatrix x;
    const DeviceMatrix signal;

private:
    Kernel kernel_;
    Buffer trainers_;
    int n_trainers_ = 0;
    Buffer refused_;
};

/// The rows come in another order, and 16-bit sums scale by their neighbours.
constexpr double kReordered = 2e-3;

Config queued_config(std::vector<std::string> edits = {}) {
    edits.insert(edits.begin(), {"network.n_neurons=16", "network.n_hidden_layers=1"});
    return small_config(std::move(edits));
}

TEST_CASE_TEMPLATE_DEFINE("a kernel's rows give the gradients of backward, and of step", On, same_gradients) {
    std::vector<Config> configs = {queued_config({"n_output_dims=7"})};  // Its queue lies by column.
    if (On::kIsGpu || full_run())
        configs.insert(configs.end(),
                       {small_nerf(), queued_config({"precision=fp32", "loss.otype=Huber", "loss.delta=0.1"}),
                        queued_config({"n_instances=3"})});
    in_parallel(configs.size(), [&](std::size_t number) {
        const Config& config = configs[number];
        const int rows = On::kIsGpu ? 70001 : 150;
        Giver giver(On::engine(), config, rows);
        for (const Way way : {backward_by_warp, train_by_warp, backward_alone, train_alone}) {
            INFO("way ", way, ": ", config.json());
            const bool has_loss = way == train_by_warp || way == train_alone;
            Trainer trainer(giver.model(config), {.backward_rows = rows, .train_rows = 2 * std::int64_t{rows}});
            giver.aim_at({trainer.device_params({.max_level = 0.5F})});
            giver.give(way);
            trainer.flush();
            trainer.flush();

            Trainer usual(giver.model(config));
            if (has_loss) {
                usual.step(giver.x.view(), giver.signal.view(), {.max_level = 0.5F, .optimize = false});
            } else {
                usual.model().backward(giver.x.view(), giver.signal.view(), {.max_level = 0.5F});
            }
            CHECK(distance(trainer.model().gradients(), usual.model().gradients()) < kReordered);
            CHECK(trainer.loss() == doctest::Approx(usual.loss()).epsilon(1e-4));
        }
        CHECK(giver.refused() == 0);
    });
}
TEST_CASE_TEMPLATE_INVOKE(same_gradients, OnEmulator);
KILN_ALSO_ON_GPU(same_gradients);

/// Its steps are as large as its gradients, so they show one that counts twice or not at all.
const std::string plain_descent =
    R"(optimizer={"otype": "EMA", "decay": 0.9, "nested": {"otype": "SGD", "learning_rate": 0.05, "l2_reg": 0}})";

std::vector<float> moved_by(const Trainer& trainer, const Model& start) {
    std::vector<float> steps = trainer.model().params();
    std::ranges::transform(steps, start.params(), steps.begin(), std::minus());
    return steps;
}

TEST_CASE_TEMPLATE_DEFINE("each optimizer step uses the rows since the last, and no others", On, steps) {
    const Engine engine = On::engine();
    const Config config = queued_config({plain_descent});
    Giver giver(engine, config, 100);
    Trainer trainer(giver.model(config), {.train_rows = 100});
    Trainer usual(giver.model(config));
    giver.aim_at({trainer.device_params()});
    for (int frame = 0; frame < 3; ++frame) {
        giver.give(train_by_warp);
        trainer.optimize();
        usual.step(giver.x.view(), giver.signal.view());
    }
    // A step on views takes the queue's rows too.
    giver.give(train_by_warp);
    trainer.step(giver.x.rows(0, 40), giver.signal.rows(0, 40));
    usual.step(giver.x.view(), giver.signal.view(), {.optimize = false});
    usual.step(giver.x.rows(0, 40), giver.signal.rows(0, 40), {.gradients = Gradients::accumulate});
    CHECK(distance(moved_by(trainer, giver.model(config)), moved_by(usual, giver.model(config))) < 1e-2);
    CHECK(trainer.status().steps == 4);

    // What an earlier trainer left in the gradients does not count again.
    const Trainer successor(usual.model(), {.train_rows = 100});
    CHECK(std::ranges::count(usual.model().gradients(), 0.0F) == config.n_params());

    // A trainer's parameters are those being trained, and not their averages.
    const std::vector<float> input = giver.x.read();
    const DeviceMatrix y(engine, 100, 6);
    trainer.model().forward(giver.x.view(), y.view());
    const std::vector<float> in_kernel = call_each_row(engine, config, trainer.device_params().weights, input).output;
    CHECK(distance(in_kernel, y.read()) < 2e-3);
    CHECK(distance(in_kernel, infer_rows(engine, trainer.model(), input)) > 1e-2);
}
TEST_CASE_TEMPLATE_INVOKE(steps, OnEmulator);
KILN_ALSO_ON_GPU(steps);

TEST_CASE_TEMPLATE_DEFINE("rows that a queue cannot take are reported, and cost it the step", On, full) {
    const Config config = queued_config();
    Giver giver(On::engine(), config, 100);
    const Model start = giver.model(config);
    Trainer small(giver.model(config), {.train_rows = 70});
    Trainer roomy(giver.model(config), {.train_rows = 200});
    Trainer foreign(Model(On::engine(), queued_config({"network.activation=None"})), {.train_rows = 200});
    const auto check_status = [](const Trainer& trainer, int steps, int skipped, int dropped) {
        CHECK(trainer.status().steps == steps);
        CHECK(trainer.status().skipped_steps == skipped);
        CHECK(trainer.status().dropped_rows == dropped);
    };

    giver.aim_at({small.device_params(), roomy.device_params()});
    giver.give(train_by_warp);
    giver.give(train_alone);
    small.optimize();
    roomy.optimize();
    CHECK(giver.refused() == 30);
    check_status(small, 0, 1, 30);
    CHECK(std::isnan(small.loss()));
    CHECK(small.model().params() == start.params());
    check_status(roomy, 1, 0, 0);

    // It recovers. It has no room at all for gradients.
    giver.give(train_by_warp);
    small.optimize();
    check_status(small, 1, 1, 30);
    giver.give(backward_by_warp);
    small.optimize();
    check_status(small, 1, 2, 80);

    if (!On::kIsGpu && !full_run()) return;  // Another config means more to compile.
    giver.aim_at({foreign.device_params()});
    giver.give(train_by_warp);
    foreign.optimize();
    check_status(foreign, 0, 1, 100);
}
TEST_CASE_TEMPLATE_INVOKE(full, OnEmulator);
KILN_ALSO_ON_GPU(full);

TEST_CASE_TEMPLATE_DEFINE("a queue may be for some outputs, and takes no others", On, some_outputs) {
    const Config config = small_nerf();
    Giver giver(On::engine(), config, 100, {"density"});
    Trainer trainer(giver.model(config), {.backward_rows = 100, .outputs = {"density"}});
    giver.aim_at({trainer.device_params({.outputs = {"density"}})});
    giver.give(backward_by_warp);
    trainer.flush();
    Model usual(OnCpu::engine(), config);
    usual.set_params(trainer.model().params());
    const std::vector<float> x = giver.x.read();
    const std::vector<float> dy = giver.signal.read();
    usual.backward({x.data(), 100, 6}, {{"density", {dy.data(), 100, 1}}});
    CHECK(distance(trainer.model().gradients(), usual.gradients()) < 1e-2);

    // Nodes move only in steps that have rows for them, even if they have momentum.
    const auto moves = [&](const char* block) {
        const std::vector<float> before = trainer.model().block(block);
        trainer.optimize();
        return trainer.model().block(block) != before;
    };
    CHECK(moves("geometry.weights0"));
    CHECK(!moves("geometry.weights0"));
    giver.give(backward_by_warp);
    CHECK(!moves("color.weights0"));

    Trainer of_all(giver.model(config), {.backward_rows = 100});
    giver.aim_at({of_all.device_params({.outputs = {"density"}})});
    giver.give(backward_by_warp);
    CHECK(giver.refused() == 100);
}
TEST_CASE_TEMPLATE_INVOKE(some_outputs, OnEmulator);
KILN_ALSO_ON_GPU(some_outputs);

TEST_CASE("a frame that trains can be captured, and each replay is a new step" * doctest::test_suite("gpu")) {
    const Engine engine = gpu_engine();
    const Config config = queued_config({plain_descent});
    Giver giver(engine, config, 5000);
    Trainer trainer(giver.model(config), {.backward_rows = 100, .train_rows = 6000});
    Trainer usual(giver.model(config));
    const GpuStream stream;
    trainer.prepare({.stream = stream.get()});
    giver.aim_at({trainer.device_params()});
    engine.synchronize();
    const Graph frame(stream.get(), [&] {
        giver.give(train_by_warp, stream.get());
        trainer.optimize({stream.get()});
    });
    for (int i = 0; i < 5; ++i) {
        frame.launch(stream.get());
        usual.step(giver.x.view(), giver.signal.view());
    }
    CHECK(trainer.status({stream.get()}).steps == 5);
    CHECK(distance(moved_by(trainer, giver.model(config)), moved_by(usual, giver.model(config))) < 1e-2);
}

TEST_CASE("what cannot have a queue is refused with the cause") {
    const Model model(OnEmulator::engine(), queued_config());
    check_failure(ErrorKind::argument, {"no queue", "train_rows"}, [&] { (void)Trainer(model).device_params(); });
    check_failure(ErrorKind::argument, {"no queue"}, [&] { Trainer(model).flush(); });
    check_failure(ErrorKind::argument, {"train_rows is -1"}, [&] { Trainer(model, {.train_rows = -1}); });
    check_failure(ErrorKind::argument, {"needs a GPU"},
                  [] { Trainer(Model(OnCpu::engine(), queued_config()), {.train_rows = 1}); });
    check_failure(ErrorKind::argument, {"deterministic", "no fixed order"}, [] {
        Trainer(Model(OnEmulator::engine(), queued_config({"deterministic=true"})), {.backward_rows = 1});
    });
}

}  // namespace
}  // namespace kiln::test
