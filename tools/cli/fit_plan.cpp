#include "fit_plan.hpp"

#include "computed_inputs.hpp"
#include "files.hpp"
#include "paths.hpp"
#include "row_source.hpp"

#include <set>

namespace kiln::cli {
namespace {

// With several runs, fit.png becomes fit-1.png, fit-2.png and so on.
std::string numbered(const std::string& file, std::size_t number, std::size_t count) {
    if (file.empty() || count == 1) return file;
    std::filesystem::path path = path_of(file);
    return text_of(path.replace_filename(
        path_of(fmt::format("{}-{}{}", text_of(path.stem()), number, text_of(path.extension())))));
}

template <class Value>
void reject_repeats(const std::vector<Value>& values, std::string_view what) {
    std::set<Value> seen;
    for (const Value& value : values) {
        if (!seen.insert(value).second) reject("the {} {} is given twice", what, value);
    }
}

void check_outputs(const std::vector<FitRun>& runs, const Flags& flags, const FitArguments& arguments) {
    FileRoles files;
    for (const std::string& file : {arguments.image, file_of(arguments.input), file_of(arguments.target), flags.bundle})
        files.reads(file);
    // A checkpoint may be saved over itself, which is how training goes on, unless other runs may start from it.
    std::error_code absent;
    const std::string& first = runs.front().file;
    const bool goes_on = runs.size() == 1 && is_checkpoint(path_of(first)) &&
                         std::filesystem::equivalent(path_of(first), path_of(arguments.save), absent);
    for (const FitRun& run : runs) {
        if (!goes_on) files.reads(run.file);
        files.reads(run.config);
    }
    for (const FitRun& run : runs) {
        files.writes("--save", run.save);
        files.writes("--render", run.render);
    }
    files.writes("--plot", arguments.plot);
}

// A checkpoint's range stays, as its weights would mean something else under another.
Config with_input_range(const Config& config, const std::string& file, ConfigOptions options,
                        const FitArguments& arguments, Dims dims, std::span<const Extent> extents) {
    const std::optional<std::string> range =
        is_checkpoint(path_of(file)) ? std::nullopt : needed_input_range(config, extents);
    if (range) {
        log_line(LogLevel::info,
                 fmt::format("{} lies outside 0..1, so the model gets input_range={}", arguments.input, *range));
        options.overrides.push_back("input_range=" + *range);
        return load_config(file, options, dims);
    }
    if (const std::string problem = input_range_problem(config, extents); !problem.empty()) {
        options.log(LogLevel::warning,
                    fmt::format("{}: {}, and the encoding confuses values outside it with others; to take the range "
                                "from the data, start a new model from a config with no input_range",
                                arguments.image.empty() ? arguments.input : arguments.image, problem));
    }
    return config;
}

/// A run for each variant, as yet with no seed.
std::vector<FitRun> load_variants(const Flags& flags, const FitArguments& arguments, Dataset& data) {
    const Dims dims = data.default_dims();
    std::vector<ConfigLoader> loaders;
    for (const std::string& file : arguments.configs)
        loaders.emplace_back([file, dims](const ConfigOptions& options) { return load_config(file, options, dims); });
    const std::vector<std::vector<Variant>> variants_by_file = variants_of_each(flags, loaders);
    std::vector<FitRun> runs;
    for (std::size_t i = 0; i < loaders.size(); ++i) {
        const std::string& file = arguments.configs[i];
        std::vector<Extent> extents;
        for (const Variant& variant : variants_by_file[i]) {
            Config config = loaders[i](variant.options);
            const std::string name = file + variant.suffix;
            try {
                data.check(config);
            } catch (const Error& error) {
                reject("{}: {}", name, error.what());
            }
            if (arguments.steps > 0 && config.n_params() > 0 && !has_params_to_train(config))
                reject("{} has nothing to train, as every node with parameters that its outputs need is frozen", name);
            if (std::ssize(extents) != config.n_input_dims()) extents = data.extents();
            if (const std::string problem = index_problem(config, extents); !problem.empty())
                reject("{}: {}", name, problem);
            config = with_input_range(config, file, variant.options, arguments, dims, extents);
            if (const std::string problem = computed_input_problem(config, data); !problem.empty()) {
                variant.options.log(LogLevel::warning,
                                    fmt::format("{}: {}, and that encoding confuses values outside 0..1 with others; "
                                                "scale them in a formula, or give the config an input_range",
                                                name, problem));
            }
            runs.push_back({file, config, variant.options.overrides, variant.swept, name});
        }
    }
    return runs;
}

}  // namespace

std::vector<FitRun> plan_runs(const Flags& flags, const FitArguments& arguments, Dataset& data) {
    reject_repeats(arguments.configs, "config");
    reject_repeats(arguments.seeds, "seed");
    const std::vector<FitRun> unseeded = load_variants(flags, arguments, data);
    const std::size_t count = unseeded.size() * arguments.seeds.size();
    if (count > kMaxVariants) reject("the variants and seeds make {} runs; the limit is {}", count, kMaxVariants);
    std::vector<FitRun> runs;
    for (const FitRun& variant : unseeded) {
        for (const std::uint32_t seed : arguments.seeds) {
            FitRun& run = runs.emplace_back(variant);
            run.name = arguments.seeds.size() > 1 ? fmt::format("{} seed={}", run.variant, seed) : run.variant;
            run.seed = seed;
            run.number = runs.size();
            run.save = numbered(arguments.save, run.number, count);
            run.render = numbered(arguments.render, run.number, count);
        }
    }
    check_outputs(runs, flags, arguments);
    return runs;
}

}  // namespace kiln::cli
