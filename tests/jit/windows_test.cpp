// What differs on Windows. This program has no manifest, so its code page is not UTF-8, as in most hosts.
#ifdef _WIN32

#include "fixture.hpp"

#include "base/files.hpp"
#include "base/os.hpp"
#include "jit/files.hpp"
#include "jit/search.hpp"
#include "jit/settings.hpp"

#include <cstdlib>
#include <future>
#include <thread>

using namespace kiln;
using namespace kiln::test;
using namespace std::chrono_literals;

namespace {

namespace os = detail::os;

/// Sets a variable of the environment for as long as it exists.
class Variable {
public:
    Variable(const char* name, const fs::path& value)
        : name_(os::path_of(name)), earlier_(os::path_of(os::environment(name))) {
        _wputenv_s(name_.c_str(), value.c_str());
    }
    Variable(const Variable&) = delete;
    Variable& operator=(const Variable&) = delete;
    ~Variable() { _wputenv_s(name_.c_str(), earlier_.c_str()); }

private:
    fs::path name_;
    fs::path earlier_;
};

}  // namespace

TEST_CASE("a path's text is UTF-8, and a broken character is replaced") {
    CHECK(os::text_of(L"Zoë/模型/\U0001F525") == "Zoë/模型/\U0001F525");
    CHECK((os::path_of("Zoë/模型/\U0001F525") == L"Zoë/模型/\U0001F525"));
    CHECK((os::path_of("caf\xE9.h") == L"caf\uFFFD.h"));
    CHECK(os::text_of(L"half \xD83D") == "half \uFFFD");
}

TEST_CASE("the environment names folders in any script, parted by semicolons") {
    const Variable local("LOCALAPPDATA", L"C:\\Users\\Zoë 李");
    const Variable layers("KILN_CACHE_READ_DIRS", L"C:\\下の層;;D:\\слой");
    const Variable nvrtc("KILN_NVRTC", L"C:\\编译器\\nvrtc64_130_0.dll");
    const Variable unset("KILN_CACHE_DIR", L"");
    const CompilerOptions options = settle({});
    CHECK((options.cache_dir == L"C:\\Users\\Zoë 李\\kiln"));
    CHECK((options.cache_read_dirs == std::vector<fs::path>{L"C:\\下の層", L"D:\\слой"}));
    CHECK((options.nvrtc == L"C:\\编译器\\nvrtc64_130_0.dll"));

    const Variable named("KILN_CACHE_DIR", L"C:\\キャッシュ");
    CHECK((settle({}).cache_dir == L"C:\\キャッシュ"));
}

TEST_CASE_FIXTURE(Workshop, "DLLs are searched for in toolkits, then along PATH, then in conda and pip") {
    const fs::path root = folder.path() / L"工具";
    std::vector<fs::path> places;
    for (const char* place :
         {"toolkit/bin/x64/nvrtc64_130_0.dll", "programs/NVIDIA GPU Computing Toolkit/CUDA/v12.9/bin/nvrtc64_120_0.dll",
          "programs/NVIDIA GPU Computing Toolkit/CUDA/v12.4/bin/nvrtc64_120_0.dll", "listed/nvrtc64_120_0.dll",
          "conda/Library/bin/nvrtc64_120_0.dll", "venv/Lib/site-packages/nvidia/cu13/bin/x86_64/nvrtc64_130_0.dll",
          "venv/Lib/site-packages/nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll"}) {
        places.push_back(folder.write(root / place, ""));
    }
    folder.write(root / "listed/nvrtc64_120_0.alt.dll", "");
    folder.write(root / "listed/nvrtc-builtins64_129.dll", "");

    const Variable toolkit("CUDA_PATH", root / "toolkit");
    const Variable programs("ProgramFiles", root / "programs");
    const Variable listed("PATH", L"C:\\absent;" + (root / "listed").native());
    const Variable conda("CONDA_PREFIX", root / "conda");
    const Variable venv("VIRTUAL_ENV", root / "venv");
    std::vector<fs::path> found = installed_nvrtcs();
    std::erase_if(found, [&](const fs::path& file) { return !file.native().starts_with(root.native()); });
    CHECK((found == places));
}

TEST_CASE_FIXTURE(Workshop, "a header whose own name is not ASCII fails with the reason") {
    request.include_dirs = {folder.write(L"include/模型.h", "").parent_path()};
    request.source = "#include \"模型.h\"\n";
    check_failure(ErrorKind::compile, {"must be ASCII"}, [&] { build(); });
}

TEST_CASE_FIXTURE(Workshop, "a lock makes the next taker wait, and leaves no file") {
    const fs::path file = folder.path() / "turn.lock";
    auto first = std::make_unique<os::FileLock>(file, 0ms);
    auto second = std::async(std::launch::async, [&] { const os::FileLock lock(file, 60s); });
    CHECK(second.wait_for(200ms) == std::future_status::timeout);
    first.reset();
    CHECK(second.wait_for(30s) == std::future_status::ready);
    CHECK_FALSE(fs::exists(file));
}

TEST_CASE_FIXTURE(Workshop, "a file is replaced once its reader lets go, and kept if that never happens") {
    const fs::path file = folder.write("model", "old");
    const auto replace = [&] {
        detail::ResultFile result(file);
        result.write("new");
        result.commit();
    };
    std::ifstream reader(file);
    check_failure(ErrorKind::io, {"cannot write"}, replace);
    CHECK(read_file(file).value_or("") == "old");
    CHECK(children(folder.path()).size() == 1);

    auto writer = std::async(std::launch::async, replace);
    std::this_thread::sleep_for(100ms);
    reader.close();
    writer.get();
    CHECK(read_file(file).value_or("") == "new");
}

#endif
