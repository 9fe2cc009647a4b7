#include "fixture.hpp"

#include "base/cuda_version.hpp"
#include "jit/files.hpp"
#include "jit/resources.hpp"
#include "jit/text.hpp"

#include <future>
#include <set>
#include <thread>
#include <utility>

using namespace kiln;
using namespace kiln::test;

TEST_CASE_FIXTURE(Workshop, "a build gives a cubin and each kernel's resources, compiled or cached") {
    request.source = R"(
        struct alignas(16) Wide { double a; char b[9]; };
        __device__ __noinline__ float twice(float x) { return 2 * x; }
        extern "C" __global__ void idle() {}
        extern "C" __global__ void idle_hands(float* p, const __grid_constant__ Wide w, bool flag, short i, double d) {
            __shared__ float tile[64];
            volatile float local[500];
            local[i] = p[1];
            tile[threadIdx.x] = twice(local[w.b[0]]);
            __syncthreads();
            *p = tile[i];
        })";
    SUBCASE("release") {}
    SUBCASE("debug") {
        request.debug = true;
    }
    SUBCASE("line info") {
        request.line_info = true;
    }

    for (const bool cached : {false, true}) {
        const Binary binary = build();
        CHECK(binary.cached == cached);
        CHECK(binary.image.starts_with("\177ELF"));
        CHECK(holds(binary.image, ".debug_line") == (request.debug || request.line_info));
        if (!request.line_info) CHECK(holds(binary.image, ".debug_info") == request.debug);
        CHECK(binary.arch == "sm_80");
        CHECK(split(binary.compiler, ".").size() == 3);
        CHECK(holds(binary.log, "ptxas"));
        REQUIRE(binary.kernels.size() == 2);
        for (const KernelResources& kernel : binary.kernels) {
            const bool busy = kernel.name == "idle_hands";
            CHECK(kernel.parameter_bytes == (busy ? std::vector{8, 32, 1, 2, 8} : std::vector<int>()));
            CHECK(kernel.static_shared_bytes == (busy ? 256 : 0));
            CHECK((kernel.stack_bytes >= 2000) == busy);
            CHECK(kernel.registers > 0);
        }
    }
    REQUIRE(notes.size() == 2);
    CHECK(notes[0].starts_with("compiled fill.cu for sm_80"));
    CHECK(notes[1].starts_with("cache hit: fill.cu for sm_80"));
    CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(Workshop, "a minimal request goes without the runtime's types, where NVRTC can leave them out") {
    request.minimal = true;
    const Binary binary = build();
    const auto version = split(binary.compiler, ".");
    const bool can = detail::cuda_version(leading_number(version[0]).value(), leading_number(version[1]).value()) >=
                     detail::cuda_version(12, 4);
    request.source += "cudaError_t __device__ status;";
    if (can) check_failure(ErrorKind::compile, {"cudaError_t"}, [&] { build(); });
    request.minimal = !can;
    CHECK(build().kernels.size() == 1);
}

TEST_CASE("spills count stores and loads, and only the kernel's own") {
    const auto kernels = read_resources(".visible .entry k(\n\t.param .u64 .ptr .align 1 k_param_0\n)\n{\n}",
                                        "ptxas info    : Function properties for k\n"
                                        "    40 bytes stack frame, 12 bytes spill stores, 20 bytes spill loads\n"
                                        "ptxas info    : Used 255 registers, used 1 barriers\n"
                                        "ptxas info    : Function properties for other\n"
                                        "ptxas info    : Used 8 registers, 64 bytes smem\n");
    REQUIRE(kernels.size() == 1);
    CHECK(kernels[0].registers == 255);
    CHECK(kernels[0].stack_bytes == 40);
    CHECK(kernels[0].spill_bytes == 32);
    CHECK(kernels[0].static_shared_bytes == 0);
    CHECK(kernels[0].parameter_bytes == std::vector{8});
}

TEST_CASE_FIXTURE(Workshop, "a GPU newer than NVRTC gets PTX, and a warning") {
    request.arch = "sm_990";
    for (const bool cached : {false, true}) {
        const Binary binary = build();
        CHECK(binary.cached == cached);
        CHECK(binary.arch.starts_with("compute_"));
        CHECK(holds(binary.image, ".entry fill"));
        CHECK(binary.kernels.at(0).registers > 0);
        CHECK(holds(warnings.at(cached ? 1 : 0), "PTX for " + binary.arch));
    }
}

TEST_CASE_FIXTURE(Workshop, "a compile error has the whole log and the saved source") {
    std::string_view last_words;
    SUBCASE("from the front end") {
        request.source = "int a = first_unknown;\nint b = last_unknown;";
        last_words = "last_unknown";
    }
    SUBCASE("from ptxas, after its report on a good kernel") {
        request.source +=
            "extern \"C\" __global__ void big(char* p) { __shared__ volatile char s[99999]; *p = s[*p]; }";
        last_words = "too much shared data";
    }
    SUBCASE("with no cache to save it in") {
        cache = folder.write("file", "") / "cache";
        request.source = "int a = unknown;";
        last_words = "unknown";
    }
    const std::string message = check_failure(ErrorKind::compile, {"fill.cu", last_words}, [&] { build(); });
    const fs::path saved = detail::os::path_of(after(message, "The source is in "));
    CHECK(read_file(saved).value_or("") == request.source);
    fs::remove(saved);
}

TEST_CASE_FIXTURE(Workshop, "defines, headers and include folders reach the compiler") {
    std::string mark;
    SUBCASE("clean files") {}
    SUBCASE("files with a byte order mark") {
        mark = "\xEF\xBB\xBF";
    }
    folder.write("my headers/lib/outer.h", mark + "#include \"inner.h\"\r\n");
    folder.write("my headers/lib/inner.h", mark + "constexpr int inner = 3;\r\n");
    request.include_dirs = {folder.path() / "my headers"};
    request.headers = {{"given/header.cuh", mark + "constexpr int given = 4;"}};
    request.defines = {"FLAG", "PAIR=5, 6"};
    request.source = mark + "#include <lib/outer.h>\n#include \"given/header.cuh\"\nconstexpr int pair[] = {PAIR};\n" +
                     "static_assert(inner == 3 && given == 4 && FLAG && pair[1] == 6);\n" + request.source;
    CHECK(build().kernels.size() == 1);
}

TEST_CASE_FIXTURE(Workshop, "a source and its include folders may be named in any script") {
    request.include_dirs = {folder.write(detail::os::path_of("Zoë/模型/a.h"), "constexpr int a = 1;").parent_path()};
    request.name = "сеть.cu";
    request.source = "#include <a.h>\nstatic_assert(a == 1);\n" + request.source;
    CHECK(build().kernels.size() == 1);
    request.source += "\nwrong;";
    check_failure(ErrorKind::compile, {"сеть.cu(4): error"}, [&] { build(); });
}

TEST_CASE_FIXTURE(Workshop, "options reach the compiler") {
    request.source = "int unmarked() { return 1; } __global__ void k(int* p) { *p = unmarked(); }";
    check_failure(ErrorKind::compile, {"host function"}, [&] { build(); });
    request.options = {"--device-as-default-execution-space"};
    CHECK(build().kernels.size() == 1);
    request.options = {"--no-such-option"};
    check_failure(ErrorKind::compile, {"--no-such-option"}, [&] { build(); });
}

TEST_CASE_FIXTURE(Workshop, "with an include id, a hit needs no folders") {
    request.source = "#include <a.h>\n" + request.source;
    request.include_dirs = {folder.write("include/a.h", "// one").parent_path()};
    request.include_id = "release 1";
    CHECK_FALSE(build().cached);
    fs::remove_all(request.include_dirs[0]);
    CHECK(build().cached);
    request.include_dirs.clear();
    CHECK(build().cached);
}

TEST_CASE_FIXTURE(Workshop, "a marked header among ambiguous names is refused by name") {
    folder.write("a/same.h", "\xEF\xBB\xBF// one");
    folder.write("b/same.h", "// another");
    request.include_dirs = {folder.path() / "a", folder.path() / "b"};
    request.source = "#include \"same.h\"\n";
    check_failure(ErrorKind::compile, {(fs::path("a") / "same.h").string(), "byte order mark"}, [&] { build(); });
}

TEST_CASE_FIXTURE(Workshop, "a file beside the source is found only along with include folders, and is then keyed") {
    folder.write("stray.h", "// first");
    request.name = (folder.path() / "fill.cu").string();
    request.source = "#include \"stray.h\"\n";
    check_failure(ErrorKind::compile, {"stray.h"}, [&] { build(); });

    request.include_dirs = {folder.write("include/other.h", "").parent_path()};
    CHECK_FALSE(build().cached);
    folder.write("stray.h", "// second");
    CHECK_FALSE(build().cached);
}

TEST_CASE_FIXTURE(Workshop, "a malformed request is refused by its cause") {
    const auto refused = [&](ErrorKind kind, std::string_view phrase) {
        check_failure(kind, {phrase}, [&] { build(); });
    };
    SUBCASE("a NUL") {
        request.source += std::string("\0 lost", 6);
        refused(ErrorKind::argument, "NUL");
    }
    SUBCASE("defines") {
        for (const char* define : {"", "=1", "-DA", "1A", "A B", "A=1\nint b;"}) {
            request.defines = {define};
            refused(ErrorKind::argument, "is not a define");
        }
    }
    SUBCASE("options that are none") {
        for (const char* option : {"", "-", "--", "use_fast_math", " -I.", "@file", "-w\n-I."}) {
            request.options = {option};
            refused(ErrorKind::argument, "is not an NVRTC option");
        }
    }
    SUBCASE("options that defeat kiln or the key") {
        for (const char* option : {"-arch=sm_86", "--gpu-architecture sm_86", "-rdc=true", "-dc", "-dlto", "-I.",
                                   "-I .", "--include-path=.", "-include a.h", "--pre-include=a.h", "--pch", "-G"}) {
            request.options = {"--use_fast_math", option};
            refused(ErrorKind::argument, std::string(option) + "' cannot be used");
        }
    }
    SUBCASE("two headers of one name") {
        request.headers = {{"a.h", "// one"}, {"a.h", "// another"}};
        refused(ErrorKind::argument, "two headers");
    }
    SUBCASE("a missing folder") {
        request.include_dirs = {folder.path() / "absent"};
        refused(ErrorKind::io, "absent");
    }
}

TEST_CASE_FIXTURE(Workshop, "several requests come back in order, and one that fails loses none of the others") {
    std::vector<Request> requests(3, request);
    for (std::size_t i = 0; i < requests.size(); ++i) requests[i].defines = {"fill=fill" + std::to_string(i)};
    const std::string right = std::exchange(requests[1].source, "wrong");
    check_failure(ErrorKind::compile, {"fill.cu"}, [&] { (void)compiler().build_all(requests); });

    requests[1].source = right;
    std::set<std::thread::id> logging;
    const Compiler logged(
        {.cache_dir = cache, .log = [&](LogLevel, std::string_view) { logging.insert(std::this_thread::get_id()); }});
    const std::vector<Binary> binaries = logged.build_all(requests);
    for (std::size_t i = 0; i < requests.size(); ++i) {
        CHECK(binaries.at(i).kernels.at(0).name == "fill" + std::to_string(i));
        CHECK(binaries.at(i).cached == (i != 1));
    }
    CHECK(logging == std::set{std::this_thread::get_id()});
}

TEST_CASE_FIXTURE(Workshop, "threads share a compiler") {
    const Compiler shared({.cache_dir = cache});
    std::vector<std::future<Binary>> builds;
    for (int i = 0; i < 6; ++i) {
        Request own = request;
        own.defines = {"fill=fill" + std::to_string(i % 3)};
        builds.push_back(std::async(std::launch::async, [&shared, own] { return shared.build(own); }));
    }
    for (std::size_t i = 0; i < 3; ++i) {
        const Binary binary = builds[i].get();
        CHECK(binary.kernels.at(0).name == "fill" + std::to_string(i));
        CHECK((binary.image == builds[i + 3].get().image));
    }
}

TEST_CASE_FIXTURE(Workshop, "a named NVRTC that fails is an error, though another is installed") {
    const CompilerStatus installed = compiler().status(std::nullopt);
    REQUIRE(installed.nvrtc_problem == "");
    CHECK(installed.nvrtc_version == build().compiler);
    fs::remove_all(cache);

    for (const fs::path& named : {folder.path() / "absent.so", folder.write("text.so", "not a library")}) {
        check_failure(ErrorKind::unavailable, {named.string(), "KILN_NVRTC"},
                      [&] { (void)compiler(named).build(request); });
        CHECK(holds(compiler(named).status(std::nullopt).nvrtc_problem, named.string()));
    }
    check_failure(ErrorKind::unavailable, {"too new for the driver", "11.8"},
                  [&] { build({.driver_version = 11080}); });
}
