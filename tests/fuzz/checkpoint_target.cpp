// A checkpoint that loads can be saved, and then loads and saves the same. Exporting it succeeds or is refused.
#include <kiln/files.hpp>

#include "fuzz/models.hpp"
#include "fuzz/trees.hpp"
#include "io/disk.hpp"

#include <cstring>

namespace kiln::fuzz {
namespace {

constexpr std::size_t kLengthBytes = sizeof(std::uint64_t);

std::string header_of(const std::string& file) {
    std::uint64_t length = 0;
    std::memcpy(&length, file.data(), kLengthBytes);
    return file.substr(kLengthBytes, length);
}

std::vector<std::string> checkpoint_seeds() {
    std::vector<std::string> seeds = {contents("tests/data/checkpoints/version_1.safetensors")};
    for (const Parts parts : {Parts::both, Parts::encoding, Parts::network}) {
        for (const Config& config : small_configs(parts)) {
            seeds.push_back(contents(trained_file(config)));
            add_donor(config.json());
        }
    }
    for (const std::string& seed : seeds) add_donor(header_of(seed));
    return seeds;
}

std::string mutate_checkpoint(const std::string& input, Random& random) {
    if (input.size() < kLengthBytes) return {};
    std::string header = header_of(input);
    std::string data = input.substr(kLengthBytes + header.size());
    if (one_in(6, random)) {
        // The optimizer's scalars come first.
        const std::string start = data.substr(0, 32);
        data.replace(0, start.size(), mutate_bytes(start).append(start).substr(0, start.size()));
    } else {
        header = mutate_tree(header, random);
    }
    const std::uint64_t length = header.size();
    return std::string(detail::io::bytes_of(std::span(&length, 1))) + header + data;
}

bool run_checkpoint(std::string_view input) {
    namespace io = detail::io;
    const std::filesystem::path file = scratch().write("in", input);
    std::optional<io::Checkpoint> loaded;
    if (!succeeds([&] { loaded = io::read_checkpoint(file, {}); })) return false;
    expect(is_checkpoint(file), "what loads is known for a checkpoint");
    expect(std::ssize(loaded->params) == loaded->config.n_params(), "the parameters fit the config");

    const std::filesystem::path copy = scratch().path() / "out";
    io::write_checkpoint(copy, *loaded);
    const std::string saved = contents(copy);
    const io::Checkpoint again = io::read_checkpoint(copy, {});
    expect(io::bytes_of(again.params) == io::bytes_of(loaded->params), "the parameters come back");
    io::write_checkpoint(copy, again);
    expect(contents(copy) == saved, "saving again gives the same file");

    const bool with_state = has_little_state(detail::Access::state(loaded->config)->optimizer);
    succeeds([&] { export_snapshot(file, copy, {.optimizer_state = with_state}); });
    return true;
}

}  // namespace

const Target checkpoint_target = {checkpoint_seeds, mutate_checkpoint, run_checkpoint};

}  // namespace kiln::fuzz
