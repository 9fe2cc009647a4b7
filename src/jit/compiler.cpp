#include "jit/compiler.hpp"

#include "base/fail.hpp"
#include "base/os.hpp"
#include "jit/cache.hpp"
#include "jit/files.hpp"
#include "jit/key.hpp"
#include "jit/resources.hpp"
#include "jit/search.hpp"
#include "jit/text.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>
#include <tuple>

namespace kiln::detail::jit {
namespace {

namespace fs = std::filesystem;

fs::path named_nvrtc(const fs::path& option) {
    std::error_code ignored;
    return fs::absolute(option.empty() ? fs::path(os::environment("KILN_NVRTC")) : option, ignored);
}

/// The identities of those that are files, in order, each followed by a space.
std::string identities(const std::vector<fs::path>& libraries) {
    std::string list;
    for (const fs::path& library : libraries) {
        if (const auto identity = nvrtc_identity(library)) list += *identity + " ";
    }
    return list;
}

/// A stand-in for the GPU's own code serves only until an NVRTC appears that might do better.
bool is_outdated(const Entry& entry, std::string_view local) {
    if (entry.fit == Fit::exact) return false;
    const std::vector<std::string_view> libraries = split(local, " ");
    return std::any_of(libraries.begin(), libraries.end(),
                       [&](std::string_view library) { return entry.passed_over.find(library) == std::string::npos; });
}

std::string save_source(const Cache& cache, const std::string& key, const Request& request) {
    try {
        return "The source is in " + cache.save_rejected(key, request).string();
    } catch (const Error&) {
        try {
            const fs::path file = fs::temp_directory_path() / ("kiln-" + random_name() + ".cu");
            os::create_file(file, std::vector<std::string_view>{request.source}, os::Flush::later);
            return "The source is in " + file.string();
        } catch (const fs::filesystem_error& error) {
            return "The source could not be saved: " + error.code().message();
        }
    }
}

}  // namespace

struct Compiler::State {
    explicit State(CompilerOptions options)
        : cache(options.cache_dir), named(named_nvrtc(options.nvrtc)), log(std::move(options.log)) {}

    [[nodiscard]] std::vector<fs::path> candidates() const {
        return named.empty() ? installed_nvrtcs() : std::vector{named};
    }

    std::optional<Entry> find(const std::string& key, const BuildOptions& options);
    [[nodiscard]] Entry compile(const std::string& key, const Request& request, const BuildOptions& options) const;
    void store(const Entry& entry, const BuildOptions& options);

    const Cache cache;
    const fs::path named;
    const Log log;

    std::mutex mutex;
    std::multimap<std::string, Entry> unstored;  ///< What the disk would not take, by key.
};

std::optional<Entry> Compiler::State::find(const std::string& key, const BuildOptions& options) {
    std::vector<Entry> entries = cache.find(key);
    if (!options.must_store) {
        const std::lock_guard lock(mutex);
        for (auto [kept, end] = unstored.equal_range(key); kept != end; ++kept) entries.push_back(kept->second);
    }
    const std::optional<std::string> required = nvrtc_identity(named);
    std::erase_if(entries, [&](const Entry& entry) {
        return (required && entry.nvrtc != *required) ||
               !driver_can_load(entry.fit, entry.nvrtc_version, options.driver_version);
    });
    // The usual hit leaves nothing to choose, and so costs no search for compilers.
    if (entries.size() == 1 && entries[0].fit == Fit::exact) return std::move(entries[0]);
    if (entries.empty()) return std::nullopt;

    const std::string local = identities(candidates());
    const auto rank = [&](const Entry& entry) {
        return std::tuple(!is_outdated(entry, local), entry.fit, after(local, entry.nvrtc).size(), entry.nvrtc_version);
    };
    Entry& best = *std::max_element(entries.begin(), entries.end(),
                                    [&](const Entry& a, const Entry& b) { return rank(a) < rank(b); });
    if (is_outdated(best, local)) return std::nullopt;
    return std::move(best);
}

Entry Compiler::State::compile(const std::string& key, const Request& request, const BuildOptions& options) const {
    const std::vector<fs::path> libraries = candidates();
    const auto [nvrtc, target] = choose_toolchain(libraries, request.arch, options.driver_version);
    NvrtcOutput output = nvrtc->compile(request, target.arch);
    if (!output.succeeded()) {
        fail(ErrorKind::compile, "NVRTC {} could not compile {} for {} (error {}):\n{}\n{}", nvrtc->full_version(),
             request.name, target.arch, output.status, output.log, save_source(cache, key, request));
    }

    Entry entry;
    entry.key = key;
    entry.nvrtc = nvrtc_identity(nvrtc->file()).value_or("unknown");
    entry.nvrtc_version = nvrtc->version();
    entry.fit = target.fit;
    if (target.fit != Fit::exact) entry.passed_over = identities(libraries);
    entry.binary.kernels = read_resources(output.ptx, output.log);
    entry.binary.image = std::move(target.fit == Fit::ptx ? output.ptx : output.cubin);
    entry.binary.arch = target.fit == Fit::ptx ? fmt::format("compute_{}", arch_number(target.arch)) : target.arch;
    entry.binary.compiler = nvrtc->full_version();
    entry.binary.log = std::move(output.log);
    return entry;
}

void Compiler::State::store(const Entry& entry, const BuildOptions& options) {
    try {
        cache.store(entry);
    } catch (const Error& error) {
        if (options.must_store) throw;
        std::unique_lock lock(mutex);
        const bool first = unstored.empty();
        unstored.emplace(entry.key, entry);
        lock.unlock();
        if (first) report(log, LogLevel::warning, "{}. Compiled kernels are kept in memory only.", error.what());
    }
}

Compiler::Compiler(CompilerOptions options) : state_(std::make_unique<State>(std::move(options))) {}

Compiler::~Compiler() = default;

Binary Compiler::build(const Request& request, const BuildOptions& options) const {
    const auto start = std::chrono::steady_clock::now();
    const std::string key = request_key(request, state_->cache.root());
    std::optional<Entry> entry = state_->find(key, options);
    if (entry) {
        entry->binary.cached = true;
    } else {
        entry = state_->compile(key, request, options);
        // A header that was edited during the compile would leave new code under the old key.
        if (request_key(request, state_->cache.root()) == key) state_->store(*entry, options);
    }

    Binary& binary = entry->binary;
    const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
    report(state_->log, LogLevel::info, "{} {} for {} (NVRTC {}, {:.1f} ms)", binary.cached ? "cache hit:" : "compiled",
           request.name, binary.arch, binary.compiler, elapsed.count());
    if (entry->fit != Fit::exact) {
        report(state_->log, LogLevel::warning,
               "NVRTC {} does not know {}, so {} is built as {} for {}; a newer NVRTC may give faster code",
               binary.compiler, request.arch, request.name, entry->fit == Fit::ptx ? "PTX" : "a cubin", binary.arch);
    }
    return std::move(binary);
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
    status.cache_dir = state_->cache.root();
    try {
        state_->cache.check_writable();
    } catch (const Error& error) {
        status.cache_problem = error.what();
    }
    return status;
}

}  // namespace kiln::detail::jit
