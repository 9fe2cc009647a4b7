// What a fuzz target is, and what the targets share.
#pragma once

#include <kiln/config.hpp>
#include <kiln/error.hpp>

#include "support/temp_dir.hpp"

#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::fuzz {

using Random = std::minstd_rand;

struct Target {
    /// Valid inputs. They may come from files below the working directory, which is the repository's root.
    std::vector<std::string> (*seeds)();

    /// Changes an input so that its lengths and checksums still hold.
    std::string (*mutate)(const std::string& input, Random& random);

    /// Whether kiln accepted the input. Any exception that leaves it is a finding.
    bool (*run)(std::string_view input);
};

extern const Target npy_target;
extern const Target cache_target;
extern const Target checkpoint_target;
extern const Target snapshot_target;
extern const Target config_target;
extern const Target formula_target;

/// A folder that lasts as long as the process.
const test::TempDir& scratch();

std::string contents(const std::filesystem::path& file);

/// Aborts unless the claim holds, and libFuzzer then keeps the input.
void expect(bool holds, std::string_view claim);

/// One of libFuzzer's own mutations.
std::string mutate_bytes(std::string bytes);

inline bool one_in(unsigned n, Random& random) {
    return random() % n == 0;
}

/// Whether `work` ends without a refusal. A refusal must be an `Error` that a person can read.
template <class Work>
bool succeeds(const Work& work) {
    try {
        work();
        return true;
    } catch (const Error& error) {
        const std::size_t length = std::string_view(error.what()).size();
        expect(length > 0 && length < 2000, std::string("a message is short: ") + error.what());
        return false;
    }
}

}  // namespace kiln::fuzz
