// Shipped code on GPUs that it was not made for.
#include "hosts.hpp"
#include "support/bundles.hpp"
#include "support/temp_dir.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

using namespace kiln;
using namespace kiln::test;

namespace {

constexpr std::string_view kFill = R"(extern "C" __global__ void fill(float* y) { y[threadIdx.x] = 2; })";

/// While it lives, the mock driver has another GPU.
class OtherGpu {
public:
    explicit OtherGpu(int compute_capability, int shared_kib = 227) {
        MockGpu::options();
        become_(compute_capability, shared_kib * 1024);
    }

    OtherGpu(const OtherGpu&) = delete;
    OtherGpu& operator=(const OtherGpu&) = delete;
    ~OtherGpu() { become_(80, 163 * 1024); }

    [[nodiscard]] int overlapped_launches() const {
        return reinterpret_cast<int (*)()>(mock_.symbol("mock_overlapped_launches"))();
    }

private:
    detail::os::Library mock_{beside_tests("libmock_driver.so")};
    void (*become_)(int, int) = reinterpret_cast<void (*)(int, int)>(mock_.symbol("mock_become"));
};

/// The architectures of the code that an engine has loaded.
struct Loaded : std::set<std::string> {
    Log log() {
        return [this](LogLevel level, std::string_view line) {
            CHECK_MESSAGE(level == LogLevel::info, line);
            const std::size_t begin = line.find(" for ") + 5;
            emplace(line.substr(begin, line.find(' ', begin) - begin));
        };
    }

    [[nodiscard]] std::string listed() const {
        std::string list;
        for (const std::string& arch : *this) list += (list.empty() ? "" : " ") + arch;
        return list;
    }
};

std::vector<std::byte> bundle_of_fill(const std::vector<std::string>& archs) {
    const Engine builder({.cache_dir = cache_folder()});
    Bundle bundle;
    for (const std::string& arch : archs) builder.warm(kFill, "fill", {}, {.arch = arch, .bundle = &bundle});
    return bundle.save_to_memory();
}

}  // namespace

TEST_CASE("a GPU takes the best code that CUDA lets it run, or is told why there is none") {
    struct Case {
        int gpu;
        std::vector<std::string> archs;
        std::string outcome;  // The architecture that is loaded, or words from the error.
    };
    const Case served[] = {{89, {"sm_80", "sm_86", "sm_89", "compute_80"}, "sm_89"},
                           {89, {"sm_80", "sm_86", "sm_87", "compute_80"}, "sm_86"},
                           {103, {"sm_90", "sm_100", "compute_80"}, "sm_100"},
                           {87, {"sm_80", "sm_86", "compute_80"}, "compute_80"},
                           {130, {"sm_120", "compute_75", "compute_80"}, "compute_80"},
                           {75, {"compute_75", "compute_80"}, "compute_75"}};
    for (const auto& [gpu, archs, outcome] : served) {
        const OtherGpu other(gpu);
        Loaded loaded;
        (void)shipped_engine(bundle_of_fill(archs), loaded.log()).compile(kFill, "fill");
        CHECK(loaded.listed() == outcome);
    }
    CHECK_FALSE(std::filesystem::exists(cache_folder() / "absent"));
    const Case refused[] = {{91, {"sm_90"}, "sm_90: it uses instructions that only sm_90 has"},
                            {86, {"sm_89"}, "sm_89: it is for a later GPU"},
                            {75, {"compute_80"}, "compute_80: it is for a later GPU"},
                            {120, {"sm_100"}, "sm_100: a cubin runs only on GPUs of its own major version"},
                            {87, {"sm_86"}, "sm_86: a Tegra chip shares no cubins"},
                            {89, {"sm_87"}, "sm_87: a Tegra chip shares no cubins"},
                            {89, {}, "the bundle in memory (entries: 0)"}};
    for (const Case& each : refused) {
        const OtherGpu other(each.gpu);
        check_failure(ErrorKind::unavailable, {each.outcome},
                      [&] { (void)shipped_engine(bundle_of_fill(each.archs)).compile(kFill, "fill"); });
    }
}

TEST_CASE("a plan is borrowed only if it fits the GPU") {
    const Config wide = Config::parse(R"({"n_input_dims": 2, "n_output_dims": 2, "encoding": {"otype": "Identity"},
        "network": {"n_neurons": 128, "n_hidden_layers": 5}})");
    const OtherGpu other(86, 99);
    const auto loaded_by = [](const Config& config, const std::vector<std::string>& archs) {
        Loaded loaded;
        const Engine engine = shipped_engine(bundle_of(config, archs), loaded.log());
        Rows(engine).infer(Model(engine, config));
        return loaded.listed();
    };
    CHECK(loaded_by(guest_config(), {"sm_80"}) == "sm_80");
    // The unit that packs the weights has no plan, so its cubin serves.
    CHECK(loaded_by(wide, {"sm_80", "compute_80"}) == "compute_80 sm_80");
    check_failure(ErrorKind::unavailable, {"sm_80: its plan needs", "this GPU has 101376", "Warm it for sm_86"},
                  [&] { loaded_by(wide, {"sm_80"}); });
}

TEST_CASE("borrowed kernels never start before the previous launch has ended") {
    const OtherGpu other(90);
    const auto overlapped_by = [&](const std::string& arch) {
        const int before = other.overlapped_launches();
        const Engine engine = shipped_engine(bundle_of(guest_config(), {arch}));
        Rows(engine).infer(Model(engine, guest_config()));
        return other.overlapped_launches() - before;
    };
    CHECK(overlapped_by("sm_90") > 0);
    CHECK(overlapped_by("compute_80") == 0);
}

TEST_CASE("a cache folder lends its code too, but only where the GPU's own cannot be compiled") {
    const OtherGpu other(89);
    const TempDir folder;
    Engine({.cache_dir = folder.path()}).warm(kFill, "fill", {}, {.arch = "sm_86"});
    for (const bool cache_only : {true, false}) {
        Loaded loaded;
        (void)Engine({.device = "cuda:0", .cache_dir = folder.path(), .log = loaded.log(), .cache_only = cache_only})
            .compile(kFill, "fill");
        CHECK(loaded.listed() == (cache_only ? "sm_86" : "sm_89"));
    }
}

TEST_CASE("a bundle that is not as it was written is refused with the cause") {
    const std::vector<std::byte> whole = bundle_of_fill({"sm_80"});
    const auto refused = [](const std::vector<std::byte>& bytes, std::size_t length, std::string_view cause) {
        check_failure(ErrorKind::io, {"the bundle in memory cannot be used", cause},
                      [&] { Engine({.bundle_bytes = std::span(bytes).first(length)}); });
    };
    refused(whole, 0, "empty");
    for (const std::size_t length : {std::size_t{5}, std::size_t{20}, std::size_t{100}, whole.size() - 1})
        refused(whole, length, "cut short");
    for (std::size_t place = 0; place < whole.size(); place += place < 100 ? 1 : 97) {
        std::vector<std::byte> altered = whole;
        altered[place] ^= std::byte{0x11};
        refused(altered, whole.size(), place < 12 ? "does not begin as" : place < 100 ? "" : "checksum");
    }
    check_failure(ErrorKind::io, {"absent.kiln", "no such file"}, [] { Engine({.bundle = "absent.kiln"}); });
    check_failure(ErrorKind::argument, {"both a path and bytes"},
                  [&] { Engine({.bundle = "app.kiln", .bundle_bytes = whole}); });
}
