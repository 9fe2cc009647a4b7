#include "measure.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

namespace kiln::cli {
namespace {

// The method of the figures in bench/peer-h100.json. Changing any of these breaks the comparison.
constexpr std::size_t kInputSets = 4;
constexpr std::size_t kCallsARun = 20;
constexpr std::size_t kRuns = 7;
static_assert(kCallsARun % kInputSets == 0, "the verification expects a run to end on the last input set");

constexpr double kSlowCallSeconds = 0.25;
constexpr std::size_t kSlowRuns = 3;

constexpr std::int64_t kMaxSampleRows = 1000;

double median_microseconds(const Engine& engine, const std::function<void(std::size_t set)>& call) {
    const auto run = [&](std::size_t calls) {
        return engine.time([&] {
            for (std::size_t i = 0; i < calls; ++i) call(i % kInputSets);
        });
    };
    // The warm-up shows whether the calls are so slow that a few measure them well, and all would take minutes.
    const bool is_slow = run(kInputSets) > kSlowCallSeconds * kInputSets;
    if (!is_slow) run(kCallsARun - kInputSets);
    const std::size_t calls = is_slow ? kInputSets : kCallsARun;
    std::vector<double> seconds(is_slow ? kSlowRuns : kRuns);
    for (double& elapsed : seconds) elapsed = run(calls);
    std::ranges::sort(seconds);
    return seconds[seconds.size() / 2] / static_cast<double>(calls) * 1e6;
}

/// On the cpu device, with no copy of `params`, which may be gigabytes.
Model model_over(std::vector<float>& params, const Config& config) {
    return {Engine({.device = "cpu"}), config, {.params = params.data(), .initialize = false}};
}

// Evenly spread rows, the first and the last among them.
std::vector<float> sample_rows(const Buffer& matrix, std::int64_t rows, int cols) {
    const std::int64_t count = std::min(rows, kMaxSampleRows);
    const auto width = static_cast<std::size_t>(cols);
    std::vector<float> sample(static_cast<std::size_t>(count) * width);
    for (std::int64_t i = 0; i < count; ++i) {
        const auto row = static_cast<std::size_t>(i * (rows - 1) / std::max<std::int64_t>(count - 1, 1));
        matrix.download(std::span(sample).subspan(static_cast<std::size_t>(i) * width, width),
                        {.offset = row * width * sizeof(float)});
    }
    return sample;
}

double error_against(const Model& cpu_model, const Buffer& input, const Buffer& output, std::int64_t rows) {
    const int n_inputs = cpu_model.config().n_input_dims();
    const int n_outputs = cpu_model.config().n_output_dims();
    const std::vector<float> x = sample_rows(input, rows, n_inputs);
    const std::vector<float> got = sample_rows(output, rows, n_outputs);
    std::vector<float> want(got.size());
    const std::int64_t count = std::ssize(x) / n_inputs;
    cpu_model.infer({x.data(), count, n_inputs}, {want.data(), count, n_outputs});

    double distance = 0;
    double norm = 0;
    for (std::size_t i = 0; i < want.size(); ++i) {
        distance += std::pow(double{got[i]} - want[i], 2);
        norm += std::pow(double{want[i]}, 2);
    }
    return std::sqrt(norm > 0 ? distance / norm : distance);
}

}  // namespace

Measurement measure_inference(const Engine& engine, const Workload& workload, std::span<const std::int64_t> row_counts,
                              std::uint32_t seed) {
    const Config& config = workload.config;
    const Engine cpu({.device = "cpu"});
    const Json inspection = Json::parse(cpu.inspect(config));
    Measurement measurement = {inspection.at("tolerance").get<double>(), 0, {}};

    std::mt19937 random(seed);
    std::vector<float> params = make_params(inspection, random);
    const Buffer device_params(engine, params);
    const Model model(engine, config, {.params = device_params.data<float>(), .initialize = false});
    const Model cpu_model = model_over(params, config);
    model.prepare();
    measurement.scratch_bytes = model.workspace_bytes();

    std::vector<Buffer> inputs;
    while (inputs.size() < kInputSets) {
        inputs.emplace_back(engine, make_points(workload, std::ranges::max(row_counts), random));
    }
    for (const std::int64_t rows : row_counts) {
        // A row that the calls leave unwritten fails the verification.
        const Buffer output(engine, std::vector<float>(static_cast<std::size_t>(rows * config.n_output_dims()),
                                                       std::numeric_limits<float>::quiet_NaN()));
        const double microseconds = median_microseconds(engine, [&](std::size_t set) {
            model.infer({inputs[set].data<float>(), rows, config.n_input_dims()},
                        {output.data<float>(), rows, config.n_output_dims()});
        });
        measurement.timings.push_back({rows, microseconds, error_against(cpu_model, inputs.back(), output, rows)});
    }
    return measurement;
}

Json worst_gradient(const Engine& engine, const Config& config, std::uint32_t seed) {
    const CheckOptions options = {.seed = seed, .rows = kMaxSampleRows, .passes = {.infer = false, .train = true}};
    const Json gradients = Json::parse(engine.check(config, options)).value("gradients", Json::array());
    const auto share_of_tolerance = [](const Json& gradient) {
        const Json& error = gradient.at("error");
        return error.is_null() ? std::numeric_limits<double>::infinity()
                               : error.get<double>() / gradient.at("tolerance").get<double>();
    };
    const auto worst = std::max_element(gradients.begin(), gradients.end(), [&](const Json& a, const Json& b) {
        return share_of_tolerance(a) < share_of_tolerance(b);
    });
    return worst == gradients.end() ? Json() : *worst;
}

StepTiming measure_training(const Engine& engine, const Workload& workload, std::int64_t rows, std::uint32_t seed) {
    const Config& config = workload.config;
    std::mt19937 random(seed);
    std::vector<Buffer> inputs;
    std::vector<Buffer> targets;
    while (inputs.size() < kInputSets) {
        const std::vector<float> points = make_points(workload, rows, random);
        inputs.emplace_back(engine, points);
        targets.emplace_back(engine, make_targets(config, points, random));
    }
    Trainer trainer(Model(engine, config, {.seed = seed, .seeding = Seeding::trainer}));
    trainer.prepare();
    const std::vector<float> x = sample_rows(inputs.front(), rows, config.n_input_dims());
    const std::vector<float> y = sample_rows(targets.front(), rows, config.n_output_dims());
    const std::int64_t sampled = std::ssize(x) / config.n_input_dims();
    const auto loss = [&] {
        std::vector<float> params = trainer.model().params();
        Trainer judge(model_over(params, config));
        judge.step({x.data(), sampled, config.n_input_dims()}, {y.data(), sampled, config.n_output_dims()},
                   {.gradients = Gradients::skip, .optimize = false});
        return judge.loss();
    };
    StepTiming timing = {.first_loss = loss(),
                         .scratch_bytes = trainer.model().workspace_bytes({.infer = false, .train = true})};
    timing.microseconds = median_microseconds(engine, [&](std::size_t set) {
        trainer.step({inputs[set].data<float>(), rows, config.n_input_dims()},
                     {targets[set].data<float>(), rows, config.n_output_dims()});
    });
    timing.last_loss = loss();
    timing.skipped_steps = trainer.status().skipped_steps;
    return timing;
}

}  // namespace kiln::cli
