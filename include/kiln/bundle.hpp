#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <vector>

namespace kiln {

namespace detail {
struct Access;
namespace jit {
class Bundle;
}
}  // namespace detail

/// Gathers what `Engine::warm` compiles into one file, for `EngineOptions::bundle`. Copies share the contents, and
/// every call is thread-safe.
class Bundle {
public:
    Bundle();

    /// Starts from the contents of a file.
    static Bundle load(const std::filesystem::path& file);

    /// The same code gives the same bytes, in whatever order it was added.
    [[nodiscard]] std::vector<std::byte> save_to_memory() const;

    /// Writes those bytes, whole or not at all.
    void save(const std::filesystem::path& file) const;

private:
    friend struct detail::Access;

    std::shared_ptr<detail::jit::Bundle> state_;
};

}  // namespace kiln
