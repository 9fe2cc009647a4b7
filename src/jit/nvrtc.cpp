#include "jit/nvrtc.hpp"

#include "base/byte_order_mark.hpp"
#include "base/cuda_version.hpp"
#include "base/fail.hpp"
#include "base/os.hpp"
#include "jit/ascii_names.hpp"
#include "jit/includes.hpp"
#include "jit/resources.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace kiln::detail::jit {
namespace {

namespace fs = std::filesystem;

// NVRTC recurses deeply, and the caller's thread may have a small stack. Only the pages that it touches cost memory.
constexpr std::size_t kCompileStackBytes = std::size_t{256} << 20;

constexpr const char* kMinimalOption = "--minimal";

NvrtcTable resolve(const fs::path& file) {
    const os::Library library(file);
    if (!library.problem().empty()) fail(ErrorKind::unavailable, "cannot be loaded: {}", library.problem());
    NvrtcTable api;
#define KILN_RESOLVE(name, ...)                                             \
    api.name = reinterpret_cast<decltype(api.name)>(library.symbol(#name)); \
    if (!api.name) fail(ErrorKind::unavailable, "is not NVRTC 12.0 or later: it has no " #name);
    KILN_NVRTC_CALLS(KILN_RESOLVE)
#undef KILN_RESOLVE
    return api;
}

std::vector<std::string> all_options(const Request& request, const std::string& arch, int version) {
    std::vector<std::string> options = code_options(request);
    if (request.minimal && version < cuda_version(12, 4)) std::erase(options, kMinimalOption);
    for (const std::string& define : request.defines) options.push_back("--define-macro=" + define);
    options.push_back("--gpu-architecture=" + arch);
    for (const fs::path& folder : request.include_dirs) options.push_back("--include-path=" + os::text_of(folder));
    // This keeps the working directory out of the search, but also hides a header's neighbours from it.
    if (request.include_dirs.empty()) options.emplace_back("--no-source-include");
    options.emplace_back("--modify-stack-limit=false");
    // NVRTC's own cache calls cuInit, which spoils CUDA for forked children, and its hits have no ptxas log.
    if (version >= cuda_version(12, 9)) options.emplace_back("--no-cache");
    return options;
}

// A marked file is mended by handing it over in memory. There it has no neighbours, so the others must come along.
std::vector<Header> headers_in_memory(const Request& request) {
    std::vector<Header> headers = request.headers;
    const std::vector<IncludedFile> files = included_files(request);
    const auto marked = std::find_if(files.begin(), files.end(), [](const IncludedFile& file) {
        return without_byte_order_mark(file.text).size() != file.text.size();
    });
    if (marked == files.end()) return headers;

    std::map<std::string_view, std::string_view> texts;
    for (const IncludedFile& file : files) {
        const auto [known, is_new] = texts.emplace(file.name, file.text);
        if (is_new) headers.push_back({file.name, file.text});
        if (known->second != file.text) {
            fail(ErrorKind::compile,
                 "{} begins with a byte order mark, which NVRTC rejects and which kiln cannot drop while '{}' names "
                 "more than one file; save it as UTF-8 without the mark",
                 os::text_of(marked->path), file.name);
        }
    }
    return headers;
}

std::string fetch(void* program, int (*get_size)(void*, std::size_t*), int (*get)(void*, char*)) {
    std::size_t size = 0;
    if (get_size(program, &size) != 0 || size == 0) return {};
    std::string bytes(size, '\0');
    return get(program, bytes.data()) == 0 ? bytes : std::string();
}

}  // namespace

std::vector<std::string> code_options(const Request& request) {
    std::vector<std::string> options = {"--std=c++20", "-Xptxas=-v"};
    if (request.debug) options.emplace_back("-G");
    if (request.line_info && !request.debug) options.emplace_back("-lineinfo");  // -G has the lines already.
    if (request.minimal) options.emplace_back(kMinimalOption);
    options.insert(options.end(), request.options.begin(), request.options.end());
    return options;
}

const Nvrtc& Nvrtc::open(const fs::path& library) {
    struct Loaded {
        std::mutex mutex;
        std::map<fs::path, Nvrtc> libraries;
    };
    static Loaded& loaded = *new Loaded;  // Never destroyed, so that static destructors may still compile.

    const std::lock_guard lock(loaded.mutex);
    auto found = loaded.libraries.find(library);
    if (found == loaded.libraries.end()) found = loaded.libraries.emplace(library, Nvrtc(library)).first;
    return found->second;
}

Nvrtc::Nvrtc(const fs::path& library)
    : api_(resolve(library)), file_(os::library_of(reinterpret_cast<const void*>(api_.nvrtcVersion))) {
    int major = 0;
    int minor = 0;
    api_.nvrtcVersion(&major, &minor);
    version_ = cuda_version(major, minor);
    if (version_ < kOldestCuda) fail(ErrorKind::unavailable, "is NVRTC {}.{}; kiln needs 12.0 or later", major, minor);

    int count = 0;
    api_.nvrtcGetNumSupportedArchs(&count);
    archs_.resize(static_cast<std::size_t>(count));
    if (count == 0 || api_.nvrtcGetSupportedArchs(archs_.data()) != 0) {
        fail(ErrorKind::unavailable, "does not list its architectures");
    }
    preload_builtins();
    compile_first_program();
}

// NVRTC opens this library by bare name, which fails in a pip wheel unless it is loaded already.
void Nvrtc::preload_builtins() const {
    const char* alternative = os::text_of(file_.filename()).find(".alt.") != std::string::npos ? ".alt" : "";
    std::string version = cuda_version_text(version_);
    if (os::kIsWindows) std::erase(version, '.');
    const std::string name = os::kIsWindows ? fmt::format("nvrtc-builtins{}64_{}.dll", alternative, version)
                                            : fmt::format("libnvrtc-builtins{}.so.{}", alternative, version);
    std::error_code ignored;
    for (const fs::path& library : {file_, fs::canonical(file_, ignored)}) {
        if (os::Library(library.parent_path() / name).problem().empty()) return;
    }
}

// During its first compile NVRTC takes over SIGINT and SIGTERM, and afterwards restores them without their flags.
void Nvrtc::compile_first_program() {
    Request empty;
    empty.name = "empty.cu";
    empty.minimal = true;
    NvrtcOutput output;
    os::run_keeping_signal_handlers([&] { output = compile(empty, fmt::format("sm_{}", archs_.back())); });
    if (output.status != 0) fail(ErrorKind::unavailable, "cannot compile (error {}): {}", output.status, output.log);
    full_version_ = read_compiler_version(output.ptx);
}

NvrtcOutput Nvrtc::compile(Request request, const std::string& arch) const {
    const std::vector<Header> headers = headers_in_memory(request);
    if (os::kIsWindows) request = with_ascii_names(std::move(request));
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (const Header& header : headers) {
        names.push_back(header.name.c_str());
        texts.push_back(without_byte_order_mark(header.text).data());
    }
    const std::vector<std::string> options = all_options(request, arch, version_);
    std::vector<const char*> arguments;
    arguments.reserve(options.size());
    for (const std::string& option : options) arguments.push_back(option.c_str());

    NvrtcOutput output;
    void* program = nullptr;
    output.status =
        api_.nvrtcCreateProgram(&program, without_byte_order_mark(request.source).data(), request.name.c_str(),
                                static_cast<int>(names.size()), texts.data(), names.data());
    if (output.status != 0) return output;
    const std::unique_ptr<void*, int (*)(void**)> owner(&program, api_.nvrtcDestroyProgram);

    os::run_with_stack(kCompileStackBytes, [&] {
        output.status = api_.nvrtcCompileProgram(program, static_cast<int>(arguments.size()), arguments.data());
    });
    output.log = fetch(program, api_.nvrtcGetProgramLogSize, api_.nvrtcGetProgramLog);
    std::erase(output.log, '\0');  // An error from ptxas comes after a NUL in the middle of the log.
    if (os::kIsWindows && output.log.find("open source file") != std::string::npos) output.log += kAsciiNamesNote;
    if (output.status != 0) return output;
    output.ptx = fetch(program, api_.nvrtcGetPTXSize, api_.nvrtcGetPTX);
    output.cubin = fetch(program, api_.nvrtcGetCUBINSize, api_.nvrtcGetCUBIN);
    return output;
}

}  // namespace kiln::detail::jit
