#include "fixture.hpp"

#include "base/os.hpp"
#include "jit/text.hpp"
#include "jit/upkeep.hpp"

#include <kiln/cache.hpp>

#include <fmt/core.h>

#include <cstdio>
#include <future>

using namespace kiln;
using namespace kiln::test;

namespace {

fs::path probe() {
    return detail::os::executable_path().parent_path() / "jit_probe";
}

/// What a program prints. `environment` is given to `env`, and may end in a program that runs this one.
std::string run(const std::string& environment, const fs::path& program, const std::string& arguments = "") {
    // NOLINTNEXTLINE(cert-env33-c): the test writes the whole command.
    std::FILE* pipe = popen(fmt::format("env {} '{}' {}", environment, program.string(), arguments).c_str(), "r");
    REQUIRE(pipe);
    std::string output;
    for (int c = std::fgetc(pipe); c != EOF; c = std::fgetc(pipe)) output += static_cast<char>(c);
    pclose(pipe);
    return output;
}

std::string probe_build(const fs::path& cache, const std::string& environment = "") {
    return run(environment, probe(), fmt::format("'{}'", cache.string()));
}

}  // namespace

TEST_CASE_FIXTURE(Workshop, "a miss leaves the process as it was, and a hit never maps NVRTC") {
    const std::string miss = probe_build(cache);
    CHECK(std::string(after(miss, "\n")) == "cached=0\nnvrtc_mapped=1\ndriver_mapped=0\nhandler_kept=1\n");

    const fs::path moved = folder.path() / "moved";
    fs::rename(cache, moved);
    const std::string named = fmt::format("KILN_NVRTC='{}'", compiler().status(std::nullopt).nvrtc.string());
    for (const std::string& environment : {std::string(), named, std::string("KILN_NVRTC=/absent/libnvrtc.so")}) {
        CHECK(probe_build(moved, environment) ==
              std::string(until(miss, "\n")) + "\ncached=1\nnvrtc_mapped=0\ndriver_mapped=0\nhandler_kept=1\n");
    }
    CHECK(holds(probe_build(cache, "KILN_NVRTC=/absent/libnvrtc.so"), "/absent/libnvrtc.so cannot be loaded"));
}

TEST_CASE_FIXTURE(Workshop, "16 processes on an empty cache all succeed, share the work, and leave one good entry") {
    cache = folder.path() / "共有 キャッシュ";
    std::vector<std::future<std::string>> racers(16);
    for (auto& racer : racers) racer = std::async(std::launch::async, [&] { return probe_build(cache); });
    for (auto& racer : racers) racer.wait();
    const std::string later = probe_build(cache);
    CHECK(holds(later, "cached=1"));
    int compiles = 0;
    for (auto& racer : racers) {
        const std::string output = racer.get();
        CHECK(output.starts_with(until(later, "\n")));
        if (holds(output, "cached=0")) ++compiles;
    }
    CHECK(compiles == 1);
    CHECK(entry_file().extension() == ".bin");
}

TEST_CASE_FIXTURE(Workshop, "a process that is killed at any moment costs at most a compile") {
    const std::string image(until(probe_build(folder.path() / "undisturbed"), "\n"));
    const auto check_recovery = [&] {
        CHECK(probe_build(cache).starts_with(image));
        CHECK(holds(probe_build(cache), "cached=1"));
        CHECK(holds(verify_cache({.dir = cache}), R"("damaged": [])"));
        fs::remove_all(cache);
    };
    for (const char* seconds : {"0.005", "0.02", "0.05", "0.1", "0.2"}) {
        probe_build(cache, fmt::format("timeout --foreground --signal=KILL {}", seconds));
        check_recovery();
    }

    // The limit's signal kills it in the middle of writing, with the lock held.
    CHECK(probe_build(cache, "prlimit --fsize=1000 --core=0").empty());
    const std::vector<CacheItem> remains = cache_items(cache);
    CHECK(std::ranges::count(remains, CacheItem::Kind::transient, &CacheItem::kind) == 2);
    check_recovery();
}

TEST_CASE_FIXTURE(Workshop, "a disk that fills up during a write leaves no part of an entry, and fails only warming") {
    const std::string full_disk = "--ignore-signal=XFSZ prlimit --fsize=1000";
    CHECK(holds(probe_build(cache, full_disk), "cannot write to the cache folder"));
    CHECK(holds(run(full_disk, probe(), fmt::format("'{}' serve", cache.string())), "cached=0"));
    CHECK(total_bytes(cache_items(cache)) == 0);
    CHECK(holds(probe_build(cache), "cached=0"));
}

TEST_CASE_FIXTURE(Workshop, "the environment sets layers, cache-only mode and the cap") {
    probe_build(cache);
    const fs::path top = folder.path() / "top";
    CHECK(holds(probe_build(top, "KILN_CACHE_ONLY=1"), "is not in the cache"));
    CHECK(holds(probe_build(top, fmt::format("KILN_CACHE_ONLY=1 KILN_CACHE_READ_DIRS='/absent::{}'", cache.string())),
                "cached=1"));
    CHECK_FALSE(fs::exists(top));
    CHECK(holds(probe_build(top, "KILN_CACHE_ONLY=0 KILN_CACHE_MAX_BYTES=100"), "cap of 100 bytes"));
    CHECK(holds(probe_build(top, "KILN_CACHE_ONLY=yes"), "KILN_CACHE_ONLY is 'yes'"));
    for (const char* bytes : {"0", "-1", "2G", "99999999999999999999"}) {
        CHECK(holds(probe_build(top, fmt::format("KILN_CACHE_MAX_BYTES={}", bytes)), "KILN_CACHE_MAX_BYTES is"));
    }
}

TEST_CASE_FIXTURE(Workshop, "the cache folder follows the option, then the environment") {
    const std::string root = folder.path().string();
    std::string environment = "-u KILN_CACHE_DIR -u XDG_CACHE_HOME -u HOME KILN_NVRTC='" +
                              compiler().status(std::nullopt).nvrtc.string() + "'";
    CHECK(holds(probe_build("", environment), "there is no cache folder"));
    CHECK(holds(run(environment, probe(), "'' serve"), "cached=0"));
    for (const auto& [variable, expected] :
         {std::pair("HOME", "HOME/.cache/kiln/v2"), std::pair("XDG_CACHE_HOME", "XDG_CACHE_HOME/kiln/v2"),
          std::pair("KILN_CACHE_DIR", "KILN_CACHE_DIR/v2")}) {
        environment += fmt::format(" {0}='{1}/{0}'", variable, root);
        CHECK(holds(probe_build("", environment), "cached=0"));
        CHECK(fs::exists(folder.path() / expected));
    }
    CHECK(holds(probe_build(cache, environment), "cached=0"));
}

TEST_CASE_FIXTURE(Workshop, "libraries are searched for beside the program, then in the system, conda and pip") {
    const std::vector<std::string> places = {
        "build/nvrtc/nvidia/cu13/lib/libnvrtc.so.13",
        "build/nvrtc/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
        "toolkit/lib64/libnvrtc.so.12",
        "listed/libnvrtc.so.13",
        "conda/lib/libnvrtc.so.12",
        "venv/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
        "conda/lib/python3.9/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
        "home/.local/lib/python3.11/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
    };
    for (const std::string& place : places) folder.write(place, "");
    const std::string root = fs::canonical(folder.path()).string();
    fs::create_directories(root + "/build/bin");
    fs::copy_file(probe(), root + "/build/bin/probe");

    const std::string listing = run(
        fmt::format("CUDA_HOME='{0}/toolkit' CUDA_PATH='{0}/toolkit' LD_LIBRARY_PATH=\"{0}/listed:$LD_LIBRARY_PATH\" "
                    "CONDA_PREFIX='{0}/conda' VIRTUAL_ENV='{0}/venv' HOME='{0}/home'",
                    root),
        root + "/build/bin/probe");
    std::vector<std::string> found;
    for (const std::string_view line : split(listing, "\n")) {
        if (line.starts_with(root)) found.emplace_back(line.substr(root.size() + 1));
    }
    CHECK_MESSAGE(found == places, listing);
}
