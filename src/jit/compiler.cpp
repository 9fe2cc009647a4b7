#include "jit/compiler.hpp"

#include "base/digest.hpp"
#include "base/fail.hpp"
#include "base/os.hpp"
#include "jit/bundle.hpp"
#include "jit/cache.hpp"
#include "jit/files.hpp"
#include "jit/miss.hpp"
#include "jit/resources.hpp"
#include "jit/search.hpp"
#include "jit/settings.hpp"
#include "jit/size_cap.hpp"
#include "jit/spare_threads.hpp"
#include "jit/text.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <tuple>

namespace kiln::detail::jit {
namespace {

namespace fs = std::filesystem;

/// The identities of those that are files, in order, each followed by a space.
std::string identities(const std::vector<fs::path>& libraries) {
    std::string list;
    for (const fs::path& library : libraries) {
        if (const auto identity = nvrtc_identity(library)) list += *identity + " ";
    }
    return list;
}

bool is_as_asked(const Entry& entry) {
    return entry.fit == best_fit(entry.recipe.arch);
}

/// What an NVRTC made for a GPU that it does not know serves only until one appears that might do better.
bool is_outdated(const Entry& entry, std::string_view local) {
    if (is_as_asked(entry)) return false;
    const std::vector<std::string_view> libraries = split(local, " ");
    return std::any_of(libraries.begin(), libraries.end(),
                       [&](std::string_view library) { return entry.passed_over.find(library) == std::string::npos; });
}

std::string save_source(const Cache& cache, const std::string& key, const Request& request) {
    try {
        return "The source is in " + os::text_of(cache.save_rejected(key, request));
    } catch (const Error&) {
        try {
            const fs::path file = fs::temp_directory_path() / ("kiln-" + random_name() + ".cu");
            os::NewFile kept(file, os::Audience::owner);
            kept.write(request.source);
            kept.close(os::Flush::later);
            return "The source is in " + os::text_of(file);
        } catch (const fs::filesystem_error& error) {
            return "The source could not be saved: " + error.code().message();
        }
    }
}

Recipe recipe_of(const Note& note) {
    Recipe recipe;
    recipe.arch = note.arch;
    recipe.source = digest(note.subject);
    return recipe;
}

std::unique_ptr<const Bundle> open_bundle(const CompilerOptions& options) {
    if (const auto bytes = options.bundle_bytes; bytes.data() != nullptr)
        return std::make_unique<Bundle>("the bundle in memory",
                                        std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
    return options.bundle.empty() ? nullptr : std::make_unique<Bundle>(options.bundle);
}

/// One request on its way to a binary.
struct Job {
    const Request& request;
    Recipe recipe = {};
    std::optional<Entry> entry = {};
    std::exception_ptr failure = nullptr;
    bool is_rejected = false;  ///< By NVRTC.
    std::string warning = {};
    std::chrono::duration<double, std::milli> elapsed = {};

    void attempt(const std::function<void()>& work) noexcept {
        const auto start = std::chrono::steady_clock::now();
        try {
            work();
        } catch (const Error& error) {
            failure = std::current_exception();
            is_rejected = error.kind() == ErrorKind::compile;
        } catch (...) {
            failure = std::current_exception();
        }
        elapsed += std::chrono::steady_clock::now() - start;
    }
};

void announce(const Log& log, const Job& job, const Entry& entry) {
    const Binary& binary = entry.binary;
    if (!job.warning.empty())
        report(log, LogLevel::warning, "{}. Compiled kernels are kept in memory only.", job.warning);
    report(log, LogLevel::info, "{} {} for {} (NVRTC {}, {:.1f} ms)", binary.cached ? "cache hit:" : "compiled",
           job.request.name, binary.arch, binary.compiler, job.elapsed.count());
    if (!is_as_asked(entry)) {
        report(log, LogLevel::warning,
               "NVRTC {} does not know {}, so {} is built as {} for {}; a newer NVRTC may give faster code",
               binary.compiler, job.request.arch, job.request.name, entry.fit == Fit::ptx ? "PTX" : "a cubin",
               binary.arch);
    }
}

}  // namespace

struct Compiler::State {
    explicit State(CompilerOptions options)
        : settings(settle(std::move(options))),
          bundle(open_bundle(settings)),
          cap(settings.cache_dir, settings.cache_max_bytes) {
        roots.push_back(settings.cache_dir);
        roots.insert(roots.end(), settings.cache_read_dirs.begin(), settings.cache_read_dirs.end());
        for (const fs::path& root : roots) layers.emplace_back(root);
    }

    [[nodiscard]] const Cache& writable() const { return layers.front(); }

    [[nodiscard]] std::vector<fs::path> candidates() const {
        return settings.nvrtc.empty() ? installed_nvrtcs() : std::vector{settings.nvrtc};
    }

    /// Before each use of the folders.
    void vet_layers();

    /// Nothing if compiling is forbidden, or no NVRTC suits.
    [[nodiscard]] std::optional<Toolchain> usable_toolchain(std::string_view arch, const BuildOptions& options) const;

    /// The identity of the one NVRTC whose entries count, if there is such a one.
    [[nodiscard]] std::optional<std::string> required_nvrtc(std::string_view arch, const BuildOptions& options) const;

    [[nodiscard]] const Entry* bundled(const std::string& key) const;
    std::optional<Entry> find(const Request& request, const Recipe& recipe, const BuildOptions& options);
    std::optional<Entry> hit(const Request& request, const Recipe& recipe, const BuildOptions& options);
    [[nodiscard]] std::string why_missing(const Request& request, const Recipe& recipe, const BuildOptions& options);
    Entry miss(Job& job, const BuildOptions& options);
    Toolchain toolchain(const Request& request, const Recipe& recipe, const BuildOptions& options);
    Entry compile(const Request& request, const Recipe& recipe, const Toolchain& toolchain);

    /// Returns what went wrong, the first time that the disk does not take an entry.
    std::string store(const Entry& entry, const BuildOptions& options);

    const CompilerOptions settings;
    const std::unique_ptr<const Bundle> bundle;  ///< Null if there is none.
    std::vector<fs::path> roots;                 ///< The writable one first.
    std::vector<Cache> layers;                   ///< One for each root.
    SizeCap cap;
    SpareThreads threads;

    std::atomic<bool> has_warned = false;  ///< Of layers that are not trusted.
    std::mutex mutex;
    std::multimap<std::string, Entry> unstored;  ///< What the disk would not take, by key.
};

void Compiler::State::vet_layers() {
    for (const Cache& layer : layers) layer.keep_private();
    if (has_warned.exchange(true)) return;
    // The writable one is reported when it refuses an entry.
    for (const Cache& layer : std::span(layers).subspan(1)) {
        if (const std::string problem = layer.distrust(); !problem.empty()) {
            report(settings.log, LogLevel::warning, "the cache folder {} is not trusted, as {}",
                   os::text_of(layer.root()), problem);
        }
    }
}

std::optional<Toolchain> Compiler::State::usable_toolchain(std::string_view arch, const BuildOptions& options) const {
    if (settings.cache_only) return std::nullopt;
    try {
        return choose_toolchain(candidates(), arch, options.driver_version);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::unavailable) throw;
        return std::nullopt;
    }
}

std::optional<std::string> Compiler::State::required_nvrtc(std::string_view arch, const BuildOptions& options) const {
    // Where nothing may be compiled, the machine's compilers have no say.
    if (settings.cache_only) return std::nullopt;
    if (options.bundle == nullptr) return nvrtc_identity(settings.nvrtc);
    const std::optional<Toolchain> chosen = usable_toolchain(arch, options);
    return chosen ? nvrtc_identity(chosen->nvrtc->file()) : std::nullopt;
}

const Entry* Compiler::State::bundled(const std::string& key) const {
    if (!bundle) return nullptr;
    const auto found = bundle->entries().find(key);
    return found == bundle->entries().end() ? nullptr : &found->second;
}

std::optional<Entry> Compiler::State::find(const Request& request, const Recipe& recipe, const BuildOptions& options) {
    const std::string key = recipe.key();
    // One bundle does not go into the making of another.
    const Entry* shipped = options.bundle == nullptr ? bundled(key) : nullptr;
    if (shipped != nullptr && driver_can_load(shipped->fit, shipped->nvrtc_version, options.driver_version))
        return *shipped;

    std::vector<Entry> entries;
    for (const Cache& layer : layers) std::ranges::move(layer.find(key), std::back_inserter(entries));
    if (!options.must_store) {
        const std::lock_guard lock(mutex);
        for (auto [kept, end] = unstored.equal_range(key); kept != end; ++kept) entries.push_back(kept->second);
    }
    const std::optional<std::string> required = required_nvrtc(recipe.arch, options);
    // The name of a source shows in its symbols, though it does not change what the code does.
    const bool needs_same_name = required && options.bundle != nullptr;
    std::erase_if(entries, [&](const Entry& entry) {
        return (required && entry.nvrtc != *required) || (needs_same_name && entry.name != request.name) ||
               !driver_can_load(entry.fit, entry.nvrtc_version, options.driver_version);
    });
    // The usual hit leaves nothing to choose, and so costs no search for compilers.
    if (entries.size() == 1 && is_as_asked(entries[0])) return std::move(entries[0]);
    if (entries.empty()) return std::nullopt;

    const std::string local = settings.cache_only ? "" : identities(candidates());
    const auto rank = [&](const Entry& entry) {
        return std::tuple(!is_outdated(entry, local), entry.fit, after(local, entry.nvrtc).size(), entry.nvrtc_version);
    };
    Entry& best = *std::max_element(entries.begin(), entries.end(),
                                    [&](const Entry& a, const Entry& b) { return rank(a) < rank(b); });
    if (is_outdated(best, local)) return std::nullopt;
    return std::move(best);
}

std::optional<Entry> Compiler::State::hit(const Request& request, const Recipe& recipe, const BuildOptions& options) {
    std::optional<Entry> entry = find(request, recipe, options);
    if (!entry) return entry;
    entry->binary.cached = true;
    if (writable().holds(entry->file)) {
        SizeCap::touch(entry->file);
        if (options.must_store) cap.promise(entry->file);
    } else if (options.must_store && !settings.cache_only) {
        store(*entry, options);  // A warmed folder must serve without the layers under it.
    }
    return entry;
}

std::string Compiler::State::why_missing(const Request& request, const Recipe& recipe, const BuildOptions& options) {
    const std::string key = recipe.key();
    const auto has_files = [&](const Cache& layer) { return !layer.files(key).empty(); };
    const bool is_unusable = bundled(key) != nullptr || std::ranges::any_of(layers, has_files);
    std::string nearest = explain_miss(request.name, recipe, bundle.get(), layers, options.driver_version);
    if (is_unusable || !request.advice) return nearest;
    if (std::string advice = request.advice(); !advice.empty()) return advice;
    if (nearest.find("differs in architecture") == std::string::npos) return nearest;
    return "No other architecture has all of this code either, so the cause is not the GPU. " + nearest;
}

Entry Compiler::State::miss(Job& job, const BuildOptions& options) {
    const Request& request = job.request;
    const Recipe& recipe = job.recipe;
    const std::string key = recipe.key();
    if (settings.cache_only) {
        fail(ErrorKind::unavailable, "{} for {} is not in the cache, and cache-only mode forbids compiling it. {}",
             request.name, request.arch, why_missing(request, recipe, options));
    }
    const Toolchain chosen = toolchain(request, recipe, options);  // Without one, the folder is left as it is.
    const os::FileLock turn = writable().take_turn(key);
    if (std::optional<Entry> meanwhile = hit(request, recipe, options)) return std::move(*meanwhile);

    Entry entry = compile(request, recipe, chosen);
    // A header that was edited during the compile would leave new code under the old key.
    if (recipe_of(request, roots).key() == key) {
        job.warning = store(entry, options);
    } else if (options.must_store || options.bundle != nullptr) {
        fail(ErrorKind::io, "an include folder of {} changed while it was compiled, so nothing was cached",
             request.name);
    }
    return entry;
}

Toolchain Compiler::State::toolchain(const Request& request, const Recipe& recipe, const BuildOptions& options) {
    try {
        return choose_toolchain(candidates(), request.arch, options.driver_version);
    } catch (const Error& error) {
        fail(error.kind(), "{}\nIt is needed because {} for {} is not in the cache. {}", error.what(), request.name,
             request.arch, why_missing(request, recipe, options));
    }
}

Entry Compiler::State::compile(const Request& request, const Recipe& recipe, const Toolchain& toolchain) {
    const auto& [nvrtc, target] = toolchain;
    NvrtcOutput output = nvrtc->compile(request, target.arch);
    if (!output.succeeded()) {
        cap.survey();  // Rejected sources count too.
        fail(ErrorKind::compile, "NVRTC {} could not compile {} for {} (error {}):\n{}\n{}", nvrtc->full_version(),
             request.name, target.arch, output.status, output.log, save_source(writable(), recipe.key(), request));
    }

    Entry entry;
    entry.name = request.name;
    entry.recipe = recipe;
    entry.nvrtc = nvrtc_identity(nvrtc->file()).value_or(digest("unknown"));
    entry.nvrtc_version = nvrtc->version();
    entry.fit = target.fit;
    if (!is_as_asked(entry)) entry.passed_over = identities(candidates());
    entry.binary.kernels = read_resources(output.ptx, output.log);
    entry.binary.image = std::move(target.fit == Fit::ptx ? output.ptx : output.cubin);
    entry.binary.arch = target.fit == Fit::ptx ? fmt::format("compute_{}", arch_number(target.arch)) : target.arch;
    entry.binary.compiler = nvrtc->full_version();
    entry.binary.log = std::move(output.log);
    return entry;
}

std::string Compiler::State::store(const Entry& entry, const BuildOptions& options) {
    try {
        const fs::path file = writable().store(entry);
        if (options.must_store) cap.promise(file);
        if (!cap.make_room(file) && options.must_store) {
            fail(ErrorKind::io,
                 "what is being warmed does not fit the cache's cap of {} bytes; raise KILN_CACHE_MAX_BYTES",
                 settings.cache_max_bytes);
        }
    } catch (const Error& error) {
        if (options.must_store) throw;
        const std::lock_guard lock(mutex);
        unstored.emplace(entry.recipe.key(), entry);
        if (unstored.size() == 1) return error.what();
    }
    return {};
}

Compiler::Compiler(CompilerOptions options) : state_(std::make_unique<State>(std::move(options))) {}

Compiler::~Compiler() = default;

Binary Compiler::build(const Request& request, const BuildOptions& options) const {
    return std::move(build_all({&request, 1}, options).front());
}

std::vector<Binary> Compiler::build_all(std::span<const Request> requests, const BuildOptions& options) const {
    state_->vet_layers();
    std::vector<Job> jobs;
    std::vector<Job*> misses;
    jobs.reserve(requests.size());
    for (const Request& request : requests) {
        Job& job = jobs.emplace_back(Job{request});
        job.attempt([&] {
            job.recipe = recipe_of(request, state_->roots);
            job.entry = state_->hit(request, job.recipe, options);
            if (!job.entry) misses.push_back(&job);
        });
    }
    const auto compile = [&](Job& job) { job.attempt([&] { job.entry = state_->miss(job, options); }); };
    state_->threads.for_each(misses.size(), [&](std::size_t number) { compile(*misses[number]); });
    // Side by side they may have lacked threads or memory that each has alone.
    for (Job* job : misses) {
        if (!job->entry && !job->is_rejected && misses.size() > 1) compile(*job);
    }

    std::vector<Binary> binaries;
    for (Job& job : jobs) {
        if (!job.entry) std::rethrow_exception(job.failure);
        announce(state_->settings.log, job, *job.entry);
        if (options.bundle != nullptr) options.bundle->add(*job.entry);
        binaries.push_back(std::move(job.entry->binary));
    }
    return binaries;
}

bool Compiler::holds(std::span<const Request> requests, const BuildOptions& options) const {
    state_->vet_layers();
    return std::ranges::all_of(requests, [&](const Request& request) {
        return state_->find(request, recipe_of(request, state_->roots), options).has_value();
    });
}

bool Compiler::can_compile(std::string_view arch, const BuildOptions& options) const {
    return state_->usable_toolchain(arch, options).has_value();
}

bool Compiler::can_build(std::span<const Request> requests, const BuildOptions& options) const {
    if (holds(requests, options)) return true;
    try {
        std::ignore = build_all(requests, options);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::unavailable && error.kind() != ErrorKind::compile) throw;
        return false;
    }
    return true;
}

std::string Compiler::recall(const Note& note, Bundle* copy) const {
    state_->vet_layers();
    const std::string key = recipe_of(note).key();
    const auto text_of = [&](const Entry& entry) {
        report(state_->settings.log, LogLevel::info, "cache hit: {}", note.name);
        if (copy != nullptr) copy->add(entry);
        return entry.binary.image;
    };
    for (const Cache& layer : state_->layers) {
        const std::vector<Entry> entries = layer.find(key);
        if (entries.empty()) continue;
        if (&layer == &state_->writable()) SizeCap::touch(entries.front().file);
        return text_of(entries.front());
    }
    const Entry* shipped = state_->bundled(key);
    return shipped != nullptr ? text_of(*shipped) : "";
}

void Compiler::keep(const Note& note, std::string text) const {
    check_writable();
    Entry entry;
    entry.name = note.name;
    entry.recipe = recipe_of(note);
    entry.nvrtc = digest("none");
    entry.binary.arch = note.arch;
    entry.binary.image = std::move(text);
    state_->store(entry, {.must_store = true});
}

void Compiler::check_writable() const {
    if (state_->settings.cache_only) fail(ErrorKind::argument, "cache-only mode forbids writing to the cache");
    state_->vet_layers();
    state_->writable().check_writable();
}

CompilerStatus Compiler::status(std::optional<int> driver_version) const {
    CompilerStatus status;
    try {
        const Nvrtc& nvrtc = *choose_toolchain(state_->candidates(), std::nullopt, driver_version).nvrtc;
        status.nvrtc = nvrtc.file();
        status.nvrtc_version = nvrtc.full_version();
    } catch (const Error& error) {
        status.nvrtc_problem = error.what();
    }
    status.cache_dir = state_->settings.cache_dir;
    state_->vet_layers();
    try {
        if (!state_->settings.cache_only || !state_->writable().distrust().empty()) state_->writable().check_writable();
    } catch (const Error& error) {
        status.cache_problem = error.what();
    }
    return status;
}

}  // namespace kiln::detail::jit
