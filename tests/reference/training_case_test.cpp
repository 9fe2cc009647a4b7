#include "cases.hpp"
#include "support/random_config.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::detail::reference;
using namespace kiln::test;

namespace {

double worst_error(const Spec& spec, const FloatGradients& got, const ExactGradients& want) {
    return std::max(worst_param_error(spec, got.params, want.params), relative_error(got.input, want.input));
}

}  // namespace

TEST_CASE("the gradient case of a random config passes in float, bears rounding and shows lost rows") {
    for (std::uint32_t seed = 0; seed < 40; ++seed) {
        const RandomConfig random = random_config(seed);
        CAPTURE(random.json);
        const Spec spec = parse_spec(random.json, random.options);
        GradientCase data = make_gradient_case(spec, 16, seed);
        const Batch batch = dense_batch(spec, data.input, data.output_gradient);
        CHECK(worst_error(spec, run_backward(spec, data.params, batch), data.expected) <= 5e-5);
        CHECK(worst_error(spec, run_backward(spec, jittered(spec, data.params), batch), data.expected) <=
              data.tolerance);
        std::fill_n(data.output_gradient.begin(), 4 * spec.n_outputs, 0.0F);
        CHECK(worst_error(spec, run_backward(spec, data.params, batch), data.expected) > data.tolerance);
    }
}

TEST_CASE("a large ReLU network keeps half of its rows or more") {
    const Spec spec = parse_spec(R"({"network": {"n_neurons": 256, "n_hidden_layers": 8}})", {3, 4});
    const GradientCase data = make_gradient_case(spec, 16, 1);
    CHECK(std::count(data.output_gradient.begin(), data.output_gradient.end(), 0.0F) <= 8 * 4);
    const Batch batch = dense_batch(spec, data.input, data.output_gradient);
    CHECK(worst_error(spec, run_backward(spec, jittered(spec, data.params), batch), data.expected) <= data.tolerance);
}

TEST_CASE("the loss case of a random config bears rounding, whatever the loss") {
    int cases = 0;
    for (std::uint32_t seed = 0; seed < 80; ++seed) {
        const RandomConfig random = random_config(seed);
        CAPTURE(random.json);
        Spec spec = parse_spec(random.json, random.options);
        spec.loss.kind = static_cast<LossKind>(seed % 10);
        if (spec.loss.kind == LossKind::relative_l2_luminance && spec.n_outputs < 3) continue;
        CAPTURE(seed);
        const std::optional<LossCase> data = make_loss_case(spec, 16, seed);
        if (!data) continue;
        ++cases;
        const FloatGradients got =
            run_backward(spec, jittered(spec, data->params), loss_batch(spec, data->input, data->target));
        CHECK(worst_error(spec, got, data->expected) <= data->tolerance);
        CHECK(std::abs(got.loss / data->expected.loss - 1) <= data->loss_tolerance);
    }
    CHECK(cases >= 60);
}

TEST_CASE("a loss that needs positive outputs has a case only where it gets them") {
    for (const std::string loss : {"CrossEntropy", "Variance"}) {
        for (const std::string activation : {"Exponential", "Sigmoid", "Softplus", "Squareplus", "None"}) {
            CAPTURE(activation);
            const Spec spec =
                parse_spec(R"({"network": {"n_neurons": 32, "n_hidden_layers": 1}})",
                           {.n_input_dims = 3,
                            .n_output_dims = 24,
                            .overrides = {"loss.otype=" + loss, "network.output_activation=" + activation}});
            CHECK(make_loss_case(spec, 40, 1).has_value() == (activation != "None"));
        }
    }
}
