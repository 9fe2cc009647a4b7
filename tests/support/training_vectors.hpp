// The gradient and loss vectors of tests/data/vectors, run through the public API or through any other function.
#pragma once

#include <kiln/kiln.hpp>

#include "base/access.hpp"
#include "support/digest.hpp"
#include "support/matrices.hpp"
#include "support/vectors.hpp"

#include <functional>
#include <numeric>
#include <span>
#include <string>
#include <vector>

namespace kiln::test {

/// The vectors record this many rows of a batch.
inline constexpr std::size_t kRecordedRows = 32;

struct PassResults {
    std::vector<float> input_gradient;  ///< Dense rows.
    std::vector<float> param_gradients = {};
    double loss = 0;
};

using RunBackward = std::function<PassResults(const ForwardVector& data, std::span<const float> output_gradient)>;

/// Gives the loss of a model that outputs its input. `pdf` may be empty.
using RunLoss =
    std::function<PassResults(std::span<const float> input, std::span<const float> target, std::span<const float> pdf)>;

inline std::vector<std::string> gradient_vector_names() {
    return vector_names({"enc_", "net_"});
}

inline std::vector<std::string> loss_vector_names() {
    return vector_names({"loss_"});
}

inline void compare_gradient_vector(const RunBackward& run, const std::string& name, float dy_factor = 1,
                                    std::vector<std::string> overrides = {}) {
    CAPTURE(name);
    CAPTURE(dy_factor);
    const nlohmann::json vector = read_vector(name);
    const ForwardVector data = load_forward_vector(name, std::move(overrides));
    const detail::Spec& spec = *detail::Access::state(data.config);
    const detail::reference::Recipe recipe{vector.at("seed").get<std::uint32_t>()};

    std::vector<std::size_t> live_rows(data.rows);
    std::iota(live_rows.begin(), live_rows.end(), 0);
    live_rows = vector.value("gradient_rows", live_rows);
    const float scale = std::ldexp(dy_factor, vector.at("dy_exponent").get<int>());
    std::vector<float> dy(data.rows * spec.n_outputs);
    for (const std::size_t row : live_rows) {
        for (std::size_t i = row * spec.n_outputs; i < (row + 1) * spec.n_outputs; ++i) {
            dy[i] = recipe.signed_value(recipe.kSignalStream, i) * scale;
        }
    }

    PassResults got = run(data, dy);
    std::vector<float> input_gradient;
    live_rows.resize(std::min(live_rows.size(), kRecordedRows));
    for (const std::size_t row : live_rows) {
        for (int col = 0; col < spec.n_inputs; ++col) {
            input_gradient.push_back(got.input_gradient.at(row * spec.n_inputs + col) / dy_factor);
        }
    }
    check_field(input_gradient, vector, "input_gradient");

    REQUIRE(std::ssize(got.param_gradients) == spec.n_params);
    for (float& gradient : got.param_gradients) gradient /= dy_factor;
    const std::int64_t n_weights = detail::n_matrix_params(spec);
    const std::span<const float> gradients = got.param_gradients;
    if (n_weights > 0) check_field(gradients.first(n_weights), vector, "network_gradient");
    if (n_weights < spec.n_params) check_field(gradients.subspan(n_weights), vector, "encoding_gradient");
}

/// An fp32 Identity encoding alone, with the vector's loss.
inline Config loss_vector_config(const std::string& name) {
    const nlohmann::json vector = read_vector(name);
    return Config::parse(vector.at("config").dump(), {.n_input_dims = vector.at("n_output_dims").get<int>(),
                                                      .parts = Parts::encoding,
                                                      .overrides = {"precision=fp32", "encoding.otype=Identity"}});
}

inline void compare_loss_vector(const RunLoss& run, const std::string& name) {
    CAPTURE(name);
    const nlohmann::json vector = read_vector(name);
    const detail::reference::Recipe recipe{vector.at("seed").get<std::uint32_t>()};
    const auto rows = vector.at("batch").get<std::size_t>();
    const auto cols = vector.at("n_output_dims").get<std::size_t>();
    const auto positive = vector.at("positive").get<bool>();
    std::vector<float> input;
    std::vector<float> target;
    std::vector<float> pdf;
    for (std::size_t i = 0; i < rows * cols; ++i) {
        const float p = recipe.signed_value(0, i);
        const float t = recipe.signed_value(1, i);
        input.push_back(positive ? (std::abs(p) + 0.125F) / 2 : p);
        target.push_back(i < cols ? input.back() : positive ? std::abs(t) : t);
        pdf.push_back(std::abs(recipe.signed_value(2, i)) + 0.5F);
    }

    for (const std::string suffix : {"", "_pdf"}) {
        CAPTURE(suffix);
        const auto run_rows = [&](std::size_t first, std::size_t count) {
            const auto part = [&](std::span<const float> all) { return all.subspan(first * cols, count * cols); };
            return run(part(input), part(target), suffix.empty() ? std::span<const float>() : part(pdf));
        };
        std::vector<float> gradients = run_rows(0, rows).input_gradient;
        gradients.resize(kRecordedRows * cols);
        for (float& gradient : gradients) gradient *= vector.at("loss_scale").get<float>();
        check_field(gradients, vector, "gradients" + suffix);

        // Only a call's total can be seen, so each recorded row gets a call of its own, and then they share one.
        std::vector<float> got;
        std::vector<double> want;
        for (const nlohmann::json& row : vector.at("expected").at("values" + suffix)) {
            const std::vector<double> values = numbers_of(row);
            got.push_back(static_cast<float>(run_rows(got.size(), 1).loss));
            want.push_back(std::accumulate(values.begin(), values.end(), 0.0) * static_cast<double>(rows));
        }
        const auto tolerance = vector.at("tolerance").at("values" + suffix).get<double>();
        CHECK(detail::reference::relative_error(got, want) <= tolerance);
        const double mean = std::accumulate(want.begin(), want.end(), 0.0) / kRecordedRows;
        CHECK(std::abs(run_rows(0, kRecordedRows).loss / mean - 1) <= tolerance);
    }
}

/// Runs `Model::backward` on the vector's output gradient times `dy_factor`, and divides the results by it.
inline void check_gradient_vector(const Engine& engine, const std::string& name, float dy_factor = 1,
                                  std::vector<std::string> overrides = {}) {
    const auto run = [&](const ForwardVector& data, std::span<const float> output_gradient) {
        Model model(engine, data.config);
        model.set_params(data.params);
        PassResults results{std::vector<float>(data.input.size(), std::nanf(""))};
        const Buffer x(engine, data.input);
        const Buffer dy(engine, output_gradient);
        const Buffer dx(engine, results.input_gradient);
        const int n_inputs = data.config.n_input_dims();
        model.backward({x.data<float>(), data.rows, n_inputs},
                       {dy.data<float>(), data.rows, data.config.n_output_dims()},
                       {.max_level = data.max_level, .input_gradient = {dx.data<float>(), data.rows, n_inputs}});
        dx.download(results.input_gradient);
        results.param_gradients = model.gradients();
        return results;
    };
    compare_gradient_vector(run, name, dy_factor, std::move(overrides));
}

inline void check_forward_vector(const Engine& engine, const ForwardVector& vector) {
    Model model(engine, vector.config);
    model.set_params(vector.params);
    const std::vector<float> got = infer_rows(engine, model, vector.input, {.max_level = vector.max_level});
    CHECK(relative_error(std::span(got).first(vector.expected.size()), vector.expected) <= vector.tolerance);
}

/// Runs `Trainer::step`, with and without the pdf.
inline void check_loss_vector(const Engine& engine, const std::string& name) {
    const Config config = loss_vector_config(name);
    Trainer trainer{Model(engine, config)};
    const auto run = [&](std::span<const float> input, std::span<const float> target, std::span<const float> pdf) {
        const auto view_of = [&](const Buffer& buffer) {
            return View(buffer.data<float>(), input.size() / config.n_input_dims(), config.n_input_dims());
        };
        PassResults results{std::vector<float>(input.size(), std::nanf(""))};
        const Buffer x(engine, input);
        const Buffer t(engine, target);
        const Buffer q(engine, pdf);
        const Buffer dx(engine, results.input_gradient);
        trainer.step(view_of(x), view_of(t),
                     {.pdf = pdf.empty() ? View() : view_of(q), .input_gradient = view_of(dx), .optimize = false});
        dx.download(results.input_gradient);
        results.loss = trainer.loss();
        return results;
    };
    compare_loss_vector(run, name);
}

}  // namespace kiln::test
