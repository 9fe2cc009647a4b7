#include "jit/validate.hpp"

#include "base/fail.hpp"
#include "jit/target.hpp"
#include "jit/text.hpp"

#include <algorithm>
#include <array>
#include <set>

namespace kiln::detail::jit {
namespace {

struct Refusal {
    std::string_view names;  ///< Long and short, without their dashes.
    std::string_view reason;
};

constexpr std::array kRefusals = std::to_array<Refusal>({
    {"gpu-architecture arch", "kiln compiles for the engine's GPU, or for TargetOptions::arch (--arch)"},
    {"device-c dc relocatable-device-code rdc extensible-whole-program ewp dlink-time-opt dlto gen-opt-lto optix-ir "
     "fdevice-syntax-only",
     "kiln loads a whole program, and has no linker"},
    {"include-path I", "name the folder in CompileOptions::include_dirs (-I), so that it is part of the cache key"},
    {"pre-include include", "write an #include in the source, so that the file is part of the cache key"},
    {"pch create-pch use-pch pch-dir time fdevice-time-trace", "the cache cannot follow the files that it uses"},
    {"device-debug G", "set EngineOptions::debug (--debug)"},
    {"generate-line-info lineinfo", "set EngineOptions::line_info (--line-info)"},
    {"std", "kiln's device code needs C++20, which is always on"},
    {"modify-stack-limit no-cache no-source-include", "kiln sets it"},
});

// NVRTC takes C strings, and would silently compile only what precedes a NUL.
void refuse_nul(std::string_view text, std::string_view what) {
    if (text.find('\0') == std::string_view::npos) return;
    fail(ErrorKind::argument, "{} holds a NUL byte; expected UTF-8 text, not UTF-16 or binary data", what);
}

void validate_define(const std::string& define) {
    constexpr std::string_view kIdentifier = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";
    refuse_nul(define, "a define");
    const std::string_view name = until(define, "=(");
    const bool is_name = !name.empty() && name.find_first_not_of(kIdentifier) == std::string_view::npos;
    if (!is_name || leading_number(name) || define.find_first_of("\r\n") != std::string::npos) {
        fail(ErrorKind::argument, "'{}' is not a define; expected NAME or NAME=VALUE on one line", define);
    }
}

void validate_option(std::string_view option) {
    refuse_nul(option, "an option");
    const std::size_t dashes = option.find_first_not_of('-');
    if (dashes < 1 || dashes > 2 || option.find_first_of("\r\n") != std::string_view::npos) {
        fail(ErrorKind::argument, "'{}' is not an NVRTC option; expected one such as --maxrregcount=64", option);
    }
    // A folder may follow -I with nothing between them.
    const std::string_view name = option.starts_with("-I") ? "I" : until(option.substr(dashes), "= \t");
    for (const Refusal& refusal : kRefusals) {
        if (std::ranges::count(split(refusal.names, " "), name) > 0) {
            fail(ErrorKind::argument, "the NVRTC option '{}' cannot be used: {}", option, refusal.reason);
        }
    }
}

}  // namespace

void validate(const Request& request) {
    arch_number(request.arch);
    refuse_nul(request.source, request.name);
    std::set<std::string_view> names;
    for (const Header& header : request.headers) {
        refuse_nul(header.name, "a header's name");
        refuse_nul(header.text, header.name);
        if (header.name.empty()) fail(ErrorKind::argument, "a header has no name");
        if (!names.insert(header.name).second) fail(ErrorKind::argument, "two headers are named '{}'", header.name);
    }
    for (const std::string& define : request.defines) validate_define(define);
    for (const std::string& option : request.options) validate_option(option);
}

}  // namespace kiln::detail::jit
