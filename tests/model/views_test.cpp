// Row counts, layouts, hostile values and scratch, on each plan.
#include "reference/evaluate.hpp"
#include "support/failure.hpp"
#include "support/matrices.hpp"
#include "support/paths.hpp"

#include <cmath>
#include <limits>

namespace kiln::test {
namespace {

namespace reference = detail::reference;

constexpr float kAllLevels = std::numeric_limits<float>::infinity();

/// The small model with lively parameters, and inputs that fp16 holds exactly.
struct Fixture {
    Fixture(const Engine& on, std::int64_t count) : engine(on), model(engine, small_config()), rows(count) {
        data = reference::make_check_case(spec_of(model.config()), rows, 7);
        for (float& value : data.input) value = detail::from_half(detail::to_half(value));
        data.expected = expected(kAllLevels);
        model.set_params(data.params);
    }

    [[nodiscard]] std::vector<double> expected(float max_level, const float* row_max_level = nullptr) const {
        return reference::evaluate_exactly(spec_of(model.config()), data.params, {data.input.data(), rows, 4},
                                           max_level, row_max_level);
    }

    Engine engine;
    Model model;
    std::int64_t rows;
    reference::CheckCase data;
};

template <class On>
void on_every_plan(std::int64_t rows, const std::function<void(Fixture&)>& body) {
    for (const Path& path : every_plan) {
        INFO(path.name());
        Fixture fixture(On::engine(path.compute_capability, path.choices), rows);
        body(fixture);
    }
}

TEST_CASE_TEMPLATE_DEFINE("any layout gives the same rows", On, layouts) {
    on_every_plan<On>(77, [](Fixture& f) {
        for (std::size_t i = 0; i < std::size(kEveryLayout); ++i) {
            CAPTURE(i);
            const DeviceMatrix x(f.engine, f.data.input, 4, kEveryLayout[i]);
            const DeviceMatrix y(f.engine, f.rows, 6, kEveryLayout[(i + 3) % std::size(kEveryLayout)]);
            f.model.infer(x.view(), y.view());
            CHECK(relative_error(y.read(), f.data.expected) <= f.data.tolerance);
        }
    });
}
TEST_CASE_TEMPLATE_INVOKE(layouts, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(layouts);

TEST_CASE_TEMPLATE_DEFINE("nothing is written beyond the last row", On, ragged) {
    on_every_plan<On>(300, [](Fixture& f) {
        const std::vector<float> whole = infer_rows(f.engine, f.model, f.data.input);
        const DeviceMatrix x(f.engine, f.data.input, 4);
        for (const std::int64_t rows : {0, 1, 8, 15, 17, 33, 128, 129, 257}) {
            CAPTURE(rows);
            const DeviceMatrix y(f.engine, f.rows, 6);
            f.model.infer(x.rows(0, rows), y.rows(0, rows));
            const std::vector<float> got = y.read();
            CHECK(std::equal(got.begin(), got.begin() + 6 * rows, whole.begin()));
            CHECK(std::all_of(got.begin() + 6 * rows, got.end(), [](float value) { return std::isnan(value); }));
        }
    });
}
TEST_CASE_TEMPLATE_INVOKE(ragged, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(ragged);

TEST_CASE_TEMPLATE_DEFINE("a hostile row touches no other", On, hostile) {
    on_every_plan<On>(150, [](Fixture& f) {
        constexpr float kHostile[] = {
            std::numeric_limits<float>::quiet_NaN(), kAllLevels, -kAllLevels, 3e38F, -1e10F, 5e9F, -7.5F};
        const std::vector<float> clean = infer_rows(f.engine, f.model, f.data.input);
        for (std::size_t row = 2; row < 150; row += 3) f.data.input[4 * row + row % 4] = kHostile[row % 7];
        const std::vector<float> got = infer_rows(f.engine, f.model, f.data.input);
        int changed = 0;
        for (std::size_t i = 0; i < got.size(); ++i) changed += i / 6 % 3 != 2 && got[i] != clean[i] ? 1 : 0;
        CHECK(changed == 0);
    });
}
TEST_CASE_TEMPLATE_INVOKE(hostile, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(hostile);

TEST_CASE_TEMPLATE_DEFINE("each row may have its own max_level, across chunks too", On, levels) {
    on_every_plan<On>(900, [](Fixture& f) {
        std::vector<float> levels(900);
        for (std::size_t row = 0; row < levels.size(); ++row) levels[row] = static_cast<float>(row % 5) / 4 - 0.1F;
        const Buffer on_device(f.engine, levels);
        // Misaligned, and too small for the batch.
        const Buffer memory(f.engine, 60000);
        Workspace workspace(memory.data<char>() + 3, memory.bytes() - 3);
        const std::vector<float> got = infer_rows(f.engine, f.model, f.data.input,
                                                  {.workspace = &workspace, .row_max_level = on_device.data<float>()});
        CHECK(relative_error(got, f.expected(kAllLevels, levels.data())) <= f.data.tolerance);
        CHECK(relative_error(got, f.data.expected) > 0.1);
    });
}
TEST_CASE_TEMPLATE_INVOKE(levels, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(levels);

TEST_CASE_TEMPLATE_DEFINE("kernels see new parameters once they are synced", On, sync) {
    Fixture f(On::engine(), 40);
    CHECK(f.model.params() == f.data.params);
    CHECK(relative_error(infer_rows(f.engine, f.model, f.data.input), f.data.expected) <= f.data.tolerance);
    for (float& value : f.data.params) value = -value;
    detail::Access::state(f.engine)->backend().upload(f.model.params_data(), f.data.params.data(),
                                                      f.data.params.size() * sizeof(float), nullptr);
    f.model.sync_params();
    CHECK(relative_error(infer_rows(f.engine, f.model, f.data.input), f.expected(kAllLevels)) <= f.data.tolerance);

    LayerWeights last = f.model.layer(f.model.n_layers() - 1);
    CHECK(last.outputs == 6);
    std::ranges::fill(last.weights, 0.0F);
    f.model.set_layer(f.model.n_layers() - 1, last);
    CHECK(infer_rows(f.engine, f.model, f.data.input) == std::vector<float>(240));
}
TEST_CASE_TEMPLATE_INVOKE(sync, OnCpu, OnEmulator);
KILN_ALSO_ON_GPU(sync);

TEST_CASE_TEMPLATE_DEFINE("a model starts from the same values, whether they are first read or first used", On,
                          initial) {
    const Config config = small_config();
    const std::vector<float> expected = Model(OnCpu::engine(), config, {.seed = 5}).params();
    const Engine engine = On::engine();
    CHECK(Model(engine, config, {.seed = 5}).params() == expected);

    const Model used(engine, config, {.seed = 5});
    used.prepare();
    CHECK(used.params() == expected);

    const std::vector<float> ones(expected.size(), 1);
    Model replaced(engine, config);
    replaced.set_params(ones);
    replaced.prepare();
    CHECK(replaced.params() == ones);

    Model edited(engine, config);
    detail::Access::state(engine)->backend().upload(edited.params_data(), ones.data(), ones.size() * sizeof(float),
                                                    nullptr);
    edited.sync_params(nullptr);
    CHECK(edited.params() == ones);

    const auto with_one_layer_set = [&](const Engine& owner) {
        Model model(owner, config, {.seed = 5});
        model.set_layer(0, Model(owner, config, {.seed = 6}).layer(0));
        return model.params();
    };
    CHECK((with_one_layer_set(OnCpu::engine()) != expected));
    CHECK((with_one_layer_set(engine) == with_one_layer_set(OnCpu::engine())));
}
TEST_CASE_TEMPLATE_INVOKE(initial, OnEmulator);
KILN_ALSO_ON_GPU(initial);

TEST_CASE("bad calls name their cause") {
    Fixture f(emulated_engine(90, {.at_least = detail::PlanKind::layered}), 10);
    const DeviceMatrix x(f.engine, f.data.input, 4);
    const DeviceMatrix y(f.engine, 10, 6);
    const auto refused = [&](std::string_view phrase, const ConstView& input, const View& output,
                             const InferOptions& options = {}) {
        check_failure(ErrorKind::argument, {phrase}, [&] { f.model.infer(input, output, options); });
    };
    void* const out = y.view().data;
    refused("4 columns", y.view(), y.view());
    refused("10 rows but the output has 9", x.view(), y.rows(0, 9));
    refused("null pointer", x.view(), {nullptr, DType::fp32, 10, 6});
    refused("not aligned", x.view(), {static_cast<char*>(out) + 1, DType::fp16, 10, 6});
    refused("overlap", x.view(), {out, DType::fp32, 10, 6, 5, 1});
    refused("2^52", x.view(), {out, DType::fp32, 10, 6, std::numeric_limits<std::int64_t>::min(), 1});
    refused("NaN", x.view(), y.view(), {.max_level = std::numeric_limits<float>::quiet_NaN()});
    Workspace tiny(f.engine, 100);
    refused("needs at least", x.view(), y.view(), {.workspace = &tiny});
    check_failure(ErrorKind::argument, {"was given 3"}, [&] { f.model.set_params(std::vector<float>(3)); });
    check_failure(ErrorKind::argument, {"offset 2"},
                  [&] { Buffer(f.engine, 5).upload(std::vector<float>(1), {.offset = 2}); });
    check_failure(ErrorKind::argument, {"cuda:N"}, [] { const Engine engine({.device = "cuda:1x"}); });
}

}  // namespace
}  // namespace kiln::test
