#include "engines.hpp"

#include "console.hpp"
#include "paths.hpp"

#include <fmt/ranges.h>

#include <tuple>

namespace kiln::cli {
namespace {

Engine make_engine(const Flags& flags, const std::string& device, const Log& log = log_line) {
    const std::vector<std::byte> empty = flags.ignores_bundles ? Bundle().save_to_memory() : std::vector<std::byte>();
    return Engine({.device = device == "auto" ? "cuda" : device,
                   .cache_dir = path_of(flags.cache_dir),
                   .debug = flags.debug,
                   .log = log,
                   .line_info = flags.line_info,
                   .cache_only = flags.cache_only,
                   .cache_read_dirs = paths_of(flags.cache_read_dirs),
                   .cache_max_bytes = flags.cache_max_bytes,
                   .untuned = flags.untuned,
                   .bundle = path_of(flags.ignores_bundles ? "" : flags.bundle),
                   .bundle_bytes = empty});
}

// Throws if the device is not there.
Device open_named_device(const Flags& flags) {
    const Engine engine = unopened_engine(flags);
    std::ignore = engine.device_name();
    return {engine, flags.device == "cpu"};
}

bool auto_found_no_gpu(const Flags& flags, const Error& error) {
    return flags.device == "auto" && error.kind() == ErrorKind::unavailable;
}

[[noreturn]] void ask_for_arch() {
    reject("there is no GPU to compile for; name one with --arch ({})", fmt::join(architectures(), ", "));
}

}  // namespace

Engine unopened_engine(const Flags& flags) {
    return make_engine(flags, flags.device);
}

Engine quiet_engine(const Flags& flags) {
    return make_engine(flags, flags.device, [](LogLevel level, std::string_view message) {
        if (level != LogLevel::info) log_line(level, message);
    });
}

Device open_device(const Flags& flags) {
    try {
        return open_named_device(flags);
    } catch (const Error& error) {
        if (!auto_found_no_gpu(flags, error)) throw;
        log_line(LogLevel::info, "no GPU found, using the CPU (`kiln doctor` says why)");
        return {make_engine(flags, "cpu"), true};
    }
}

Engine engine_with_target(const Flags& flags, bool arch_named) {
    if (arch_named) return unopened_engine(flags);
    if (flags.device == "cpu") ask_for_arch();
    try {
        return open_named_device(flags).engine;
    } catch (const Error& error) {
        if (auto_found_no_gpu(flags, error)) ask_for_arch();
        throw;
    }
}

}  // namespace kiln::cli
