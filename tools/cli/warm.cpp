// kiln warm: compile configs, or a user's kernel, into the cache.
#include "commands.hpp"
#include "configs.hpp"
#include "console.hpp"
#include "datasets.hpp"
#include "engines.hpp"
#include "files.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <thread>

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

/// Something to compile for each target.
struct Job {
    std::string name;
    std::function<WarmResult(const Engine&, const TargetOptions&)> warm;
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

    [[nodiscard]] ExitStatus report(bool as_json) const {
        if (as_json) {
            print_json({{"compiled", total_.compiled}, {"cached", total_.cached}, {"failed", failed_}});
        } else {
            print_out("{} compiled, {} already cached, {} failed\n", total_.compiled, total_.cached, failed_);
        }
        return status_;
    }

private:
    std::mutex mutex_;
    WarmResult total_;
    int failed_ = 0;
    ExitStatus status_ = ExitStatus::done;
};

std::vector<TargetOptions> targets_of(const WarmArguments& arguments) {
    if (arguments.archs.empty()) return {{.passes = arguments.passes}};
    std::vector<TargetOptions> targets;
    for (const std::string& arch : std::ranges::count(arguments.archs, "all") > 0 ? architectures() : arguments.archs) {
        targets.push_back({.arch = arch, .passes = arguments.passes});
    }
    return targets;
}

std::vector<std::string> config_files(const std::string& path) {
    std::error_code left_to_load;
    if (!fs::is_directory(path, left_to_load)) return {path};
    std::vector<std::string> files;
    try {
        for (auto entry = fs::recursive_directory_iterator(path); entry != fs::end(entry); ++entry) {
            // Hidden entries are other programs' files, such as .vscode/settings.json.
            if (entry->path().filename().string().starts_with('.')) {
                entry.disable_recursion_pending();
            } else if (entry->path().extension() == ".json" && !entry->is_directory()) {
                files.push_back(entry->path().string());
            }
        }
    } catch (const fs::filesystem_error& error) {
        reject("cannot list {}: {}", path, error.code().message());
    }
    if (files.empty()) reject("{} holds no .json file", path);
    std::ranges::sort(files);
    return files;
}

std::vector<Job> config_jobs(const Flags& flags, const std::vector<std::string>& paths, Tally& tally) {
    std::vector<Job> jobs;
    const auto add = [&](const std::string& file, const Variant& variant) {
        try {
            const Config config = load_config(file, variant.options);
            jobs.push_back({file + variant.suffix, [config](const Engine& engine, const TargetOptions& target) {
                                return engine.warm(config, target);
                            }});
        } catch (const Error& error) {
            tally.add_failure(file + variant.suffix, error);
        }
    };
    for (const std::string& path : paths) {
        for (const std::string& file : config_files(path)) {
            for (const Variant& variant : variants_of(flags, file)) add(file, variant);
        }
    }
    return jobs;
}

std::pair<std::string, std::string> name_and_file(std::string_view flag, const std::string& text) {
    const std::size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos || equals + 1 == text.size())
        reject("{} {}: expected NAME=FILE", flag, text);
    return {text.substr(0, equals), text.substr(equals + 1)};
}

// Warming a kernel covers its models' inference, and no other pass.
std::vector<std::string> config_paths(const WarmArguments& arguments) {
    std::vector<std::string> paths = arguments.paths;
    if (arguments.passes.train || arguments.passes.backward || arguments.passes.second) {
        for (const std::string& model : arguments.models) paths.push_back(name_and_file("--model", model).second);
    }
    return paths;
}

Job kernel_job(const Flags& flags, const WarmArguments& arguments) {
    CompileOptions options = {.name = fs::path(arguments.kernel).filename().string(),
                              .defines = arguments.defines,
                              .include_dirs = {arguments.include_dirs.begin(), arguments.include_dirs.end()},
                              .options = arguments.nvrtc_options,
                              .include_id = arguments.include_id};
    for (const std::string& model : arguments.models) {
        const auto [name, file] = name_and_file("--model", model);
        options.models.emplace_back(name, load_config(file, only_variant(flags)));
    }
    for (const std::string& header : arguments.headers) {
        const auto [name, file] = name_and_file("--header", header);
        options.headers.push_back({name, read_text(file)});
    }
    return {arguments.kernel, [text = read_text(arguments.kernel), entry = arguments.entry, options](
                                  const Engine& engine, const TargetOptions& target) {
                return engine.warm(text, entry, options, target);
            }};
}

void run_jobs(const Engine& engine, const std::vector<Job>& jobs, const std::vector<TargetOptions>& targets,
              unsigned max_threads, Tally& tally) {
    const std::size_t count = jobs.size() * targets.size();
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
        for (std::size_t i = next++; i < count; i = next++) {
            const Job& job = jobs[i / targets.size()];
            const TargetOptions& target = targets[i % targets.size()];
            try {
                tally.add(job.warm(engine, target));
            } catch (const Error& error) {
                // With no compiler, or no cache to write to, every other job would fail alike.
                if (error.kind() == ErrorKind::unavailable || error.kind() == ErrorKind::io) {
                    next = count;
                    throw;
                }
                tally.add_failure(target.arch.empty() ? job.name : job.name + " for " + target.arch, error);
            }
        }
    };
    std::vector<std::future<void>> workers(std::min<std::size_t>(max_threads, count));
    for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
    for (std::future<void>& worker : workers) worker.get();
}

}  // namespace

ExitStatus warm(const Flags& flags, const WarmArguments& arguments) {
    if (arguments.paths.empty() && arguments.kernel.empty()) reject("warm needs a config, a folder or --kernel");
    const Engine engine = engine_with_target(flags, !arguments.archs.empty());
    Tally tally;
    std::vector<Job> jobs = config_jobs(flags, config_paths(arguments), tally);
    if (arguments.passes.train && !jobs.empty()) jobs.push_back({"the samplers of fit", warm_samplers});
    if (!arguments.kernel.empty()) jobs.push_back(kernel_job(flags, arguments));
    const unsigned threads = arguments.jobs > 0 ? arguments.jobs : std::max(1U, std::thread::hardware_concurrency());
    run_jobs(engine, jobs, targets_of(arguments), threads, tally);
    return tally.report(flags.json);
}

}  // namespace kiln::cli
