// Who may read what the cache holds, and whose entries are run.
#include "fixture.hpp"

#include "jit/text.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <utility>

using namespace kiln;
using namespace kiln::test;

namespace {

int mode_of(const fs::path& path) {
    return static_cast<int>(fs::status(path).permissions());
}

void set_mode(const fs::path& path, int mode) {
    fs::permissions(path, static_cast<fs::perms>(mode));
}

/// Planted entries serve, as the compiler that is named does not exist.
struct Planted : Workshop {
    fs::path file = plant();
    fs::path no_nvrtc = folder.path() / "absent.so";

    bool serves() { return compiler(no_nvrtc).build(request).image == "planted"; }

    void check_distrusted(const std::string& reason) {
        check_failure(ErrorKind::unavailable, {"not trusted", reason}, [&] { serves(); });
    }
};

}  // namespace

TEST_CASE_FIXTURE(Planted, "an entry is not used if any user can write to it or to a folder around it") {
    for (fs::path path = file; path != folder.path(); path = path.parent_path()) {
        set_mode(path, 01777);
        check_distrusted("any user can write to " + path.string());
        set_mode(path, 0775);
        CHECK(serves());
    }
}

TEST_CASE_FIXTURE(Planted, "a folder that is not trusted gets a warning and no entry") {
    set_mode(cache, 0777);
    request.defines = {"SECRET"};
    CHECK_FALSE(build().cached);
    CHECK(entry_file() == file);
    check_failure(ErrorKind::io, {"not trusted"}, [&] { build({.must_store = true}); });
    CHECK(holds(compiler().status(std::nullopt).cache_problem, "not trusted"));

    settings.cache_read_dirs = {std::exchange(cache, folder.path() / "own")};
    request.defines = {};
    check_distrusted("any user can write");
    REQUIRE(warnings.size() == 2);
    for (const std::string& warning : warnings) CHECK(holds(warning, "not trusted"));
}

TEST_CASE_FIXTURE(Planted,
                  "another user's folder serves, unless anyone could have made it" * doctest::skip(geteuid() != 0)) {
    for (fs::path path = file; path != folder.path(); path = path.parent_path()) {
        REQUIRE(chown(path.c_str(), 12345, 12345) == 0);
    }
    CHECK(serves());
    set_mode(folder.path(), 01777);
    check_distrusted("belongs to another user");
}

TEST_CASE_FIXTURE(Workshop, "whatever the umask, kiln trusts its own entries and hides a rejected source") {
    const mode_t usual = umask(0);
    const fs::path entry = plant();
    request.headers = {{"lib/secret.h", ""}};
    const fs::path source = Cache(cache).save_rejected(key(), request);
    cache = folder.write("file", "") / "cache";
    request.source = "#error secret";
    const std::string message = check_failure(ErrorKind::compile, {"secret"}, [&] { build(); });
    umask(usual);

    CHECK(mode_of(entry) == 0664);
    CHECK(mode_of(entry.parent_path()) == 0775);
    CHECK(mode_of(source) == 0600);
    CHECK(mode_of(source.parent_path() / "lib/secret.h") == 0600);
    CHECK(mode_of(source.parent_path()) == 0700);
    CHECK(mode_of(source.parent_path().parent_path()) == 0775);
    const fs::path temporary = after(message, "The source is in ");
    CHECK(mode_of(temporary) == 0600);
    fs::remove(temporary);
}
