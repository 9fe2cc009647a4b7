// libFuzzer's entry points. usage: kiln_fuzz --target=NAME [libFuzzer's flags] [CORPUS_FOLDER | FILE...]
#include "fuzz/target.hpp"
#include "jit/files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <map>

extern "C" std::size_t LLVMFuzzerMutate(char* bytes, std::size_t size, std::size_t max_size);

namespace kiln::fuzz {
namespace {

const Target* target = nullptr;
std::uint64_t inputs_tried = 0;
std::uint64_t inputs_accepted = 0;

// libFuzzer's corpus fills with inputs that are refused in some new way, and few of their mutants are accepted.
std::array<std::string, 256> lately_accepted;

const Target* find_target(std::string_view flag) {
    const std::map<std::string_view, const Target*> targets = {{"--target=npy", &npy_target},
                                                               {"--target=cache", &cache_target},
                                                               {"--target=checkpoint", &checkpoint_target},
                                                               {"--target=snapshot", &snapshot_target},
                                                               {"--target=config", &config_target},
                                                               {"--target=formula", &formula_target}};
    if (targets.contains(flag)) return targets.at(flag);
    fmt::print(stderr, "the first argument must be --target=npy, cache, checkpoint, snapshot or config\n");
    std::exit(2);
}

std::string write_seeds() {
    int count = 0;
    for (const std::string& seed : target->seeds()) {
        expect(target->run(seed), "a seed is accepted: " + seed);
        scratch().write(fmt::format("seeds/{}", count++), seed);
    }
    return scratch().path() / "seeds";
}

// A run whose inputs all stop at the first check would pass, and show nothing.
void report_acceptance() {
    fmt::print(stderr, "kiln accepted {} of {} inputs\n", inputs_accepted, inputs_tried);
    expect(inputs_tried < 200 || inputs_accepted > inputs_tried / 50, "mutations get past the headers");
}

}  // namespace

const test::TempDir& scratch() {
    static const test::TempDir folder;
    return folder;
}

std::string contents(const std::filesystem::path& file) {
    return detail::jit::read_file(file).value();
}

void expect(bool holds, std::string_view claim) {
    if (holds) return;
    fmt::print(stderr, "it does not hold that {}\n", claim);
    std::abort();
}

std::string mutate_bytes(std::string bytes) {
    constexpr std::size_t kRoomToGrow = 64;
    const std::size_t size = bytes.size();
    bytes.resize(size + kRoomToGrow);
    bytes.resize(LLVMFuzzerMutate(bytes.data(), size, bytes.size()));
    return bytes;
}

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
    static std::vector<char*> arguments(*argv, *argv + *argc);
    target = find_target(*argc > 1 ? arguments[1] : "");
    static std::string seeds = write_seeds();
    // libFuzzer either replays files or reads folders, and adds what it finds to the first of those.
    if (!std::filesystem::is_regular_file(arguments.back())) arguments.push_back(seeds.data());
    *argc = static_cast<int>(arguments.size());
    *argv = arguments.data();
    return std::atexit(report_acceptance);
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
    ++inputs_tried;
    if (target->run({bytes, size})) lately_accepted[inputs_accepted++ % lately_accepted.size()].assign(bytes, size);
    return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(char* bytes, std::size_t size, std::size_t max_size, unsigned seed) {
    Random random(seed);
    if (one_in(8, random)) return LLVMFuzzerMutate(bytes, size, max_size);
    const std::string& accepted = lately_accepted[random() % lately_accepted.size()];
    const std::string mutated =
        target->mutate(!accepted.empty() && one_in(2, random) ? accepted : std::string(bytes, size), random);
    return mutated.empty() ? LLVMFuzzerMutate(bytes, size, max_size) : mutated.copy(bytes, max_size);
}

}  // namespace kiln::fuzz
