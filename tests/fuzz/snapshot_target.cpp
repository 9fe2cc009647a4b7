// A snapshot that imports gives a checkpoint that loads, and whose export imports with the same parameters.
#include <kiln/files.hpp>

#include "fuzz/models.hpp"
#include "fuzz/trees.hpp"
#include "io/disk.hpp"

namespace kiln::fuzz {
namespace {

/// Each seed holds its config, so that mutations reach both. The first byte says which parts form the model.
std::vector<std::string> snapshot_seeds() {
    std::vector<std::string> seeds;
    const std::filesystem::path file = scratch().path() / "snapshot";
    for (const Parts parts : {Parts::both, Parts::encoding}) {
        for (const Config& config : small_configs(parts)) {
            for (const bool as_text : {false, true}) {
                if (as_text && parts == Parts::both) continue;  // Its lists of bytes would slow every run.
                export_snapshot(trained_file(config), file, {.json_text = as_text, .float_params = as_text});
                const std::string document = inside_config(contents(file), config.json());
                add_donor(document);
                seeds.push_back(static_cast<char>(parts) + document);
            }
        }
    }
    return seeds;
}

std::string mutate_snapshot(const std::string& input, Random& random) {
    return input.empty() ? input : input.front() + mutate_tree(input.substr(1), random);
}

bool run_snapshot(std::string_view input) {
    namespace io = detail::io;
    if (input.empty()) return false;
    const Parts parts = input.front() == static_cast<char>(Parts::encoding) ? Parts::encoding : Parts::both;
    const std::filesystem::path snapshot = scratch().write("snapshot", input.substr(1));
    const std::filesystem::path checkpoint = scratch().path() / "checkpoint";
    std::filesystem::remove(checkpoint);
    if (!succeeds([&] { import_snapshot(snapshot, checkpoint, {.stored_config = {.parts = parts}}); })) {
        expect(!std::filesystem::exists(checkpoint), "a refusal writes nothing");
        return false;
    }
    const io::Checkpoint first = io::read_checkpoint(checkpoint, {});
    if (!succeeds([&] { export_snapshot(checkpoint, snapshot, {.float_params = true}); })) return true;
    import_snapshot(snapshot, checkpoint, {.config = first.config});
    const io::Checkpoint second = io::read_checkpoint(checkpoint, {});
    expect(io::bytes_of(second.params) == io::bytes_of(first.params), "the parameters come back");
    expect(second.steps == first.steps, "the steps come back");
    return true;
}

}  // namespace

const Target snapshot_target = {snapshot_seeds, mutate_snapshot, run_snapshot};

}  // namespace kiln::fuzz
