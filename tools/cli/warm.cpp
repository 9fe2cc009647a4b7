// kiln warm: compile configs, or a user's kernel, into the cache and perhaps a bundle.
#include "commands.hpp"
#include "configs.hpp"
#include "console.hpp"
#include "datasets.hpp"
#include "engines.hpp"
#include "files.hpp"
#include "own_kernel.hpp"
#include "paths.hpp"
#include "tune.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <thread>

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

using Warm = std::function<WarmResult(const Engine&, const TargetOptions&)>;

struct Job {
    std::string name;
    Warm warm;
    TargetOptions target;
};

/// One bad config does not stop the others. It is reported, counted, and sets the exit status.
class Tally {
public:
    void add(const WarmResult& result) {
        const std::scoped_lock lock(mutex_);
        total_.compiled += result.compiled;
        total_.cached += result.cached;
    }

    void add_failure(const std::string& name, const Error& error) {
        const std::string message = error.what();
        print_error(message.find(name) != std::string::npos ? message : fmt::format("{}: {}", name, message));
        const std::scoped_lock lock(mutex_);
        ++failed_;
        status_ = std::max(status_, exit_status(error));
    }

    void add_tuning(Json tuning) { tunings_.push_back(std::move(tuning)); }

    [[nodiscard]] bool has_failures() const { return failed_ > 0; }

    [[nodiscard]] ExitStatus report(bool as_json) const {
        if (as_json) {
            Json result = {{"compiled", total_.compiled}, {"cached", total_.cached}, {"failed", failed_}};
            if (!tunings_.empty()) result["tuned"] = tunings_;
            print_json(result);
        } else {
            print_out("{} compiled, {} already cached, {} failed\n", total_.compiled, total_.cached, failed_);
        }
        return status_;
    }

private:
    std::mutex mutex_;
    WarmResult total_;
    int failed_ = 0;
    std::vector<Json> tunings_;
    ExitStatus status_ = ExitStatus::done;
};

/// An empty name stands for this machine's GPU.
std::vector<std::string> archs_for(const WarmArguments& arguments, std::span<const Config> configs) {
    if (arguments.archs.empty()) return {""};
    std::vector<std::string> archs;
    for (const std::string& named : arguments.archs) {
        for (const std::string& arch : named == "all" ? all_targets(configs) : std::vector{named}) {
            if (std::ranges::count(archs, arch) == 0) archs.push_back(arch);
        }
    }
    return archs;
}

std::vector<std::string> config_files(const std::string& path) {
    std::error_code left_to_load;
    if (!fs::is_directory(path_of(path), left_to_load)) return {path};
    std::vector<std::string> files;
    try {
        for (auto entry = fs::recursive_directory_iterator(path_of(path)); entry != fs::end(entry); ++entry) {
            // Hidden entries are other programs' files, such as .vscode/settings.json.
            if (text_of(entry->path().filename()).starts_with('.')) {
                entry.disable_recursion_pending();
            } else if (entry->path().extension() == ".json" && !entry->is_directory()) {
                files.push_back(text_of(entry->path()));
            }
        }
    } catch (const fs::filesystem_error& error) {
        reject("cannot list {}: {}", path, error.code().message());
    }
    if (files.empty()) reject("{} holds no .json file", path);
    std::ranges::sort(files);
    return files;
}

std::vector<NamedConfig> load_each(const Flags& flags, const std::vector<std::string>& paths, FileRoles& files,
                                   Tally& tally) {
    std::vector<NamedConfig> configs;
    const auto add = [&](const std::string& file, const Variant& variant) {
        try {
            configs.push_back({file + variant.suffix, load_config(file, variant.options)});
            files.reads(configs.back().config);
        } catch (const Error& error) {
            tally.add_failure(file + variant.suffix, error);
        }
    };
    for (const std::string& path : paths) {
        for (const std::string& file : config_files(path)) {
            files.reads(file);
            for (const Variant& variant : variants_of(flags, file)) add(file, variant);
        }
    }
    return configs;
}

/// They refer to the configs, the kernel and the bundle, which may be null.
std::vector<Job> jobs_of(const WarmArguments& arguments, std::span<const NamedConfig> configs, const OwnKernel& kernel,
                         Bundle* bundle) {
    std::vector<Job> jobs;
    const auto add = [&](const std::string& name, std::span<const Config> models, const Warm& work) {
        for (const std::string& arch : archs_for(arguments, models))
            jobs.push_back(
                {arch.empty() ? name : fmt::format("{} for {}", name, arch), work, {arch, arguments.passes, bundle}});
    };
    for (const NamedConfig& named : configs) {
        add(named.name, {&named.config, 1},
            [&named](const Engine& engine, const TargetOptions& target) { return engine.warm(named.config, target); });
    }
    if (arguments.passes.train && !configs.empty()) add("the samplers of fit", {}, warm_samplers);
    if (arguments.kernel.file.empty()) return jobs;
    std::vector<Config> called;
    for (const NamedModel& model : kernel.options.models) called.push_back(model.config);
    add(arguments.kernel.file, called, [&kernel](const Engine& engine, const TargetOptions& target) {
        return engine.warm(kernel.source, kernel.entry, kernel.options, target);
    });
    return jobs;
}

/// With no compiler, or no cache to write to, every other job would fail alike.
bool ends_the_run(const Error& error) {
    return error.kind() == ErrorKind::unavailable || error.kind() == ErrorKind::io;
}

void run_jobs(const Engine& engine, const std::vector<Job>& jobs, unsigned max_threads, Tally& tally) {
    const std::size_t count = jobs.size();
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
        for (std::size_t i = next++; i < count; i = next++) {
            const Job& job = jobs[i];
            try {
                tally.add(job.warm(engine, job.target));
            } catch (const Error& error) {
                if (ends_the_run(error)) {
                    next = count;
                    throw;
                }
                tally.add_failure(job.name, error);
            }
        }
    };
    std::vector<std::future<void>> workers(std::min<std::size_t>(max_threads, count));
    for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
    for (std::future<void>& worker : workers) worker.get();
}

/// One at a time, as each needs the GPU to itself.
void tune_each(const Flags& flags, const WarmArguments& arguments, std::span<const NamedConfig> configs, Tally& tally) {
    for (const NamedConfig& named : configs) {
        try {
            Json tuning = tune(flags, arguments, named);
            if (!flags.json) print_out("{}", format_tuning(tuning));
            tally.add_tuning(std::move(tuning));
        } catch (const Error& error) {
            if (ends_the_run(error)) throw;
            tally.add_failure(named.name, error);
        }
    }
}

/// Only the compiler knows which files a kernel includes, so any file but a bundle may be one.
void spare_included_files(const std::string& bundle) {
    std::error_code absent;
    const std::uintmax_t size = std::filesystem::file_size(path_of(bundle), absent);
    if (absent || size == 0) return;
    try {
        (void)Bundle::load(path_of(bundle));
    } catch (const Error& error) {
        reject("--bundle would overwrite {}, which the kernel may include; delete it first if it is an old bundle ({})",
               bundle, error.what());
    }
}

void write_bundle(const Bundle& bundle, const std::string& file, const Tally& tally) {
    if (tally.has_failures()) return print_error(fmt::format("{} was not written, as it would be incomplete", file));
    OutputFile output(file);
    output.write(bundle.save_to_memory());
    output.commit();
}

}  // namespace

ExitStatus warm(const Flags& flags, const WarmArguments& arguments) {
    const bool has_kernel = !arguments.kernel.file.empty();
    if (arguments.paths.empty() && !has_kernel) reject("warm needs a config, a folder or --kernel");
    if (arguments.tune && arguments.paths.empty())
        reject("--tune needs a config or a folder; a kernel of your own has no plan");
    if (arguments.tune && open_device(flags).is_cpu) reject("--tune needs the GPU that the plans are for");
    const Engine engine = engine_with_target(flags, !arguments.archs.empty());
    Tally tally;
    FileRoles files;
    std::vector<NamedConfig> configs = load_each(flags, arguments.paths, files, tally);
    const OwnKernel kernel = has_kernel ? load_kernel(flags, arguments.kernel) : OwnKernel();
    for (const std::string& file : kernel.files) files.reads(file);
    for (const NamedModel& model : kernel.options.models) files.reads(model.config);
    files.reads(arguments.sample);
    files.writes("--bundle", arguments.bundle);
    if (has_kernel && !arguments.adds) spare_included_files(arguments.bundle);
    Bundle bundle = arguments.adds ? Bundle::load(path_of(arguments.bundle)) : Bundle();
    // Warming a kernel covers its models' inference, and no other pass.
    if (arguments.passes.train || arguments.passes.backward || arguments.passes.second) {
        for (const NamedModel& model : kernel.options.models) configs.push_back({model.name, model.config});
    }
    if (arguments.tune) tune_each(flags, arguments, configs, tally);
    const unsigned threads = arguments.jobs > 0 ? arguments.jobs : std::max(1U, std::thread::hardware_concurrency());
    run_jobs(engine, jobs_of(arguments, configs, kernel, arguments.bundle.empty() ? nullptr : &bundle), threads, tally);
    if (!arguments.bundle.empty()) write_bundle(bundle, arguments.bundle, tally);
    return tally.report(flags.json);
}

}  // namespace kiln::cli
