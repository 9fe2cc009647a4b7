// kiln fit: trains each variant of a config on a picture or on pairs of rows, and compares them.
#include "commands.hpp"
#include "console.hpp"
#include "datasets.hpp"
#include "files.hpp"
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

std::vector<Run> plan_runs(const Flags& flags, const FitArguments& arguments, const Dataset& data) {
    const std::vector<Variant> all = variants_of(flags, arguments.config, data.default_dims());
    std::vector<Run> runs;
    for (const Variant& variant : all) {
        const Config config = load_config(arguments.config, variant.options, data.default_dims());
        data.check(config);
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
        return Trainer::load(engine, job.arguments.config, {.overrides = run.overrides, .log = log_line});
    }
    return Trainer(Model(engine, run.config, {.seed = job.flags.seed, .seeding = Seeding::trainer}));
}

Json train(const Job& job, Trainer& trainer) {
    const Config& config = trainer.model().config();
    const std::int64_t rows = job.arguments.batch > 0 ? job.arguments.batch : job.device.is_cpu ? kCpuBatch : kGpuBatch;
    const Buffer x(job.device.engine, static_cast<std::size_t>(rows * config.n_input_dims()) * sizeof(float));
    const Buffer y(job.device.engine, static_cast<std::size_t>(rows * config.n_output_dims()) * sizeof(float));
    const Sampler draw = job.data.sampler(job.device, config);
    trainer.prepare();

    // The samples follow from the number of the step, so a resumed run goes on where the sequence stopped.
    const TrainerStatus before = trainer.status();
    const auto first_step = static_cast<std::uint64_t>(before.steps) + static_cast<std::uint64_t>(before.skipped_steps);
    TrainerStatus status = before;
    std::int64_t done = 0;
    Progress progress(job.arguments.steps);
    for (bool more = job.arguments.steps > 0 && !job.interrupts.happened(); more;) {
        draw({x.data<float>(), y.data<float>(), rows, first_step + static_cast<std::uint64_t>(done), job.flags.seed});
        trainer.step({x.data<float>(), rows, config.n_input_dims()}, {y.data<float>(), rows, config.n_output_dims()});
        more = ++done < job.arguments.steps && !job.interrupts.happened();
        if (more && !progress.due()) continue;
        status = trainer.status();
        progress.show(done, status.loss, status.skipped_steps - before.skipped_steps);
    }
    return {{"batch", rows},
            {"steps", done},
            {"skipped_steps", status.skipped_steps - before.skipped_steps},
            {"total_steps", status.steps},
            {"seconds", done > 0 ? progress.finish() : 0},
            {"loss", done > 0 ? Json(status.loss) : Json()}};
}

// Over every row, with the outputs unclamped.
double measure_and_render(const Job& job, const Model& model, const std::string& file) {
    const int n_inputs = model.config().n_input_dims();
    const int n_outputs = model.config().n_output_dims();
    std::vector<float> target;
    std::vector<float> picture;
    double squares = 0;
    const auto fill = [&](std::int64_t first_row, std::span<float> input) {
        target.resize(static_cast<std::size_t>(std::ssize(input) / n_inputs * n_outputs));
        job.data.read(first_row, input, target);
    };
    const auto take = [&](std::span<const float> output) {
        for (std::size_t i = 0; i < output.size(); ++i) squares += std::pow(double{output[i]} - target[i], 2);
        if (!file.empty()) picture.insert(picture.end(), output.begin(), output.end());
    };
    infer_in_chunks(job.device.engine, model, job.data.rows(), fill, take);
    if (!file.empty())
        write_png(file, {job.image->width, job.image->height, n_outputs, job.image->is_linear, std::move(picture)});
    return squares / static_cast<double>(job.data.rows() * n_outputs);
}

Json carry_out(const Job& job, const Run& run) {
    Trainer trainer = make_trainer(job, run);
    Json result = {
        {"name", run.name}, {"device", job.device.engine.device_name()}, {"n_params", run.config.n_params()}};
    result.update(train(job, trainer));

    // A run that learned nothing leaves earlier files of these names alone.
    const auto steps = result.at("steps").get<std::int64_t>();
    const auto skipped = result.at("skipped_steps").get<std::int64_t>();
    if (steps == 0 && job.interrupts.happened()) throw Error(ErrorKind::io, "stopped before the first step");
    if (skipped > 0) {
        const std::string message =
            fmt::format("{} of {} steps were skipped, as the loss or a gradient was not finite", skipped, steps);
        if (skipped == steps) throw Error(ErrorKind::device, message);
        log_line(LogLevel::warning, fmt::format("{}: {}", run.name, message));
    }
    if (!run.save.empty()) {
        trainer.save(run.save);
        log_line(LogLevel::info, "saved " + run.save);
        result["save"] = run.save;
    }
    const double mse = measure_and_render(job, trainer.model(), run.render);
    result["mse"] = mse;
    if (job.image) result["psnr"] = -10 * std::log10(mse);
    if (!run.render.empty()) {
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
