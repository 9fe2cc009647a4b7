#include "support/vectors.hpp"
#include "rig.hpp"
#include "support/digest.hpp"

namespace kiln::test {
namespace {

void run_vector(const Engine& engine, const nlohmann::json& vector) {
    const detail::reference::Recipe recipe{vector.at("seed").get<std::uint32_t>()};
    const std::vector<float> start = vector_params(vector, recipe);
    const detail::Spec spec =
        optimizer_spec(vector.at("config").at("optimizer").dump(),
                       {vector.at("layers"), vector.at("param_segments").at(1).at(0), detail::Precision::fp16});
    REQUIRE(spec.n_params == std::ssize(start));
    Rig rig(engine, spec);
    rig.set_params(start);

    const float scale = std::ldexp(1 / vector.at("loss_scale").get<float>(), vector.at("gradient_exponent").get<int>());
    std::size_t checked = 0;
    std::size_t index = 0;
    for (int step = 1; step <= vector.at("steps").get<int>(); ++step) {
        std::vector<float> gradients(start.size());
        for (float& gradient : gradients) {
            gradient = recipe.bits(5, index) % 3 == 0 ? 0 : recipe.signed_value(4, index) * scale;
            ++index;
        }
        rig.set_gradients(gradients);
        rig.step_as_recorded();

        const auto check = [&](const std::string& field, const std::vector<float>& values) {
            if (!vector.at("expected").contains(field)) return;
            check_field(values, vector, field);
            ++checked;
        };
        std::vector<float> change = rig.params();
        std::ranges::transform(change, start, change.begin(), std::minus{});
        // tiny-cuda-nn's Novograd leaves all but the matrices alone.
        if (std::holds_alternative<detail::Novograd>(spec.optimizer.kind))
            std::fill(change.begin() + n_matrix_params(spec), change.end(), 0.0F);
        check("change_" + std::to_string(step), change);

        std::vector<float> inference = rig.inference();
        // Its Average starts from zeros, where kiln's has the first weights.
        if (const auto* average = std::get_if<detail::Average>(&spec.optimizer.kind)) {
            const float share = std::max(0.0F, 1 - static_cast<float>(step) / static_cast<float>(average->n_samples));
            for (std::size_t i = 0; i < start.size(); ++i) inference[i] -= share * start[i];
        }
        check("inference_" + std::to_string(step), inference);
    }
    CHECK(checked == vector.at("expected").size());
}

TEST_CASE_TEMPLATE_DEFINE("every optimizer vector passes", Device, vectors) {
    const Engine engine = Device::engine();
    int count = 0;
    for (const auto& entry : std::filesystem::directory_iterator(vector_folder)) {
        const std::string name = entry.path().stem().string();
        if (!name.starts_with("opt_")) continue;
        CAPTURE(name);
        run_vector(engine, read_vector(name));
        ++count;
    }
    CHECK(count == 13);
}

TEST_CASE_TEMPLATE_INVOKE(vectors, OnCpu, OnEmulator);
TEST_SUITE_BEGIN("gpu");
TEST_CASE_TEMPLATE_INVOKE(vectors, OnGpu);
TEST_SUITE_END();

}  // namespace
}  // namespace kiln::test
