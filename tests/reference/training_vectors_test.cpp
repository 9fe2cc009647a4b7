#include "support/training_vectors.hpp"

#include "cases.hpp"

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::detail::reference;
using namespace kiln::test;

namespace {

PassResults in_float(const Spec& spec, std::span<const float> params, const Batch& batch) {
    const FloatGradients got = run_backward(spec, params, batch);
    return {got.input, got.params, got.loss};
}

PassResults in_double(const Spec& spec, std::span<const float> params, const Batch& batch) {
    const ExactGradients got = backward_exactly(spec, params, batch);
    return {{got.input.begin(), got.input.end()}, {got.params.begin(), got.params.end()}, got.loss};
}

}  // namespace

TEST_CASE("both precisions pass every gradient vector") {
    const std::vector<std::string> names = gradient_vector_names();
    CHECK(names.size() == 53);
    for (const auto pass : {in_float, in_double}) {
        const auto run_pass = [&](const ForwardVector& data, std::span<const float> dy) {
            const Spec& spec = *Access::state(data.config);
            Batch batch = dense_batch(spec, data.input, dy);
            batch.max_level = data.max_level;
            return pass(spec, data.params, batch);
        };
        for (const std::string& name : names) compare_gradient_vector(run_pass, name, pass == in_float ? 1e-8F : 1);
    }
}

TEST_CASE("both precisions pass every loss vector") {
    const std::vector<std::string> names = loss_vector_names();
    CHECK(names.size() == 10);
    for (const std::string& name : names) {
        const Spec spec = *Access::state(loss_vector_config(name));
        for (const auto pass : {in_float, in_double}) {
            const auto run_pass = [&](std::span<const float> x, std::span<const float> t, std::span<const float> pdf) {
                Batch batch = loss_batch(spec, x, t);
                if (!pdf.empty()) batch.pdf = {pdf.data(), batch.input.rows, spec.n_outputs};
                return pass(spec, {}, batch);
            };
            compare_loss_vector(run_pass, name);
        }
    }
}
