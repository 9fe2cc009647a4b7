// What every device must do alike: skipped steps, saved state and new hyperparameters.
#include "support/failure.hpp"
#include "trees.hpp"

#include <cmath>
#include <limits>

namespace kiln::test {
namespace {

using detail::OptimizerState;
using detail::Spec;

bool all_finite(const std::vector<float>& values) {
    return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

TEST_CASE_TEMPLATE_DEFINE("a step that is not finite is counted and changes nothing", Device, non_finite) {
    const Spec spec = optimizer_spec(every_kind);
    Rig troubled(Device::engine(), spec);
    Rig calm(Device::engine(), spec);
    for (int step = 1; step <= 6; ++step) {
        std::vector<float> gradients = seeded_values(spec, 100 + step);
        troubled.set_gradients(gradients, true);
        troubled.step_as_recorded();
        (step < 4 ? gradients.front() : gradients.back()) = step % 2 == 0 ? std::nanf("") : -HUGE_VALF;
        troubled.set_gradients(gradients);
        troubled.optimizer().step(detail::Origin::unknown, nullptr);
        check_rigs_agree(troubled, calm, spec, 0);
        troubled.train(step, step);
        calm.train(step, step);
    }
    CHECK(troubled.optimizer().counts(nullptr).applied == 6);
    CHECK(troubled.optimizer().counts(nullptr).skipped == 12);
    CHECK(troubled.gradients() == seeded_values(spec, 6));
}

TEST_CASE_TEMPLATE_DEFINE("gradients that are huge or all zero leave everything finite", Device, extremes) {
    for (const std::string optimizer :
         {R"({"otype": "Adam", "epsilon": 0, "l2_reg": 0})", R"({"otype": "Novograd", "epsilon": 0})",
          R"({"otype": "Shampoo", "epsilon": 0, "l2_reg": 0, "identity": 0, "cg_on_momentum": false})"}) {
        for (const float gradient : {0.0F, std::numeric_limits<float>::max()}) {
            CAPTURE(optimizer);
            CAPTURE(gradient);
            const Spec spec = optimizer_spec(optimizer);
            Rig rig(Device::engine(), spec);
            rig.set_gradients(std::vector(static_cast<std::size_t>(spec.n_params), gradient));
            for (int step = 0; step < 2; ++step) rig.optimizer().step(detail::Origin::unknown, nullptr);
            rig.train(3, 4);
            CHECK(rig.optimizer().counts(nullptr).applied == 4);
            CHECK(all_finite(rig.params()));
            for (const auto& entry : rig.state().arrays) CHECK(all_finite(entry.second));
        }
    }
}

TEST_CASE_TEMPLATE_DEFINE("training resumes from saved state, here or on the CPU", Device, resume) {
    for (const detail::Precision precision : {detail::Precision::fp16, detail::Precision::fp32}) {
        const Spec spec = optimizer_spec(every_kind, {.precision = precision});
        const auto resumed = [&](const Engine& engine, const Rig& saved) {
            Rig rig(engine, spec);
            rig.train(50, 51);
            rig.set_params(saved.params());
            rig.optimizer().restore(saved.state(), saved.optimizer().counts(nullptr), nullptr);
            check_rigs_agree(rig, saved, spec, 0);
            return rig;
        };
        Rig original(Device::engine(), spec);
        original.train(1, 5);
        Rig on_cpu = resumed(OnCpu::engine(), original);
        Rig back_again = resumed(Device::engine(), on_cpu);
        for (Rig* rig : {&original, &on_cpu, &back_again}) rig->train(6, 10);
        check_rigs_agree(back_again, original, spec, 0);
        check_rigs_agree(on_cpu, original, spec, 1e-3);
    }
}

TEST_CASE_TEMPLATE_DEFINE("missing state starts afresh", Device, missing_state) {
    const Spec spec = optimizer_spec(every_kind);
    Rig rig(Device::engine(), spec);
    rig.train(1, 4);
    SUBCASE("all of it") {
        Rig fresh(Device::engine(), spec);
        rig.set_params(fresh.params());
        rig.optimizer().restore({}, {}, nullptr);
        check_rigs_agree(rig, fresh, spec, 0);
    }
    SUBCASE("an average, which then starts from the parameters") {
        OptimizerState state = rig.state();
        REQUIRE(state.arrays.erase("weights_ema") == 1);
        REQUIRE(rig.inference() != rig.params());
        rig.optimizer().restore(state, {}, nullptr);
        CHECK(rig.inference() == rig.params());
    }
}

TEST_CASE_TEMPLATE_DEFINE("state that does not fit is refused whole", Device, wrong_state) {
    const Spec spec = optimizer_spec(scheduled_adam);
    Rig rig(Device::engine(), spec);
    rig.train(1, 3);
    const OptimizerState before = rig.state();
    const auto refuses = [&](const OptimizerState& adam, std::initializer_list<std::string_view> phrases) {
        check_failure(ErrorKind::argument, phrases, [&] { rig.optimizer().restore({.nested = {adam}}, {}, nullptr); });
        check_states_agree(rig.state(), before, 0);
    };
    refuses({.arrays = {{"second_moments", {1, 2}}}},
            {"optimizer.nested", "second_moments", "expected 137", "found 2"});
    refuses({.counts = {{"param_steps", {1}}}}, {"param_steps", "expected 137", "found 1"});
    refuses({.scalars = {{"current_step", -1}}}, {"current_step", "found -1"});
    refuses({.nested = std::vector<OptimizerState>(1)}, {"expected 0 nested", "found 1"});
}

TEST_CASE_TEMPLATE_DEFINE("new hyperparameters apply from the next step, under the schedule", Device, edits) {
    const auto scheduled_sgd = [](double rate) {
        return optimizer_spec(fmt::format(R"({{"otype": "ExponentialDecay", "decay_start": 1, "decay_interval": 1,
            "decay_base": 0.5, "nested": {{"otype": "SGD", "l2_reg": 0, "learning_rate": {}}}}})",
                                          rate));
    };
    Rig rig(Device::engine(), scheduled_sgd(1));
    rig.set_params(std::vector(137, 0.0F));
    rig.set_gradients(std::vector(137, -1.0F));
    for (int step = 0; step < 3; ++step) {
        if (step == 2) rig.optimizer().set_hyperparameters(scheduled_sgd(64).optimizer, nullptr);
        rig.step_as_recorded();
    }
    CHECK(rig.params() == std::vector(137, 1 + 0.5F + 64 * 0.25F));
}

TEST_CASE_TEMPLATE_DEFINE("an edit that would reshape the state is refused", Device, reshaping) {
    Rig rig(Device::engine(), optimizer_spec(R"({"otype": "Average", "n_samples": 2})"));
    for (const char* edited : {R"({"otype": "Average", "n_samples": 3})",
                               R"({"otype": "Average", "n_samples": 2, "nested": {"otype": "SGD"}})"}) {
        check_failure(ErrorKind::argument, {"cannot change"},
                      [&] { rig.optimizer().set_hyperparameters(optimizer_spec(edited).optimizer, nullptr); });
    }
}

TEST_CASE_TEMPLATE_INVOKE(non_finite, OnCpu, OnEmulator);
TEST_CASE_TEMPLATE_INVOKE(extremes, OnCpu, OnEmulator);
TEST_CASE_TEMPLATE_INVOKE(resume, OnCpu, OnEmulator);
TEST_CASE_TEMPLATE_INVOKE(missing_state, OnCpu, OnEmulator);
TEST_CASE_TEMPLATE_INVOKE(wrong_state, OnCpu, OnEmulator);
TEST_CASE_TEMPLATE_INVOKE(edits, OnCpu, OnEmulator);
TEST_CASE_TEMPLATE_INVOKE(reshaping, OnCpu, OnEmulator);

TEST_SUITE_BEGIN("gpu");
TEST_CASE_TEMPLATE_INVOKE(non_finite, OnGpu);
TEST_CASE_TEMPLATE_INVOKE(extremes, OnGpu);
TEST_CASE_TEMPLATE_INVOKE(resume, OnGpu);
TEST_CASE_TEMPLATE_INVOKE(missing_state, OnGpu);
TEST_CASE_TEMPLATE_INVOKE(wrong_state, OnGpu);
TEST_CASE_TEMPLATE_INVOKE(edits, OnGpu);
TEST_CASE_TEMPLATE_INVOKE(reshaping, OnGpu);
TEST_SUITE_END();

}  // namespace
}  // namespace kiln::test
