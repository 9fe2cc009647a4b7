// The command line's grammar. This is the only file that includes CLI11, which is slow to compile.
#include "base/os.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "help.hpp"
#include "paths.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <cstdio>
#include <limits>
#include <memory>

namespace kiln::cli {
namespace {

constexpr std::int64_t kMaxRows = std::int64_t{1} << 28;
constexpr std::int64_t kMaxSteps = 1'000'000'000;
const std::vector<std::string> every_pass = {"infer", "train", "backward", "second", "all"};
const std::vector<std::string> compiled_passes = {"infer", "train", "backward", "second", "all", "counted"};

// A repeatable option that takes one word each time, and so leaves the configs after it alone.
template <class Values>
CLI::Option* add_list(CLI::App& command, const std::string& name, Values& values, const std::string& help) {
    return command.add_option(name, values, help)->allow_extra_args(false);
}

CLI::Option* add_name(CLI::App& command, const std::string& name, std::string& value, const std::string& help) {
    const CLI::Validator named([](const std::string& text) { return text.empty() ? "the name is empty" : ""; }, "");
    return command.add_option(name, value, help)->check(named);
}

// CLI11's own check does not read a name as UTF-8 on Windows.
CLI::Validator existing_folder() {
    const auto problem = [](const std::string& name) {
        std::error_code absent;
        return std::filesystem::is_directory(path_of(name), absent) ? "" : "there is no folder " + name;
    };
    return {problem, "DIR"};
}

CLI::Option* add_file(CLI::App& command, const std::string& name, std::string& file, const std::string& help) {
    return add_name(command, name, file, help)->type_name("FILE");
}

void add_passes_flag(CLI::App& command, Passes& passes, const std::vector<std::string>& choices,
                     const std::string& help) {
    const auto set_passes = [&passes](const std::vector<std::string>& names) {
        const auto named = [&](const char* pass) {
            return std::ranges::count(names, pass) + std::ranges::count(names, "all") > 0;
        };
        passes = {
            .infer = named("infer"), .train = named("train"), .backward = named("backward"), .second = named("second")};
        passes.counted = std::ranges::count(names, "counted") > 0;
        if (std::ranges::count(names, "counted") == std::ssize(names)) passes.infer = true;
    };
    command.add_option_function<std::vector<std::string>>("--passes", set_passes, help)
        ->type_name("LIST")
        ->allow_extra_args(false)
        ->delimiter(',')
        ->check(CLI::IsMember(choices));
}

void add_config_flags(CLI::App& command, Flags& flags) {
    const CLI::Range positive(1, std::numeric_limits<int>::max(), "POSITIVE");
    const auto set_parts = [&flags](const std::string& part) {
        flags.config.parts = part == "encoding" ? Parts::encoding : Parts::network;
    };
    command.add_option("--in-dims", flags.config.n_input_dims, "Inputs a row (default: the config's n_input_dims)")
        ->check(positive);
    command.add_option("--out-dims", flags.config.n_output_dims, "Outputs a row (default: the config's n_output_dims)")
        ->check(positive);
    add_name(command, "--encoding", flags.config.encoding_section,
             "The section to read as the encoding, such as dir_encoding")
        ->type_name("SECTION");
    add_name(command, "--network", flags.config.network_section,
             "The section to read as the network, such as rgb_network")
        ->type_name("SECTION");
    command.add_option_function<std::string>("--only", set_parts, "Use one section of the config alone")
        ->check(CLI::IsMember({"encoding", "network"}));
    command.add_option("--alignment", flags.config.alignment, "Pad an encoding alone to a multiple of this")
        ->check(positive);
    add_list(command, "--outputs", flags.config.outputs, "Keep only these outputs of a graph, and what they need")
        ->type_name("LIST")
        ->delimiter(',');
    add_list(command, "--set", flags.sets, "Edit the config, as in network.n_neurons=64; a comma list sweeps")
        ->type_name("KEY=VALUE");
    command.add_flag("--strict", flags.config.strict, "Refuse a config or a conversion that would get a warning");
}

void add_seed_flag(CLI::App& command, Flags& flags) {
    command.add_option("--seed", flags.seed, "Seeds the parameters and data that kiln makes up")->capture_default_str();
}

void add_cache_flags(CLI::App& command, Flags& flags) {
    add_name(command, "--cache-dir", flags.cache_dir,
             "Where kernels are kept (default: KILN_CACHE_DIR, else ~/.cache/kiln)")
        ->type_name("DIR");
    command
        .add_option("--cache-max-bytes", flags.cache_max_bytes,
                    "Its cap, such as 500M (default: KILN_CACHE_MAX_BYTES, else 2G)")
        ->transform(CLI::AsSizeValue(false).description("SIZE"))
        ->check(CLI::Range(std::int64_t{1}, std::numeric_limits<std::int64_t>::max()).description(""));
    command.add_flag("--json", flags.json, "Print the result as JSON");
}

void add_engine_flags(CLI::App& command, Flags& flags) {
    command.add_option("--device", flags.device, "auto (the GPU, else the CPU), cpu or cuda:N")->capture_default_str();
    command.add_flag("--debug", flags.debug, "Compile kernels for a debugger");
    command.add_flag("--line-info", flags.line_info, "Compile kernels for a profiler");
    command.add_flag("--cache-only", flags.cache_only, "Never compile: a kernel that is not cached is an error");
    command.add_flag("--untuned", flags.untuned, "Ignore the plans that warm --tune has kept");
    add_list(command, "--cache-read-dir", flags.cache_read_dirs, "Another cache to search, which is never written")
        ->check(existing_folder());
    if (command.get_name() != "warm")
        add_file(command, "--bundle", flags.bundle, "Compiled code to use, from warm --bundle")->envname("KILN_BUNDLE");
    add_cache_flags(command, flags);
}

CLI::Option* add_kernel_flags(CLI::App& command, KernelArguments& arguments) {
    CLI::Option* kernel = command.add_option("--kernel", arguments.file, "A CUDA source file of your own");
    kernel->needs(command.add_option("--entry", arguments.entry, "Its extern \"C\" kernel")->needs(kernel));
    add_list(command, "-D", arguments.defines, "Define NAME or NAME=VALUE for it")->needs(kernel);
    add_list(command, "-I", arguments.include_dirs, "A folder of its headers")->needs(kernel)->check(existing_folder());
    command.add_option("--include-id", arguments.include_id, "Stands for those folders in the cache key")
        ->needs(kernel);
    add_list(command, "--model", arguments.models, "Declare a model as a device function in it")
        ->type_name("NAME=CONFIG")
        ->needs(kernel);
    add_list(command, "--model-flag", arguments.model_flags, "A config flag for one model, as in sdf.in-dims=3")
        ->type_name("NAME.FLAG=VALUE")
        ->needs(kernel);
    add_list(command, "--header", arguments.headers, "A header that the program passes as text")
        ->type_name("NAME=FILE")
        ->needs(kernel);
    add_list(command, "--nvrtc-option", arguments.nvrtc_options, "As in --nvrtc-option=--use_fast_math")->needs(kernel);
    return kernel;
}

/// Declares the commands, and runs the one that was named.
class Commands {
public:
    explicit Commands(CLI::App& app) : app_(app) {
        add_warm();
        add_inspect();
        add_target_command("source", "Print the generated CUDA source", source);
        add_header();
        add_infer();
        add_fit();
        add_convert();
        add_check();
        add_bench();
        add_cache();
        CLI::App& command = *app_.add_subcommand("doctor", "Show the GPU, NVRTC and cache that were found");
        add_engine_flags(command, flags_);
        command.callback([this] { status_ = doctor(flags_); });
        for (const auto& [name, notes] : kHelpNotes) app_.get_subcommand(name)->footer(notes);
    }

    [[nodiscard]] ExitStatus status() const { return status_; }

private:
    template <class Arguments>
    using Run = ExitStatus (*)(const Flags&, const Arguments&);

    template <class Arguments>
    std::pair<CLI::App&, Arguments&> add(const std::string& name, const std::string& help, Run<Arguments> run) {
        CLI::App& command = *app_.add_subcommand(name, help);
        command.option_defaults()->group("Shared options");
        add_config_flags(command, flags_);
        add_engine_flags(command, flags_);
        command.option_defaults()->group("Options");
        const auto arguments = std::make_shared<Arguments>();
        command.callback([this, run, arguments] { status_ = run(flags_, *arguments); });
        return {command, *arguments};
    }

    void add_warm() {
        auto [command, arguments] = add("warm", "Compile configs, or your own kernel, into the cache", warm);
        command.add_option("configs", arguments.paths, "Config files, or folders to search for them");
        add_list(command, "--arch", arguments.archs,
                 "A list such as sm_86,sm_90,compute_80, or all (default: this GPU)")
            ->delimiter(',');
        add_passes_flag(command, arguments.passes, compiled_passes, "What to compile (default: infer)");
        CLI::Option* bundle = add_file(command, "--bundle", arguments.bundle,
                                       "Also write it all to one file, for an application to ship");
        bundle->each([this](const std::string&) { flags_.ignores_bundles = true; });
        command.add_flag("--add", arguments.adds, "Keep what that bundle already holds")->needs(bundle);
        command.add_option("-j,--jobs", arguments.jobs, "Configs at a time (default: one a core)")
            ->check(CLI::Range(1, 4096));
        CLI::Option* tune =
            command.add_flag("--tune", arguments.tune, "Time other plans on this GPU, and keep the fastest")
                ->excludes("--arch", "--debug", "--cache-only");
        command.add_option("--budget", arguments.budget, "Seconds to tune each config for")
            ->capture_default_str()
            ->check(CLI::PositiveNumber)
            ->needs(tune);
        add_list(command, "--rows", arguments.rows,
                 "Rows a call to tune for (default: 2^14, and 2^20 or 2^18 to train)")
            ->delimiter(',')
            ->check(CLI::Range(std::int64_t{1}, kMaxRows))
            ->needs(tune);
        add_file(command, "--sample", arguments.sample, "A .npy, .npz or CSV file of real input rows to tune on")
            ->needs(tune);
        add_kernel_flags(command, arguments.kernel);
    }

    void add_cache() {
        CLI::App& group = *app_.add_subcommand("cache", "List, verify, prune or clear the cache");
        group.require_subcommand(1);
        const auto add_action = [&](const std::string& name, const std::string& help, ExitStatus (*run)(const Flags&)) {
            CLI::App& command = *group.add_subcommand(name, help);
            add_cache_flags(command, flags_);
            command.callback([this, run] { status_ = run(flags_); });
        };
        add_action("list", "Show each entry, most recently used first", cache_list);
        add_action("verify", "Test each entry's checksum", cache_verify);
        add_action("prune", "Delete what is damaged, abandoned or beyond the cap", cache_prune);
        add_action("clear", "Delete everything that kiln put there", cache_clear);
    }

    void add_inspect() {
        auto [command, arguments] = add_target_command(
            "inspect", "Show the resolved config, graph, parameter layout, plan and kernels", inspect);
        command.add_flag("--dot", arguments.dot, "Print only the graph, for Graphviz")->excludes("--json");
        command.get_option("config")->required(false);
        add_kernel_flags(command, arguments.kernel)->excludes("config", "--dot", "--passes");
    }

    std::pair<CLI::App&, TargetArguments&> add_target_command(const std::string& name, const std::string& help,
                                                              Run<TargetArguments> run) {
        auto [command, arguments] = add(name, help, run);
        command.add_option("config", arguments.config, "A config file or a checkpoint")->required();
        command.add_option("--arch", arguments.arch, "Such as sm_90 (default: this GPU)");
        add_passes_flag(command, arguments.passes, compiled_passes, "Whose kernels to show (default: infer)");
        return {command, arguments};
    }

    void add_header() {
        auto [command, arguments] =
            add("header", "Write a model's device functions as a header for nvcc or NVRTC", header);
        add_file(command, "config", arguments.config, "A config file or a checkpoint")->required();
        command.add_option("--name", arguments.name, "What the functions are called")->capture_default_str();
        command.add_option("--arch", arguments.arch, "Use the arithmetic that is quickest there; it runs on any GPU");
        add_file(command, "--output", arguments.output, "The file to write (default: standard output)");
    }

    void add_infer() {
        auto [command, arguments] = add("infer", "Evaluate the rows of a .npy, .npz or CSV file", infer);
        add_seed_flag(command, flags_);
        add_file(command, "config", arguments.config, "A config file or a checkpoint")->required();
        add_file(command, "--input", arguments.input, "Rows of inputs: .npy, .npz[:ARRAY] or .csv[:COLUMNS]")
            ->required();
        add_file(command, "--output", arguments.output, "The .npy file to write")->required();
        add_file(command, "--params", arguments.params, "The flat parameter vector, in the same formats");
    }

    void add_fit() {
        auto [command, arguments] =
            add("fit", "Train on a picture, or on rows of inputs and targets, and compare", fit);
        command.add_option("configs", arguments.configs, "Config files, or checkpoints to resume")
            ->type_name("FILE")
            ->required();
        add_list(command, "--seed", arguments.seeds, "Seeds the parameters and batches; a comma list runs each")
            ->type_name("LIST")
            ->delimiter(',')
            ->default_str(std::to_string(arguments.seeds.front()));
        CLI::Option* image = add_file(command, "--image", arguments.image, "A PNG, JPEG, .hdr or .exr picture");
        command.add_option("--max-side", arguments.max_side, "Shrink the picture until neither side is longer")
            ->needs(image)
            ->check(CLI::Range(1, 1 << 24));
        CLI::Option* input =
            add_file(command, "--input", arguments.input, "Rows of inputs: .npy, .npz[:ARRAY] or .csv[:COLUMNS]");
        CLI::Option* target = add_file(command, "--target", arguments.target, "Rows of outputs, in the same formats");
        input->needs(target)->excludes(image);
        target->needs(input);
        command.add_option("--steps", arguments.steps, "Steps to take")
            ->capture_default_str()
            ->check(CLI::Range(std::int64_t{0}, kMaxSteps));
        command.add_option("--batch", arguments.batch, "Rows a step (default: 262144; on the CPU 2048)")
            ->check(CLI::Range(std::int64_t{1}, kMaxRows));
        CLI::Option* holdout = command
                                   .add_option("--holdout", arguments.holdout,
                                               "The share of the rows to test on and never train on, such as 0.1")
                                   ->type_name("SHARE");
        command.add_option("--split-seed", arguments.split_seed, "Seeds the choice of those rows")
            ->capture_default_str()
            ->needs(holdout);
        add_file(command, "--save", arguments.save, "The checkpoint to write, also after Ctrl-C");
        add_file(command, "--render", arguments.render, "A PNG of what the model learned")->needs(image);
        add_file(command, "--plot", arguments.plot, "An SVG of each run's error against the time of training");
    }

    void add_convert() {
        auto [command, arguments] =
            add("convert", "Turn a snapshot of tiny-cuda-nn or instant-ngp into a checkpoint, or back", convert);
        add_file(command, "in", arguments.input, "A snapshot or a checkpoint")->required();
        add_file(command, "out", arguments.output, "The other; a snapshot named .json is text")->required();
        add_file(command, "--config", arguments.config, "The config that the snapshot was trained with");
        command.add_flag("--no-optimizer", arguments.no_optimizer, "Leave out the optimizer's state");
        command.add_flag("--float", arguments.float_params, "Write a snapshot's parameters as float32, not fp16");
    }

    void add_check() {
        auto [command, arguments] = add("check", "Compare a device's results with the reference", check);
        add_seed_flag(command, flags_);
        command.add_option("configs", arguments.configs, "Config files or checkpoints")->required();
        add_passes_flag(command, arguments.passes, every_pass, "What to compare (default: all)");
        command.add_option("--rows", arguments.rows, "Rows to compare (default: enough to fill the GPU)")
            ->check(CLI::Range(std::int64_t{1}, kMaxRows));
    }

    void add_bench() {
        auto [command, arguments] = add("bench", "Time inference and training, beside the floor and a baseline", bench);
        add_seed_flag(command, flags_);
        command.add_option("configs", arguments.configs, "Config files or checkpoints");
        command.add_option("--workloads", arguments.workloads, "A list of named configs, such as bench/workloads.json");
        command.add_option("--baseline", arguments.baseline, "Times to compare with, such as bench/peer-h100.json");
        add_passes_flag(command, arguments.passes, {"infer", "train", "all"}, "What to time (default: all)");
        add_list(command, "--rows", arguments.rows, "Rows a call (default: 2^20, 2^18 to train, and 2^14; CPU: 2^10)")
            ->delimiter(',')
            ->check(CLI::Range(std::int64_t{1}, kMaxRows));
    }

    CLI::App& app_;
    Flags flags_;
    ExitStatus status_ = ExitStatus::done;
};

ExitStatus parse_and_run(int argc, char** argv) {
    CLI::App app("Compiles neural networks described in JSON into fused GPU kernels, and runs and trains them.",
                 "kiln");
    app.set_version_flag("--version", fmt::format("kiln {}", version()));
    app.allow_windows_style_options(false);  // A path may begin with a slash there too.
    app.require_subcommand(0, 1);
    Commands commands(app);
    app.footer(kOverviewNotes);  // Last, or each command would inherit it.
    try {
        app.parse(argc, argv);
    } catch (const CLI::Success& request) {
        app.exit(request);  // Prints the help or the version.
        return ExitStatus::done;
    } catch (const CLI::ParseError& error) {
        reject("{} (see --help)", error.what());
    }
    if (app.get_subcommands().empty()) reject("name a command\n\n{}", app.help());
    return commands.status();
}

ExitStatus run_and_report(int argc, char** argv) {
    try {
        const ExitStatus status = parse_and_run(argc, argv);
        if (std::fflush(stdout) != 0) throw Error(ErrorKind::io, "cannot write to standard output");
        return status;
    } catch (const Error& error) {
        print_error(error.what());
        return exit_status(error);
    } catch (const std::bad_alloc&) {
        print_error("out of host memory");
    } catch (const std::exception& error) {
        print_error(error.what());
    }
    return ExitStatus::failed;
}

}  // namespace

Flags with_config_flag(const Flags& flags, const std::string& flag) {
    Flags own = flags;
    own.sets.clear();
    CLI::App parser;
    parser.set_help_flag();
    add_config_flags(parser, own);
    try {
        parser.parse(std::vector{flag});
    } catch (const CLI::ParseError& error) {
        reject("--model-flag: {}", error.what());
    }
    own.sets.insert(own.sets.begin(), flags.sets.begin(), flags.sets.end());
    return own;
}

}  // namespace kiln::cli

int main(int argc, char** argv) {
    kiln::detail::os::use_binary_streams();
    return static_cast<int>(kiln::cli::run_and_report(argc, argv));
}
