// The kernels against the reference, and what only they have: mirrors, graphs and a unit to compile.
#include "base/half.hpp"
#include "support/cuda_graph.hpp"
#include "trees.hpp"

namespace kiln::test {
namespace {

using detail::from_half;
using detail::Precision;
using detail::Spec;
using detail::to_half;

constexpr double kTolerance = 1e-4;

void compare_with_reference(const Engine& engine, const Spec& spec, int steps, const RigOptions& options = {}) {
    Rig kernels(engine, spec, options);
    Rig reference(OnCpu::engine(), spec);
    for (const auto& [first, last] : {std::pair{1, 1}, std::pair{2, steps}}) {
        kernels.train(first, last);
        reference.train(first, last);
        check_rigs_agree(kernels, reference, spec, kTolerance);
    }
}

TEST_CASE_TEMPLATE_DEFINE("kernels follow the reference on random trees", Device, random_trees) {
    const Engine engine = Device::engine();
    for (unsigned seed = 0; seed < (full_run() ? 100U : 12U); ++seed) {
        const RandomTree tree(seed);
        CAPTURE(seed);
        CAPTURE(tree.json());
        compare_with_reference(engine, optimizer_spec(tree.json(), tree.shapes()), 13);
    }
}

TEST_CASE_TEMPLATE_DEFINE("kernels follow the reference at the edges of their plans", Device, edges) {
    const Engine engine = Device::engine();
    SUBCASE("vectors that are not aligned") {
        compare_with_reference(engine, optimizer_spec(every_kind), 7, {.misalignment = 1});
    }
    SUBCASE("more parameters than the grid has threads") {
        const std::string ema = R"({"otype": "EMA", "nested": )" + scheduled_adam + "}";
        const int table_params = Device::kIsGpu ? 3'000'001 : 70'001;
        compare_with_reference(engine, optimizer_spec(ema, {{{64, 32}}, table_params, Precision::fp16}), 4);
    }
    const std::string shampoo = R"({"otype": "Shampoo", "learning_rate": 0.05, "identity": 0.3})";
    SUBCASE("a root of several tiles in one block") {
        compare_with_reference(engine, optimizer_spec(shampoo, {{{3, 67}}, 0}), 3);
    }
    SUBCASE("a root that takes a launch for each stage") {
        compare_with_reference(engine, optimizer_spec(shampoo, {{{129, 3}}, 0}), 3);
    }
    SUBCASE("the rarer roots from step 100 on") {
        compare_with_reference(engine, optimizer_spec(shampoo, {{{3, 2}, {2, 3}}, 0}), 102);
    }
}

TEST_CASE_TEMPLATE_DEFINE("a parameter's step count passes 16 bits", Device, long_counts) {
    const Spec spec = optimizer_spec(R"({"otype": "Adam", "learning_rate": 0.1, "beta2": 0.99999})");
    // The optimizer's own count either agrees with the parameters' or is behind them.
    for (const auto& [steps, most] : {std::pair{65534.0, 65534U}, {3.0, 65534U}, {0x1p33, 0xFFFF'FFFEU}}) {
        detail::OptimizerState state{{{"current_step", steps}}};
        for (std::uint32_t i = 0; i < spec.n_params; ++i) state.counts["param_steps"].push_back(most - i % 5);
        Rig kernels(Device::engine(), spec);
        Rig reference(OnCpu::engine(), spec);
        for (Rig* rig : {&kernels, &reference}) {
            rig->optimizer().restore(state, {}, nullptr);
            rig->train(1, 6);
        }
        check_rigs_agree(kernels, reference, spec, kTolerance);
        CHECK(kernels.state().counts.at("param_steps").front() == std::min(most + 6ULL, 0xFFFF'FFFFULL));
    }
}

TEST_CASE_TEMPLATE_DEFINE("mirrors hold the parameters in the model's precision", Device, mirrors) {
    const std::string lookahead = R"({"otype": "Lookahead", "n_steps": 2, "nested": {"otype": "Novograd"}})";
    const RigOptions options{.mirrors = {{75, 20}, {96, 19}, {115, 19}}};
    for (const Precision precision : {Precision::fp16, Precision::fp32}) {
        for (const std::string& optimizer : {scheduled_adam, every_kind, lookahead}) {
            CAPTURE(optimizer);
            Rig rig(Device::engine(), optimizer_spec(optimizer, {.precision = precision}), options);
            rig.train(1, 11);
            const std::vector<float> params = rig.params();
            for (std::size_t i = 0; i < options.mirrors.size(); ++i) {
                const auto [first, count] = options.mirrors[i];
                std::vector<float> want(params.begin() + first, params.begin() + first + count);
                for (float& value : want) value = precision == Precision::fp16 ? from_half(to_half(value)) : value;
                CHECK(rig.mirror(i) == want);
            }
        }
    }
}

TEST_CASE_TEMPLATE_INVOKE(random_trees, OnEmulator);
TEST_CASE_TEMPLATE_INVOKE(edges, OnEmulator);
TEST_CASE_TEMPLATE_INVOKE(long_counts, OnEmulator);
TEST_CASE_TEMPLATE_INVOKE(mirrors, OnEmulator);

TEST_CASE("a unit holds only the optimizers of its tree, and no hyperparameter") {
    const std::string adam = optimizer_source(optimizer_spec("{}"));
    CHECK(optimizer_source(optimizer_spec(scheduled_adam, {{}, 7})) == adam);
    CHECK(adam.find("Adam") != std::string::npos);
    CHECK(adam.find("Shampoo") == std::string::npos);
}

TEST_CASE("the kernels compile for old and new GPUs with nothing on the stack") {
    const detail::jit::Compiler compiler({.cache_dir = test_options().cache_dir});
    for (const int compute_capability : {75, 90}) {
        for (const Precision precision : {Precision::fp16, Precision::fp32}) {
            const Spec spec = optimizer_spec(every_kind, {.precision = precision});
            const auto binary = compiler.build(optimizer_unit(spec, detail::architecture_of(compute_capability)));
            CHECK(binary.kernels.size() == 17);
            for (const detail::jit::KernelResources& kernel : binary.kernels) {
                CAPTURE(kernel.name);
                CHECK(kernel.spill_bytes == 0);
                CHECK(kernel.stack_bytes == 0);
            }
        }
    }
}

TEST_SUITE_BEGIN("gpu");
TEST_CASE_TEMPLATE_INVOKE(random_trees, OnGpu);
TEST_CASE_TEMPLATE_INVOKE(edges, OnGpu);
TEST_CASE_TEMPLATE_INVOKE(long_counts, OnGpu);
TEST_CASE_TEMPLATE_INVOKE(mirrors, OnGpu);

TEST_CASE("a captured step replays with its schedules, skips and new hyperparameters") {
    const Spec spec = optimizer_spec(every_kind);
    Spec edited = spec;
    std::get<detail::ExponentialDecay>(edited.optimizer.nested.front().kind).decay_base = 0.3F;
    const Engine engine = OnGpu::engine();
    Rig replayed(engine, spec);
    Rig reference(OnCpu::engine(), spec);
    const GpuStream stream;
    const Graph graph(stream.get(), [&] { replayed.step_as_recorded(stream.get()); });

    for (int step = 1; step <= 12; ++step) {
        for (Rig* rig : {&replayed, &reference}) {
            rig->set_gradients(seeded_values(spec, step), step == 4);
            if (step == 6) rig->optimizer().set_hyperparameters(edited.optimizer, stream.get());
        }
        graph.launch(stream.get());
        reference.step_as_recorded();
        CHECK(replayed.optimizer().counts(stream.get()).skipped == (step < 4 ? 0 : 1));
    }
    check_rigs_agree(replayed, reference, spec, kTolerance);
}
TEST_SUITE_END();

}  // namespace
}  // namespace kiln::test
