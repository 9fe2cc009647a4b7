// Scratch for callers who bring no workspace. Calls on one stream run in order, so all of an engine's models share it.
// A graph may be replayed on any stream, so a captured call gets a block that no other model has.
#pragma once

#include "runtime/backend.hpp"

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

namespace kiln::detail {

class ScratchPool {
public:
    /// A stream, and where that handle means another one on each thread, the thread.
    using Owner = std::pair<Stream, std::thread::id>;

    struct Block {
        std::shared_ptr<void> memory;
        std::size_t bytes = 0;
        std::optional<Owner> owner;  ///< Without one, the next stream to ask takes it.
        bool is_in_graph = false;
        std::mutex queueing;  ///< Keeps two threads on one stream from interleaving their launches.
    };

    struct Need {
        std::size_t bytes = 0;
        std::size_t ample_bytes = 0;  ///< The size of a new block.
        bool is_captured = false;
    };

    /// The blocks that one model has had. It keeps them for life, as a graph may hold their addresses.
    using Held = std::vector<std::shared_ptr<Block>>;

    /// Makes sure that `stream` will find a block. For the default stream, the next stream to ask takes it.
    void reserve(const Backend& backend, Held& held, Stream stream, std::size_t bytes);

    [[nodiscard]] Block& take(const Backend& backend, Held& held, Stream stream, const Need& need);

private:
    Block& find(const Backend& backend, Held& held, const std::optional<Owner>& owner, const Need& need);

    std::mutex mutex_;
    std::vector<std::weak_ptr<Block>> blocks_;
};

}  // namespace kiln::detail
