// Layers, cache-only mode, the cap and upkeep.
#include "fixture.hpp"

#include "jit/files.hpp"
#include "jit/upkeep.hpp"

#include <kiln/cache.hpp>

#include <nlohmann/json.hpp>

#include <map>

using namespace kiln;
using namespace kiln::test;

namespace {

void age(const fs::path& file, int hours) {
    fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(hours));
}

std::string in_json(const fs::path& path) {
    return nlohmann::json(detail::os::text_of(path)).dump();
}

std::map<fs::path, fs::file_time_type> times_below(const fs::path& folder) {
    std::map<fs::path, fs::file_time_type> times;
    for (const auto& item : fs::recursive_directory_iterator(folder)) times[item] = item.last_write_time();
    return times;
}

}  // namespace

TEST_CASE_FIXTURE(Workshop, "a miss in cache-only mode says what differed") {
    request.defines = {"KEPT", "N=1"};
    request.headers = {{"same.cuh", ""}, {"mlp.cuh", "// old"}};
    request.include_dirs = {folder.write("include/a.h", "// old").parent_path()};
    const fs::path file = plant("13.0.88", 13000);
    settings.cache_only = true;
    REQUIRE(build().cached);

    BuildOptions options;
    const auto expect = [&](const auto& /*change*/, std::string_view ending) {
        const std::string message =
            check_failure(ErrorKind::unavailable, {"cache-only", cache.string()}, [&] { build(options); });
        CHECK_MESSAGE(message.ends_with(ending), message);
    };
    const Request warmed = request;
    const auto with = [&]() -> Request& { return request = warmed; };
    expect(with().arch = "sm_90a", "fill.cu differs in architecture (cached: sm_80; wanted: sm_90a)");
    expect(with().source += " ", "differs in source");
    expect(with().defines[1] = "N=2", "differs in defines (cached: N=1; wanted: N=2)");
    expect(with().defines = {"N=1", "KEPT"}, "differs in the order of its defines");
    expect(with().debug = true, "differs in options (cached: none; wanted: -G)");
    expect(with().headers[1].text = "// new", "differs in headers (mlp.cuh; kiln's own change with its release)");
    expect(with().include_id = "7", "differs in include id (cached: none; wanted: 7)");

    options.driver_version = 12040;
    expect(with(), "the driver is too old: it supports CUDA 12.4. Warm with an NVRTC no newer than that");
    options = {};
    expect(folder.write("include/a.h", "// new"), "differs in the contents of its include folders");
    folder.write("include/a.h", "// old");
    fs::resize_file(file, 100);
    expect(request, file.string() + " is damaged or unreadable");
}

TEST_CASE_FIXTURE(Workshop, "the nearest entries come first, also when a miss finds no NVRTC") {
    const Request wanted = request;
    request.arch = "sm_86";
    plant();
    request.defines = {"FAR"};
    plant();
    request = {.name = "unrelated.cu", .source = "", .arch = wanted.arch};
    plant();
    const std::string message = check_failure(ErrorKind::unavailable, {"absent.so", "entries: 3", "FAR"},
                                              [&] { (void)compiler(folder.path() / "absent.so").build(wanted); });
    CHECK(holds(message, "The nearest:\n  fill.cu differs in architecture (cached: sm_86; wanted: sm_80)\n"));
    CHECK_FALSE(holds(message, "unrelated.cu"));
}

TEST_CASE_FIXTURE(Workshop, "cache-only mode takes an entry that a local compiler would replace") {
    plant("old", 12000, Fit::ptx);
    const fs::path local = compiler().status(std::nullopt).nvrtc;
    settings.cache_only = true;
    CHECK(compiler(local).build(request).image == "old");
}

TEST_CASE_FIXTURE(Workshop, "layers are read and never written, and warming copies from them") {
    const fs::path lower = folder.path() / "layers/下の層";
    settings.cache_read_dirs = {folder.path() / "absent", folder.path() / "layers/one", lower};
    for (const char* layer : {"one", "下の層"}) {
        cache = folder.path() / "layers" / layer;
        request.defines = {std::string("LAYER=") + layer};
        age(plant(layer), 5);
    }
    const auto before = times_below(folder.path() / "layers");

    cache = folder.path() / "top";
    // A compiler that is named, as by KILN_NVRTC, would accept only its own entries.
    const Compiler without_nvrtc = compiler(folder.path() / "absent.so");
    CHECK(without_nvrtc.build(request).image == "下の層");
    request.defines = {"LAYER=one"};
    CHECK(without_nvrtc.build(request).image == "one");
    CHECK_FALSE(fs::exists(cache));
    CHECK(without_nvrtc.build(request, {.must_store = true}).cached);
    request.defines = {"NEW"};
    CHECK_FALSE(build().cached);
    CHECK((times_below(folder.path() / "layers") == before));

    settings = {.cache_only = true};
    CHECK(build().cached);
    request.defines = {"LAYER=one"};
    CHECK(build().image == "one");
}

TEST_CASE_FIXTURE(Workshop, "the cap evicts the least recently used") {
    std::vector<fs::path> files;
    for (int i = 0; i < 3; ++i) {
        request.defines = {"N=" + std::to_string(i)};
        build();
        age(files.emplace_back(Cache(cache).files(key()).at(0)), 10 - i);
    }
    settings.cache_max_bytes = fs::file_size(files[0]) * 7 / 2;
    request.defines = {"N=0"};
    CHECK(build().cached);
    request.defines = {"N=3"};
    CHECK_FALSE(build().cached);
    CHECK(build().cached);
    CHECK(fs::exists(files[0]));
    CHECK_FALSE(fs::exists(files[1].parent_path()));
    CHECK(fs::exists(files[2]));
}

TEST_CASE_FIXTURE(Workshop, "warming fails rather than evict what it has warmed") {
    build();
    settings.cache_max_bytes = fs::file_size(entry_file()) * 3 / 2;
    const Compiler warmer = compiler();
    CHECK(warmer.build(request, {.must_store = true}).cached);
    age(entry_file(), 1);
    request.arch = "sm_86";
    check_failure(ErrorKind::io, {"cap", "KILN_CACHE_MAX_BYTES"},
                  [&] { (void)warmer.build(request, {.must_store = true}); });
}

TEST_CASE_FIXTURE(Workshop, "a write sweeps what dead processes left, and spares a live one's draft") {
    const fs::path home = cache / kFormatFolder;
    const std::string other(32, 'a');
    const fs::path live = folder.write(home / other / "0123456789abcdef.tmp", "");
    const std::vector dead = {folder.write(home / other / "fedcba9876543210.tmp", ""),
                              folder.write(home / (other + ".lock"), "")};
    for (const fs::path& file : dead) age(file, 2);
    build();
    CHECK(fs::exists(live));
    for (const fs::path& file : dead) CHECK_FALSE(fs::exists(file));
}

TEST_CASE_FIXTURE(Workshop, "upkeep deletes only kiln's own files") {
    const fs::path good = plant("good");
    const fs::path damaged = plant("damaged");
    fs::resize_file(damaged, 10);
    const fs::path home = cache / kFormatFolder;
    const std::string hash(32, 'b');
    const fs::path older = folder.write(cache / "v1" / hash / (hash + ".bin"), "another release's");
    const fs::path rejected = Cache(cache).save_rejected(hash, request);

    const std::vector others = {folder.write(cache / "notes.txt", "mine"),
                                folder.write(cache / (hash + ".bin"), "mine"),
                                folder.write(cache / "videos" / hash / (hash + ".bin"), "mine"),
                                folder.write(home / "model.bin", "mine"),
                                folder.write(home / "rejected/mine/source.cu", "mine"),
                                folder.write(good.parent_path() / "weights.bin", "mine"),
                                folder.write(good.parent_path() / "download.tmp", "mine"),
                                folder.write("outside/" + hash + ".bin", "mine")};
    if (!detail::os::kIsWindows) {  // mingw's standard library makes no links.
        fs::create_directory_symlink(others.back().parent_path(), home / hash);
        fs::create_directory_symlink(cache / "videos", cache / "v7");
    }
    for (const fs::path& file : others) age(file, 100);

    const std::string verdict = verify_cache({.dir = cache});
    CHECK(holds(verdict, R"("good": 1)"));
    CHECK(holds(verdict, in_json(damaged)));
    CHECK(holds(prune_cache({.dir = cache}), R"("removed": 1,)"));
    CHECK_FALSE(fs::exists(damaged));
    CHECK(holds(list_cache({.dir = cache}), in_json(good)));

    SUBCASE("clear") {
        clear_cache({.dir = cache});
    }
    SUBCASE("prune to nothing") {
        prune_cache({.dir = cache, .max_bytes = 1});
    }
    for (const fs::path& file : {good, older, rejected}) CHECK_FALSE(fs::exists(file));
    for (const fs::path& file : others) CHECK(read_file(file).value_or("") == "mine");
}
