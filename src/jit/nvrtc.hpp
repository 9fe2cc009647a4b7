// One NVRTC library, opened at run time.
#pragma once

#include "jit/compiler.hpp"

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

// The calls that kiln makes, with their parameters. Each returns an `nvrtcResult`. A test compares them with nvrtc.h.
#define KILN_NVRTC_CALLS(X)                                                                              \
    X(nvrtcVersion, int*, int*)                                                                          \
    X(nvrtcGetNumSupportedArchs, int*)                                                                   \
    X(nvrtcGetSupportedArchs, int*)                                                                      \
    X(nvrtcCreateProgram, void**, const char*, const char*, int, const char* const*, const char* const*) \
    X(nvrtcDestroyProgram, void**)                                                                       \
    X(nvrtcCompileProgram, void*, int, const char* const*)                                               \
    X(nvrtcGetProgramLogSize, void*, std::size_t*)                                                       \
    X(nvrtcGetProgramLog, void*, char*)                                                                  \
    X(nvrtcGetPTXSize, void*, std::size_t*)                                                              \
    X(nvrtcGetPTX, void*, char*)                                                                         \
    X(nvrtcGetCUBINSize, void*, std::size_t*)                                                            \
    X(nvrtcGetCUBIN, void*, char*)

namespace kiln::detail::jit {

struct NvrtcTable {
#define KILN_MEMBER(name, ...) int (*name)(__VA_ARGS__) = nullptr;
    KILN_NVRTC_CALLS(KILN_MEMBER)
#undef KILN_MEMBER
};

struct NvrtcOutput {
    int status = 0;  ///< An `nvrtcResult`.
    std::string log;
    std::string ptx;
    std::string cubin;

    [[nodiscard]] bool succeeded() const { return status == 0 && !cubin.empty(); }
};

/// The options that shape a request's code, apart from its target, defines and include folders.
std::vector<std::string> code_options(const Request& request);

/// Thread-safe.
class Nvrtc {
public:
    /// Loads a library once in a process, and proves that it compiles. Throws `ErrorKind::unavailable`.
    static const Nvrtc& open(const std::filesystem::path& library);

    [[nodiscard]] const std::filesystem::path& file() const { return file_; }
    [[nodiscard]] int version() const { return version_; }
    [[nodiscard]] const std::string& full_version() const { return full_version_; }
    [[nodiscard]] const std::vector<int>& archs() const { return archs_; }

    /// Compiles for `arch`, which may differ from the request's.
    [[nodiscard]] NvrtcOutput compile(Request request, const std::string& arch) const;

private:
    explicit Nvrtc(const std::filesystem::path& library);
    void preload_builtins() const;
    void compile_first_program();

    NvrtcTable api_;
    std::filesystem::path file_;
    int version_ = 0;
    std::string full_version_;
    std::vector<int> archs_;
};

}  // namespace kiln::detail::jit
