// A fresh process for the tests: `jit_probe CACHE_DIR` warms one kernel and says what that did to the process.
// With `serve` after it, the kernel need not be stored. `jit_probe` alone lists the NVRTC libraries that it would try.
#include "base/digest.hpp"
#include "jit/compiler.hpp"
#include "jit/search.hpp"

#include <csignal>
#include <fstream>
#include <iostream>

namespace {

namespace jit = kiln::detail::jit;

bool is_mapped(std::string_view library) {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        if (line.find(library) != std::string::npos) return true;
    }
    return false;
}

void on_signal(int /*signal*/, siginfo_t* /*info*/, void* /*context*/) {}

void build(const char* cache_dir, bool must_store) {
    struct sigaction handler = {};
    handler.sa_sigaction = on_signal;
    handler.sa_flags = SA_SIGINFO;
    sigaction(SIGINT, &handler, nullptr);

    const jit::Binary binary =
        jit::Compiler({.cache_dir = cache_dir})
            .build({.name = "probe.cu", .source = "__global__ void k(int* p) { *p = 1; }", .arch = "sm_80"},
                   {.must_store = must_store});

    sigaction(SIGINT, nullptr, &handler);
    std::cout << "image=" << kiln::detail::digest(binary.image) << "\ncached=" << binary.cached
              << "\nnvrtc_mapped=" << is_mapped("libnvrtc") << "\ndriver_mapped=" << is_mapped("libcuda.")
              << "\nhandler_kept=" << (handler.sa_sigaction == on_signal && (handler.sa_flags & SA_SIGINFO) != 0)
              << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc > 1) {
        build(argv[1], argc == 2);
    } else {
        for (const auto& library : jit::installed_nvrtcs()) std::cout << library.string() << '\n';
    }
} catch (const std::exception& error) {
    std::cout << error.what() << '\n';
    return 1;
}
