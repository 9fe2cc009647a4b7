// Many copies of one graph, against as many models of their own.
#include "operators/checks.hpp"
#include "support/failure.hpp"
#include "support/temp_dir.hpp"
#include "support/user_kernels.hpp"

#include <cmath>

namespace kiln::test {
namespace {

constexpr int kInstances = 5;
constexpr const char* kCellGrid =
    R"({"otype": "HashGrid", "n_levels": 3, "base_resolution": 4, "log2_hashmap_size": 7})";

/// An odd width leaves a gap between the instances' parameters.
Config cells(int n_instances, std::vector<std::string> overrides = {}) {
    overrides.insert(overrides.begin(), {"network.n_neurons=19", "network.bias=true"});
    if (n_instances != 0) overrides.push_back(fmt::format("n_instances={}", n_instances));
    return encoded(2, kCellGrid, std::move(overrides));
}

/// With no grid, it infers in one launch.
Config plain_cells(int n_instances) {
    return cells(n_instances, {R"(encoding={"otype": "RandomFourier", "n_frequencies": 4, "scale": 1})"});
}

TEST_CASE_TEMPLATE_DEFINE("instances agree with the reference in every pass", On, instance_passes) {
    using enum detail::PlanKind;
    const char* two_networks = R"json({"name": "waves", "otype": "RandomFourier", "input": "x", "n_frequencies": 4},
        {"name": "a", "otype": "MLP", "input": "waves", "n_output_dims": 5, "n_neurons": 16, "n_hidden_layers": 1},
        {"name": "b", "otype": "MLP", "input": ["a", "d"], "n_output_dims": 2, "n_neurons": 32, "n_hidden_layers": 1},
        {"name": "y", "otype": "Formula", "formula": "b * i"})json";
    check_cases<On>({{cells(kInstances), {}, true},
                     {plain_cells(kInstances)},
                     {plain_cells(200), {75}},
                     {cells(1, {"precision=fp32"}), {75}},
                     {cells(On::kIsGpu ? 65536 : 4100, {"encoding={\"otype\": \"Identity\"}"}), {86}},
                     {cells(40, {"precision=bf16"}), {90, {.at_least = streamed}}},
                     {cells(7), {80, {.at_least = layered}}},
                     {cells(3, {"network.n_neurons=128", "network.n_hidden_layers=3"}), {90, {.gather = true}}},
                     {graph_of(two_networks, R"("y", "a[0]")", {"n_instances=9"})}});
}
TEST_CASE_TEMPLATE_INVOKE(instance_passes, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(instance_passes);

/// Seeded rows and parameters. `index_of` gives each row its instance.
struct InstanceRig {
    InstanceRig(Engine given, const Config& config, std::int64_t count,
                const std::function<float(std::int64_t)>& index_of)
        : engine(std::move(given)),
          rows(count),
          data(detail::reference::make_loss_case(spec_of(config), count, 2).value()),
          model(engine, config) {
        model.set_params(data.params);
        for (std::int64_t row = 0; row < rows; ++row) data.input[3 * row + 2] = index_of(row);
    }

    [[nodiscard]] float index(std::int64_t row) const { return data.input[3 * row + 2]; }
    [[nodiscard]] std::span<const float> part(std::span<const float> vector, int instance) const {
        return vector.subspan(instance * vector.size() / kInstances, static_cast<std::size_t>(cells(0).n_params()));
    }
    [[nodiscard]] std::vector<float> rows_of(int instance, std::span<const float> all, int columns) const {
        std::vector<float> some;
        for (std::int64_t row = 0; row < rows; ++row) {
            if (index(row) == static_cast<float>(instance))
                std::copy_n(&all[3 * row], columns, std::back_inserter(some));
        }
        return some;
    }

    Engine engine;
    std::int64_t rows;
    detail::reference::LossCase data;
    Model model;
};

TEST_CASE_TEMPLATE_DEFINE("each instance is a model of its own, in whatever order the rows come", On, orders) {
    const std::int64_t rows = On::kIsGpu ? 300'001 : 700;
    const std::function<float(std::int64_t)> orders[] = {
        [&](std::int64_t row) { return static_cast<float>((3 + 2 * (row * 4 / rows)) % kInstances); },
        [](std::int64_t row) { return static_cast<float>(row / 50 % kInstances); },
        [](std::int64_t row) { return row == 9 ? 1.0F : 4.0F; }};
    const Engine cpu = OnCpu::engine();
    for (const auto& order : orders) {
        InstanceRig rig(On::engine(), cells(kInstances), rows, order);
        const DeviceMatrix whole(rig.engine, rig.data.input, 3, {.order = Order::padded_rows});
        const View x = whole.view();
        const ConstViews named = {
            {"instance", {static_cast<float*>(x.data) + 2, DType::fp32, rows, 1, x.row_stride, 1}},
            {"input", {x.data, DType::fp32, rows, 2, x.row_stride, 1}}};
        const DeviceMatrix y(rig.engine, rows, 3, {.order = Order::columns});
        rig.model.infer(named, y.view());
        rig.model.backward(named, DeviceMatrix(rig.engine, rig.data.target, 3).view());
        const std::vector<float> outputs = y.read();
        const std::vector<float> gradients = rig.model.gradients();

        for (int instance = 0; instance < kInstances; ++instance) {
            CAPTURE(instance);
            Model own(cpu, cells(0));
            own.set_params(rig.part(rig.data.params, instance));
            const std::vector<float> input = rig.rows_of(instance, rig.data.input, 2);
            CHECK(distance(rig.rows_of(instance, outputs, 3), infer_rows(cpu, own, input)) < 5e-3);
            own.backward(DeviceMatrix(cpu, input, 2).view(),
                         DeviceMatrix(cpu, rig.rows_of(instance, rig.data.target, 3), 3).view());
            CHECK(distance(rig.part(gradients, instance), own.gradients()) < 1e-2);
        }
    }
}
TEST_CASE_TEMPLATE_INVOKE(orders, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(orders);

TEST_CASE_TEMPLATE_DEFINE("small instances infer in one launch, whatever the order, the views and the count", On,
                          local) {
    const Config config = plain_cells(kInstances);
    REQUIRE(!make_schedule(detail::Operation::inference, spec_of(config), detail::architecture_of(90)).groups_rows());
    const Engine cpu = OnCpu::engine();
    Model oracle(cpu, config);
    // Long runs, then no order at all. One index in six names no instance.
    const std::int64_t rows = On::kIsGpu ? 2'500'001 : 3001;
    const auto index_of = [&](std::int64_t row) {
        return static_cast<float>((row < rows / 2 ? row / 77 : row * row / 3) % 6);
    };
    InstanceRig rig(On::engine(), config, 64, index_of);
    oracle.set_params(rig.data.params);
    std::vector<float> input;
    for (std::int64_t row = 0; row < rows; ++row)
        input.insert(input.end(),
                     {static_cast<float>(row % 101) / 128, static_cast<float>(row % 59) / 64, index_of(row)});
    const std::vector<float> want = infer_rows(cpu, oracle, input);

    const auto count = static_cast<int>(rows) - 40;
    const Buffer on_device(rig.engine, std::array{count});
    for (const DType type : {DType::fp32, DType::fp16}) {
        const DeviceMatrix x(rig.engine, input, 3, {type, type == DType::fp32 ? Order::rows : Order::columns});
        const DeviceMatrix y(rig.engine, std::vector<float>(want.size(), 9), 3, {type});
        rig.model.infer(x.view(), y.view(), {.row_count = on_device.data<std::int32_t>()});
        const std::vector<float> got = y.read();
        const auto agree = [](float a, float b) { return std::isnan(b) ? std::isnan(a) : std::abs(a - b) < 5e-3; };
        CHECK(std::equal(got.begin(), got.end() - 120, want.begin(), agree));
        CHECK(std::count(got.end() - 120, got.end(), 9.0F) == 120);
    }
}
TEST_CASE_TEMPLATE_INVOKE(local, OnEmulator);
KILN_ALSO_ON_GPU(local);

TEST_CASE_TEMPLATE_DEFINE("an instance with no rows rests, and a row with no instance spoils only itself", On,
                          resting) {
    const std::string averaged =
        R"(optimizer={"otype": "EMA", "decay": 0.5, "nested": {"otype": "Adam", "learning_rate": 0.01, "l2_reg": 0.1}})";
    const Config config = cells(kInstances, {averaged});
    InstanceRig rig(On::engine(), config, 200, [](std::int64_t row) { return static_cast<float>(row % kInstances); });
    const Engine cpu = OnCpu::engine();
    Model oracle(cpu, config);
    oracle.set_params(rig.data.params);
    Trainer trainers[] = {Trainer(rig.model), Trainer(oracle)};
    const auto step = [&](const std::vector<float>& weights) {
        for (const auto& [engine, trainer] :
             {std::pair{&std::as_const(rig.engine), &trainers[0]}, {&cpu, &trainers[1]}}) {
            const Buffer on_device(*engine, weights);
            trainer->step(DeviceMatrix(*engine, rig.data.input, 3).view(),
                          DeviceMatrix(*engine, rig.data.target, 3).view(),
                          {.row_weights = on_device.template data<float>()});
            engine->synchronize();
        }
    };
    std::vector<float> weights(200, 1);
    step(weights);
    const std::vector<float> before = rig.model.params();
    const std::vector<float> averages = rig.model.params({.averaged = true});

    // Instance 1 loses its rows to instance 0. Those of instance 3 get a weight of 0, and some a bad index.
    for (std::int64_t row = 0; row < rig.rows; ++row) {
        if (rig.index(row) == 1) rig.data.input[3 * row + 2] = 0;
        if (rig.index(row) == 3) weights[row] = 0;
    }
    const float invalid[] = {-1, kInstances, 0.5F, std::nanf(""), 1e20F};
    for (int i = 0; i < 5; ++i) rig.data.input[3 * (3 + kInstances * i) + 2] = invalid[i];
    step(weights);
    CHECK(trainers[0].status().steps == 2);
    const std::vector<float> after = rig.model.params();
    for (int instance = 0; instance < kInstances; ++instance) {
        const bool rests = instance == 1 || instance == 3;
        CHECK(std::ranges::equal(rig.part(after, instance), rig.part(before, instance)) == rests);
        CHECK(std::ranges::equal(rig.part(rig.model.params({.averaged = true}), instance),
                                 rig.part(averages, instance)) == rests);
    }

    const std::vector<float> outputs = infer_rows(rig.engine, rig.model, rig.data.input);
    for (std::size_t i = 0; i < outputs.size(); ++i)
        CHECK(std::isnan(outputs[i]) == (i / 3 % kInstances == 3 && i / 3 < 25));
    step(std::vector<float>(200, 1));
    CHECK(trainers[0].status().skipped_steps == 1);
    CHECK(trainers[1].status().skipped_steps == 1);
    CHECK(rig.model.params() == after);

    // Had its moments moved or its steps been counted, an instance would now go another way than the reference.
    for (std::int64_t row = 0; row < rig.rows; ++row)
        rig.data.input[3 * row + 2] = static_cast<float>(row % kInstances);
    step(std::vector<float>(200, 1));
    CHECK(distance(rig.model.params(), oracle.params()) < 2e-3);
    CHECK(distance(infer_rows(rig.engine, rig.model, rig.data.input), infer_rows(cpu, oracle, rig.data.input)) < 1e-2);

    const TempDir folder;
    trainers[0].save(folder.path() / "model.kiln");
    CHECK(Trainer::load(rig.engine, folder.path() / "model.kiln").model().params() == rig.model.params());
}
TEST_CASE_TEMPLATE_INVOKE(resting, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(resting);

TEST_CASE_TEMPLATE_DEFINE("the lanes of a warp may name different instances in a user's kernel", On, in_kernel) {
    const Config config = cells(kInstances);
    const InstanceRig rig(On::engine(), config, 100,
                          [](std::int64_t row) { return static_cast<float>(row * row % 11); });
    const std::vector<float> weights = {1, 0.5F, 0.25F};
    const Buffer on_device(rig.engine, weights);
    const DeviceParams params = rig.model.device_params({.level_weights = {on_device.data<float>(), weights.size()}});
    const std::vector<float> got = call_each_row(rig.engine, config, params, rig.data.input).output;

    const Engine cpu = OnCpu::engine();
    Model oracle(cpu, config);
    oracle.set_params(rig.data.params);
    const std::vector<float> want = infer_rows(cpu, oracle, rig.data.input, {.level_weights = weights});
    for (std::int64_t i = 0; i < std::ssize(got); ++i)
        CHECK((rig.index(i / 3) < kInstances ? std::abs(got[i] - want[i]) < 5e-3 : std::isnan(got[i])));
}
TEST_CASE_TEMPLATE_INVOKE(in_kernel, OnEmulator);
KILN_ALSO_ON_GPU(in_kernel);

TEST_CASE("instances start from different values, and a block holds them all") {
    const Engine cpu = OnCpu::engine();
    const Config config = cells(3);
    CHECK(config.n_instances() == 3);
    CHECK(config.inputs().back().name == "instance");
    CHECK(config.inputs().back().n_indices == std::vector{3});
    Model model(cpu, config);
    std::vector<float> stacked = model.block("network.weights0");
    const std::vector<float> first = Model(cpu, cells(0)).block("network.weights0");
    REQUIRE(stacked.size() == 3 * first.size());
    CHECK(std::equal(first.begin(), first.end(), stacked.begin()));
    CHECK(!std::equal(first.begin(), first.end(), stacked.begin() + std::ssize(first)));
    stacked[2 * first.size()] = 7;
    model.set_block("network.weights0", stacked);
    CHECK(model.params()[config.n_params() / 3 * 2] == 7);

    check_failure(ErrorKind::config, {"n_instances", "65536"}, [] { cells(65537); });
    check_failure(ErrorKind::config, {"deterministic", "n_instances"}, [] { cells(2, {"deterministic=true"}); });
    for (const std::string otype : {"Shampoo", "Average", "Lookahead"})
        check_failure(ErrorKind::config, {"only Adam", "n_instances"}, [&] { cells(2, {"optimizer.otype=" + otype}); });
    check_failure(ErrorKind::argument, {"blocks"}, [&] { (void)model.layer(0); });
}

}  // namespace
}  // namespace kiln::test
