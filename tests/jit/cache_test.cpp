#include "fixture.hpp"

#include "jit/files.hpp"
#include "jit/search.hpp"

#include <set>

using namespace kiln;
using namespace kiln::test;

TEST_CASE_FIXTURE(Workshop, "no truncated or altered entry is read") {
    build();
    const fs::path file = entry_file();
    const std::string good = read_file(file).value_or("");
    const auto is_read = [&](const std::string& bytes) {
        folder.write(file, bytes);
        return !Cache(cache).find(key()).empty();
    };
    REQUIRE(is_read(good));
    CHECK_FALSE(is_read(good + "x"));
    CHECK_FALSE(is_read(good.substr(0, good.size() - 1)));
    for (std::size_t at = 0; at < good.size(); at += at < 200 ? 1 : 61) {
        CAPTURE(at);
        std::string altered = good;
        altered[at] ^= 1;
        CHECK_FALSE(is_read(altered));
        CHECK_FALSE(is_read(good.substr(0, at)));
    }
}

TEST_CASE_FIXTURE(Workshop, "a damaged entry is a miss, and is replaced") {
    const Binary first = build();
    fs::resize_file(entry_file(), 500);
    CHECK_FALSE(build().cached);
    const Binary healed = build();
    CHECK(healed.cached);
    CHECK((healed.image == first.image));
    CHECK(fs::file_size(entry_file()) > first.image.size());
    CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(Workshop, "an entry under another request's name is a miss") {
    build();
    const fs::path original = entry_file().parent_path();
    request.defines = {"OTHER"};
    fs::rename(original, original.parent_path() / key());
    CHECK_FALSE(build().cached);
}

TEST_CASE_FIXTURE(Workshop, "an entry with a good checksum and an impossible field is a miss") {
    const fs::path file = plant();
    const Entry good = read_entry(file).value();
    for (const char* nvrtc : {"../beside", "/elsewhere", ""}) {
        Entry entry = good;
        entry.nvrtc = nvrtc;
        CHECK_FALSE(read_entry(folder.write(file, encode(entry))));
    }
    for (const int fit : {-1, 0, 4}) CHECK_FALSE(read_entry(plant("planted", 12000, static_cast<Fit>(fit))));
}

TEST_CASE_FIXTURE(Workshop, "everything that shapes the code changes the key") {
    std::set<std::string> keys;
    const auto is_new = [&](const auto& /*change*/) { return keys.insert(key()).second; };
    REQUIRE(is_new(request));
    CHECK(is_new(request.source += "\n# include \"../outside.h\"\n"));
    CHECK(is_new(request.arch = "sm_90"));
    CHECK(is_new(request.arch = "sm_90a"));
    CHECK(is_new(request.minimal = true));
    CHECK(is_new(request.line_info = true));
    CHECK(is_new(request.name = "profiled.cu"));
    CHECK(is_new(request.debug = true));
    CHECK(is_new(request.options = {"--use_fast_math"}));
    CHECK(is_new(request.options = {"--ftz=true"}));
    CHECK(is_new(request.name = "debugged.cu"));
    CHECK(is_new(request.defines = {"A", "B"}));
    CHECK(is_new(request.defines = {"AB"}));
    CHECK(is_new(request.defines = {"AB=1"}));
    CHECK(is_new(request.headers = {{"a", "bc"}}));
    CHECK(is_new(request.headers = {{"ab", "c"}}));
    CHECK(is_new(request.headers = {{"ab", "d"}}));
    CHECK(is_new(request.headers = {{"ac", "d"}}));

    CHECK(is_new(request.include_dirs = {folder.write("one/sub/a.h", "1").parent_path().parent_path()}));
    CHECK(is_new(folder.write("one/sub/a.h", "2")));
    fs::rename(folder.path() / "one/sub", folder.path() / "one/moved");
    CHECK(is_new(request));
    CHECK(is_new(request.include_dirs.emplace_back(folder.write("two/b.h", "").parent_path())));
    CHECK(is_new(request.include_dirs = {request.include_dirs[1], request.include_dirs[0]}));
    CHECK(is_new(folder.write("outside.h", "#include \"outside.h\"\n#include \"further.h\"")));
    CHECK(is_new(folder.write("further.h", "1")));
    CHECK(is_new(folder.write("further.h", "2")));
    CHECK(is_new(request.include_id = "1"));
    CHECK(is_new(request.include_id = "2"));
}

TEST_CASE_FIXTURE(Workshop, "the key does not depend on where things are") {
    request.source = "#include \"a.h\"\n";
    request.include_dirs = {folder.write("here/a.h", "// same").parent_path()};
    const std::string first = key();

    request.name = "elsewhere/renamed.cu";
    request.include_dirs = {folder.write("over/there/a.h", "// same").parent_path() / ""};
    folder.write("over/there/.git/index", "hidden");
    cache = folder.write("over/there/cache/entry", "in the folder").parent_path();
    CHECK(key() == first);
}

TEST_CASE_FIXTURE(Workshop, "an unwritable cache is one warning, or an error when warming") {
    cache = folder.write("file", "") / "cache";
    const Compiler one = compiler();
    CHECK_FALSE(one.build(request).cached);
    CHECK(one.build(request).cached);
    request.arch = "sm_86";
    CHECK_FALSE(one.build(request).cached);
    REQUIRE(warnings.size() == 1);
    CHECK(holds(warnings[0], cache.string()));

    check_failure(ErrorKind::io, {cache.string()}, [&] { (void)one.build(request, {.must_store = true}); });
    CHECK(holds(one.status(std::nullopt).cache_problem, "KILN_CACHE_DIR"));
}

TEST_CASE_FIXTURE(Workshop, "another compiler's entry serves if the driver can load it") {
    plant("twelve", 12090);
    plant("thirteen", 13000);
    const Compiler without_nvrtc = compiler(folder.path() / "absent.so");
    CHECK(without_nvrtc.build(request).image == "thirteen");
    CHECK(without_nvrtc.build(request, {.driver_version = 13000}).image == "thirteen");
    CHECK(without_nvrtc.build(request, {.driver_version = 12020}).image == "twelve");
}

TEST_CASE_FIXTURE(Workshop, "a named compiler accepts only its own entry, which is preferred afterwards") {
    plant("future", 99000);
    const Binary own = compiler(compiler().status(std::nullopt).nvrtc).build(request);
    CHECK_FALSE(own.cached);
    CHECK((build().image == own.image));
}

TEST_CASE_FIXTURE(Workshop, "a stand-in serves only until a compiler appears that might do better") {
    plant("old", 12000, Fit::ptx);
    CHECK(compiler(folder.path() / "absent.so").build(request).image == "old");
    CHECK_FALSE(build().cached);
    CHECK(build().arch == "sm_80");
}

TEST_CASE_FIXTURE(Workshop, "a compiler is identified by its build, not by its path or size") {
    // An ELF header, one program header for a note, and the note.
    std::string library(64 + 56, '\0');
    library[32] = 64;
    library[56] = 1;
    library[64] = 4;
    library[64 + 8] = 120;
    library[64 + 32] = 7;
    const auto identity = nvrtc_identity(folder.write("a.so", library + "build 1"));
    CHECK((identity == nvrtc_identity(folder.write("copy/b.so", library + "build 1"))));
    CHECK((identity != nvrtc_identity(folder.write("c.so", library + "build 2"))));
}
