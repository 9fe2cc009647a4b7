#include "emulator/emulator.hpp"

#include "base/fail.hpp"
#include "base/os.hpp"
#include "emulator/block.hpp"
#include "emulator/guarded_memory.hpp"
#include "jit/files.hpp"
#include "jit/key.hpp"
#include "schedule/embedded_source.hpp"
#include "support/cache_folder.hpp"
#include "support/temp_dir.hpp"

#include <cstdlib>
#include <mutex>
#include <set>

namespace kiln::emulator {
namespace {

namespace fs = std::filesystem;
using detail::fail;
using detail::jit::Request;

constexpr std::string_view kStandIns = "tests/emulator/device";

// Traps, not reports, so that a unit needs no sanitizer library. Compiling takes most of the tests' time, so units are
// barely optimised, see only C's headers, and find their few library calls in the process that loads them.
constexpr std::string_view kCommand =
    "c++ -std=c++20 -Og -nostdinc++ -nodefaultlibs -fPIC -shared -fvisibility=hidden -w -ffp-contract=off"
    " -fno-strict-aliasing -fsanitize=alignment,bounds,signed-integer-overflow,shift"
    " -fsanitize-undefined-trap-on-error -I. unit.cpp -o unit.so";

detail::jit::Header with_stand_in(detail::jit::Header header) {
    const std::size_t place = header.name.find("ptx/");
    if (place == std::string::npos) return header;
    const std::string name = header.name.substr(place);
    header.text = detail::jit::read_file(fs::path(kStandIns) / name).value();
    if (header.name == detail::embedded_header_name(name)) header.text = detail::embedded_header_text(header.text);
    return header;
}

/// The request as the host compiler gets it: stand-ins for ptx/, and an export for each entry.
Request for_host(const Request& request, std::span<const std::string> entries, const std::optional<Fault>& fault) {
    Request unit{.name = "unit.cpp",
                 .source = fmt::format("// {}\n#include \"builtins.hpp\"\n", kCommand),
                 .arch = request.arch};
    for (std::string define : request.defines) {
        const std::size_t equals = define.find('=');
        unit.source +=
            "#define " + (equals == std::string::npos ? define + " 1" : define.replace(equals, 1, " ")) + "\n";
    }
    unit.source += request.source;
    for (const std::string& entry : std::set(entries.begin(), entries.end())) {
        unit.source += fmt::format(
            "\nextern \"C\" [[gnu::visibility(\"default\")]] const auto emulated_{0} = "
            "kiln::emulator::Exported<{0}>::kEntry;",
            entry);
    }

    for (detail::jit::Header header : request.headers) {
        if (fault && fault->header == header.name) {
            const std::size_t place = header.text.find(fault->right);
            if (place == std::string::npos) throw std::logic_error(header.name + " does not hold " + fault->right);
            header.text.replace(place, fault->right.size(), fault->wrong);
        }
        unit.headers.push_back(with_stand_in(header));
    }
    for (const fs::path& file : detail::os::glob(kStandIns, "*.hpp")) {
        unit.headers.push_back({file.filename().string(), detail::jit::read_file(file).value()});
    }
    return unit;
}

/// Libraries are kept, named by their contents, so that a second run compiles nothing.
fs::path build(const Request& unit) {
    fs::path library = test::cache_folder() / "emulated" / (detail::jit::recipe_of(unit, {}).key() + ".so");
    if (fs::exists(library)) return library;

    const test::TempDir folder;
    folder.write(unit.name, unit.source);
    for (const auto& header : unit.headers) folder.write(header.name, header.text);
    if (std::system(fmt::format("cd '{}' && {}", folder.path().string(), kCommand).c_str()) != 0) {
        fail(ErrorKind::compile, "the host compiler rejected this unit:\n{}", unit.source);
    }
    fs::create_directories(library.parent_path());
    detail::jit::publish_file(library, detail::jit::read_file(folder.path() / "unit.so").value());
    return library;
}

class Emulator final : public detail::HostBackend, public detail::Processor {
public:
    Emulator(const detail::Architecture& architecture, std::optional<Fault> fault)
        : architecture_(architecture), fault_(std::move(fault)) {}

    [[nodiscard]] std::string name() const override { return "emulated " + architecture_.name(); }
    [[nodiscard]] const Processor* processor() const override { return this; }

    [[nodiscard]] std::shared_ptr<void> allocate(std::size_t bytes) const override {
        return bytes == 0 ? nullptr : allocate_guarded(bytes);
    }

    [[nodiscard]] detail::Architecture architecture() const override { return architecture_; }
    [[nodiscard]] int sm_count() const override { return 2; }
    [[nodiscard]] int blocks_per_sm(detail::cuda::Function, int, int) const override { return 1; }

    [[nodiscard]] std::vector<detail::Kernels> load(std::vector<detail::Unit> units) const override {
        std::vector<detail::Kernels> loaded;
        for (const auto& [request, entries] : units) {
            detail::Kernels& kernels = loaded.emplace_back();
            const detail::os::Library library(build(for_host(request, entries, fault_)));
            if (!library.problem().empty()) fail(ErrorKind::device, "emulator: {}", library.problem());
            for (const std::string& name : entries) {
                auto* entry = static_cast<Entry*>(library.symbol(("emulated_" + name).c_str()));
                kernels[name] = {
                    entry,
                    {.name = name,
                     .parameter_bytes = {entry->parameter_bytes, entry->parameter_bytes + entry->parameter_count}}};
            }
        }
        return loaded;
    }

    [[nodiscard]] KernelVariable variable(detail::cuda::Function, const std::string& name) const override {
        fail(ErrorKind::unavailable, "emulator: a unit does not export its variable {}", name);
    }

    void launch(detail::cuda::Function function, const detail::cuda::Launch& launch, void** arguments) const override {
        static std::mutex one_at_a_time;
        const std::lock_guard lock(one_at_a_time);
        const Index grid{launch.grid[0], launch.grid[1], launch.grid[2]};
        const Index block{launch.block[0], launch.block[1], launch.block[2]};
        if (std::cmp_greater(launch.shared_bytes, architecture_.shared_bytes) || block.x * block.y * block.z > 1024 ||
            grid.x == 0) {
            fail(ErrorKind::device, "emulator: {} cannot launch this shape", architecture_.name());
        }
        for (unsigned i = 0; i < grid.x * grid.y * grid.z; ++i) {
            Block(grid, block, {i % grid.x, i / grid.x % grid.y, i / grid.x / grid.y}, launch.shared_bytes)
                .run(*static_cast<const Entry*>(function), arguments);
        }
    }

private:
    detail::Architecture architecture_;
    std::optional<Fault> fault_;
};

}  // namespace

std::unique_ptr<detail::Backend> make_backend(const detail::Architecture& architecture, std::optional<Fault> fault) {
    return std::make_unique<Emulator>(architecture, std::move(fault));
}

}  // namespace kiln::emulator
