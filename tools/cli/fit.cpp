// kiln fit: trains each variant of a config on a picture or on pairs of rows, and compares them.
#include "commands.hpp"
#include "console.hpp"
#include "datasets.hpp"
#include "divergence.hpp"
#include "files.hpp"
#include "finalists.hpp"
#include "progress.hpp"
#include "rows.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <optional>

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kGpuBatch = 1 << 18;
constexpr std::int64_t kCpuBatch = 1 << 11;
constexpr double kSecondsToStop = 0.5;

/// One variant, and the files that it writes.
struct Run {
    std::string name;
    Config config;
    std::vector<std::string> overrides;
    std::string save;
    std::string render;
};

/// What all the variants share.
struct Job {
    const Flags& flags;
    const FitArguments& arguments;
    const std::optional<Image>& image;
    Dataset& data;
    Device device;
    Interrupts interrupts = {};
};

// In a sweep, fit.png becomes fit-1.png, fit-2.png and so on.
std::string numbered(const std::string& file, std::size_t number, std::size_t count) {
    if (file.empty() || count == 1) return file;
    fs::path path = file;
    return path.replace_filename(fmt::format("{}-{}{}", path.stem().string(), number, path.extension().string()));
}

void check_outputs(const std::vector<Run>& runs, const FitArguments& arguments) {
    FileRoles files;
    for (const std::string& file : {arguments.image, arguments.input, arguments.target}) files.reads(file);
    // A checkpoint may be saved over itself, which is how training goes on. In a sweep, other variants start from it.
    std::error_code absent;
    const bool goes_on =
        runs.size() == 1 && is_checkpoint(arguments.config) && fs::equivalent(arguments.config, arguments.save, absent);
    if (!goes_on) files.reads(arguments.config);
    files.reads(runs.front().config);
    for (const Run& run : runs) {
        files.writes("--save", run.save);
        files.writes("--render", run.render);
    }
}

// A checkpoint's range stays, as its weights would mean something else under another.
Config with_input_range(const Config& config, ConfigOptions options, const FitArguments& arguments, Dims dims,
                        std::span<const Extent> extents) {
    const std::optional<std::string> range =
        is_checkpoint(arguments.config) ? std::nullopt : needed_input_range(config, extents);
    if (range) {
        log_line(LogLevel::info,
                 fmt::format("{} lies outside 0..1, so the model gets input_range={}", arguments.input, *range));
        options.overrides.push_back("input_range=" + *range);
        return load_config(arguments.config, options, dims);
    }
    if (const std::string problem = input_range_problem(config, extents); !problem.empty()) {
        options.log(LogLevel::warning,
                    fmt::format("{}: {}, and the encoding confuses values outside it with others; to take the range "
                                "from the data, start a new model from a config with no input_range",
                                arguments.image.empty() ? arguments.input : arguments.image, problem));
    }
    return config;
}

std::vector<Run> plan_runs(const Flags& flags, const FitArguments& arguments, Dataset& data) {
    const std::vector<Variant> all = variants_of(flags, arguments.config, data.default_dims());
    std::vector<Extent> extents;
    std::vector<Run> runs;
    for (const Variant& variant : all) {
        Config config = load_config(arguments.config, variant.options, data.default_dims());
        data.check(config);
        if (arguments.steps > 0 && config.n_params() > 0 && !has_params_to_train(config))
            reject("{}{} has nothing to train, as every node with parameters that its outputs need is frozen",
                   arguments.config, variant.suffix);
        if (extents.empty()) extents = data.extents();
        config = with_input_range(config, variant.options, arguments, data.default_dims(), extents);
        runs.push_back({arguments.config + variant.suffix, config, variant.options.overrides,
                        numbered(arguments.save, runs.size() + 1, all.size()),
                        numbered(arguments.render, runs.size() + 1, all.size())});
    }
    check_outputs(runs, arguments);
    return runs;
}

Trainer make_trainer(const Job& job, const Run& run) {
    const Engine& engine = job.device.engine;
    if (is_checkpoint(job.arguments.config)) {
        return Trainer::load(engine, job.arguments.config,
                             {.overrides = run.overrides, .log = log_line, .outputs = job.flags.config.outputs});
    }
    return Trainer(Model(engine, run.config, {.seed = job.flags.seed, .seeding = Seeding::trainer}));
}

std::int64_t batch_rows(const Job& job) {
    return job.arguments.batch > 0 ? job.arguments.batch : job.device.is_cpu ? kCpuBatch : kGpuBatch;
}

/// The weights that `kiln infer` would take from the checkpoint being resumed.
std::vector<float> stored_weights(const Job& job) {
    return Model::load(Engine({.device = "cpu"}), job.arguments.config).params();
}

Json train(const Job& job, Trainer& trainer, const Sampler& draw, Finalists& finalists) {
    const Config config = trainer.model().config();
    const std::int64_t rows = batch_rows(job);
    const Buffer x(job.device.engine, static_cast<std::size_t>(rows * config.n_input_dims()) * sizeof(float));
    const Buffer y(job.device.engine, static_cast<std::size_t>(rows * config.n_output_dims()) * sizeof(float));
    trainer.prepare();

    // The samples follow from the number of the step, so a resumed run goes on where the sequence stopped.
    const TrainerStatus before = trainer.status();
    const std::int64_t first_step = before.steps + before.skipped_steps;
    std::int64_t steps = job.interrupts.happened() ? 0 : job.arguments.steps;
    if (steps > 0 && steps <= Finalists::span(first_step + steps)) finalists.add(stored_weights(job));

    TrainerStatus status = before;
    bool is_stopping = false;
    Progress progress(job.arguments.steps);
    for (std::int64_t done = 1; done <= steps; ++done) {
        draw({x.data<float>(), y.data<float>(), rows, static_cast<std::uint64_t>(first_step + done - 1),
              job.flags.seed});
        trainer.step({x.data<float>(), rows, config.n_input_dims()}, {y.data<float>(), rows, config.n_output_dims()});
        if (!is_stopping && job.interrupts.happened()) {
            // An interrupt can come on a spike too, so it leaves a moment to gather finalists.
            is_stopping = true;
            const auto affordable = static_cast<std::int64_t>(kSecondsToStop * progress.steps_a_second(done));
            steps = std::min(steps, done + std::min(Finalists::span(first_step + done), affordable));
        }
        const std::int64_t left = steps - done;
        if (left > 0 && left <= Finalists::span(first_step + steps) &&
            left % Finalists::spacing(first_step + steps) == 0) {
            finalists.add(trainer.model().params({.averaged = true}));
        }
        if (left > 0 && !progress.due()) continue;
        status = trainer.status();
        progress.show(done, status.loss, status.skipped_steps - before.skipped_steps);
    }
    return {{"batch", rows},
            {"steps", steps},
            {"skipped_steps", status.skipped_steps - before.skipped_steps},
            {"total_steps", status.steps},
            {"seconds", steps > 0 ? progress.finish() : 0},
            {"loss", steps > 0 ? Json(status.loss) : Json()}};
}

void check_steps(const Job& job, const Run& run, const Json& result) {
    const auto steps = result.at("steps").get<std::int64_t>();
    const auto skipped = result.at("skipped_steps").get<std::int64_t>();
    if (steps == 0 && job.interrupts.happened()) throw Error(ErrorKind::io, "stopped before the first step");
    if (skipped == 0) return;
    const std::string message = fmt::format("{} of {} steps were skipped, as the loss or a gradient was not finite{}",
                                            skipped, steps, half_range_advice(run.config));
    if (skipped == steps) throw Error(ErrorKind::device, message);
    log_line(LogLevel::warning, fmt::format("{}: {}", run.name, message));
}

struct Quality {
    double mse = 0;  ///< Over every row, with the outputs unclamped.
    std::vector<float> outputs = {};
};

Quality measure_quality(const Job& job, const Model& model, bool keep_outputs) {
    const int n_inputs = model.config().n_input_dims();
    const int n_outputs = model.config().n_output_dims();
    Quality quality;
    if (keep_outputs) quality.outputs.reserve(static_cast<std::size_t>(job.data.rows() * n_outputs));
    std::vector<float> target;
    double squares = 0;
    const auto fill = [&](std::int64_t first_row, std::span<float> input) {
        target.resize(static_cast<std::size_t>(std::ssize(input) / n_inputs * n_outputs));
        job.data.read(first_row, input, target);
    };
    const auto take = [&](std::span<const float> output) {
        for (std::size_t i = 0; i < output.size(); ++i) squares += std::pow(double{output[i]} - target[i], 2);
        if (keep_outputs) quality.outputs.insert(quality.outputs.end(), output.begin(), output.end());
    };
    infer_in_chunks(job.device.engine, model, job.data.rows(), fill, take);
    quality.mse = squares / static_cast<double>(job.data.rows() * n_outputs);
    return quality;
}

Json carry_out(const Job& job, const Run& run) {
    const Engine& engine = job.device.engine;
    Trainer trainer = make_trainer(job, run);
    const Model model = trainer.model();
    const Sampler draw = job.data.sampler(job.device, model.config());
    const TrialRows trial(engine, model.config(), draw, batch_rows(job));
    Finalists finalists(engine, model.config(), trial);
    std::optional<DivergenceCheck> divergence;
    if (job.arguments.steps > 0) divergence.emplace(model, trial, finalists);
    Json result = {{"name", run.name}, {"device", engine.device_name()}, {"n_params", run.config.n_params()}};
    result.update(train(job, trainer, draw, finalists));

    // A run that learned nothing, or diverged, leaves earlier files of these names alone.
    check_steps(job, run, result);
    std::vector<float> chosen;  // Empty for the trainer's own.
    if (divergence) {
        divergence->check_last(model);
        chosen = finalists.better_than(model.params({.averaged = true}));
        divergence->check_result(chosen.empty() ? model.params({.averaged = true}) : chosen);
    } else if (is_checkpoint(job.arguments.config)) {
        chosen = stored_weights(job);
        if (chosen == model.params({.averaged = true})) chosen.clear();
    }
    Quality quality = measure_quality(job, chosen.empty() ? model : finalists.model_with(chosen), !run.render.empty());
    if (divergence && !std::isfinite(quality.mse)) divergence->fail(quality.mse);

    if (!run.save.empty()) {
        trainer.save(run.save, {.inference_params = chosen});
        log_line(LogLevel::info, "saved " + run.save);
        result["save"] = run.save;
    }
    result["mse"] = quality.mse;
    if (job.image) result["psnr"] = -10 * std::log10(quality.mse);
    if (!run.render.empty()) {
        write_png(run.render, {job.image->width, job.image->height, run.config.n_output_dims(), job.image->is_linear,
                               std::move(quality.outputs)});
        log_line(LogLevel::info, "rendered " + run.render);
        result["render"] = run.render;
    }
    return result;
}

void print_results(const Json& results) {
    const bool of_image = results.front().contains("psnr");
    Table table = {{"config", "parameters", "steps", "skipped", "seconds", "loss", of_image ? "PSNR" : "MSE"}};
    for (const Json& result : results) {
        table.push_back({cell(result, "name"), cell(result, "n_params"), cell(result, "steps"),
                         cell(result, "skipped_steps"), figure(result, "seconds", "{:.2f}"),
                         figure(result, "loss", "{:.2e}"),
                         of_image ? figure(result, "psnr", "{:.2f} dB") : figure(result, "mse", "{:.2e}")});
    }
    print_out("{}", format_table(table));
}

}  // namespace

ExitStatus fit(const Flags& flags, const FitArguments& arguments) {
    if (arguments.image.empty() && arguments.input.empty()) reject("fit needs --image, or --input and --target");
    if (!arguments.render.empty() && !has_extension(arguments.render, ".png")) {
        reject("--render writes a PNG, so the name must end in .png, unlike {}", arguments.render);
    }
    std::optional<Image> image;
    if (!arguments.image.empty()) image = read_image(arguments.image);
    if (image && arguments.max_side > 0) image = shrink(*image, arguments.max_side);
    const auto data = image ? image_dataset(*image) : pair_dataset(arguments.input, arguments.target);
    const std::vector<Run> runs = plan_runs(flags, arguments, *data);

    const Job job = {flags, arguments, image, *data, open_device(flags)};
    Json results = Json::array();
    ExitStatus status = ExitStatus::done;
    for (const Run& run : runs) {
        if (runs.size() > 1)
            log_line(LogLevel::info,
                     fmt::format("fitting {} ({} of {})", run.name, &run - runs.data() + 1, runs.size()));
        // One variant that fails costs neither the others nor the table.
        try {
            results.push_back(carry_out(job, run));
        } catch (const Error& error) {
            print_error(runs.size() > 1 ? fmt::format("{}: {}", run.name, error.what()) : error.what());
            status = std::max(status, exit_status(error));
        }
        if (job.interrupts.happened()) {
            print_error("interrupted");
            status = ExitStatus::failed;
            break;
        }
    }
    if (results.empty()) return status;
    if (flags.json) {
        print_json(runs.size() == 1 ? results.front() : results);
    } else {
        print_results(results);
    }
    return status;
}

}  // namespace kiln::cli
