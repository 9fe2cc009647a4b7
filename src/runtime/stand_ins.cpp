#include "runtime/stand_ins.hpp"

#include "base/cuda_version.hpp"
#include "base/fail.hpp"
#include "jit/target.hpp"

#include <optional>

namespace kiln::detail {
namespace {

/// Every other architecture, the best first.
std::vector<Architecture> others_than(const Architecture& own) {
    std::vector<Architecture> all(known_architectures().rbegin(), known_architectures().rend());
    all.insert(all.end(), portable_architectures().rbegin(), portable_architectures().rend());
    std::erase_if(all, [&](const Architecture& other) { return other.target() == own.target(); });
    return all;
}

/// Nothing unless all of it is stored, whether or not this driver can load it.
std::optional<Code> stored_code(const jit::Compiler& compiler, const CodeFor& code_for, const Architecture& other) {
    try {
        Code code = code_for(other);
        if (compiler.holds(code.requests, {})) return code;
    } catch (const Error& error) {
        if (error.kind() == ErrorKind::io) throw;  // The rest say that it has no such code, as sm_75 has no bf16.
    }
    return std::nullopt;
}

/// Why stored code is of no use here. Empty if it is.
std::string obstacle(const jit::Compiler& compiler, const cuda::Properties& gpu, const Architecture& other,
                     const Code& code) {
    if (std::string problem = jit::running_problem(other.target(), gpu.compute_capability); !problem.empty())
        return problem;
    if (code.shared_bytes > gpu.max_shared_bytes) {
        return fmt::format("its plan needs {} bytes of shared memory for a block, and this GPU has {}",
                           code.shared_bytes, gpu.max_shared_bytes);
    }
    if (compiler.holds(code.requests, {.driver_version = gpu.driver_version})) return {};
    return fmt::format(
        "the NVRTC that built it is too new for the driver, which supports CUDA {}; update the driver, or warm with an "
        "NVRTC no newer than that",
        cuda_version_text(gpu.driver_version));
}

std::string why_none_serves(const jit::Compiler& compiler, const cuda::Properties& gpu, const CodeFor& code_for) {
    const Architecture own = architecture_of(gpu.compute_capability);
    std::string reasons;
    for (const Architecture& other : others_than(own)) {
        if (const std::optional<Code> code = stored_code(compiler, code_for, other))
            reasons += fmt::format("\n  {}: {}", other.name(), obstacle(compiler, gpu, other, *code));
    }
    if (reasons.empty()) return {};
    return fmt::format("It is stored for other architectures, but none of those serves this GPU:{}\nWarm it for {}{}.",
                       reasons, own.name(), own.compute_capability < 80 ? "" : ", or for compute_80, which is PTX");
}

}  // namespace

Choice choose_architecture(const jit::Compiler& compiler, const cuda::Properties& gpu, const Code& own_code,
                           CodeFor others) {
    const Architecture own = architecture_of(gpu.compute_capability);
    const jit::BuildOptions here{.driver_version = gpu.driver_version};
    if (compiler.holds(own_code.requests, here)) return {own};
    for (const Architecture& other : others_than(own)) {
        if (!jit::running_problem(other.target(), gpu.compute_capability).empty()) continue;
        const std::optional<Code> code = stored_code(compiler, others, other);
        // NVRTC is asked last, as that loads it.
        if (code && obstacle(compiler, gpu, other, *code).empty())
            return {compiler.can_compile(own.target(), here) ? own : other};
    }
    return {own, [&compiler, gpu, others = std::move(others)] { return why_none_serves(compiler, gpu, others); }};
}

}  // namespace kiln::detail
