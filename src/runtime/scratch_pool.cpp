#include "runtime/scratch_pool.hpp"

#include <cstdint>

namespace kiln::detail {
namespace {

ScratchPool::Owner owner_of(Stream stream) {
    const bool is_per_thread = reinterpret_cast<std::uintptr_t>(stream) == 2;  // cudaStreamPerThread.
    return {stream, is_per_thread ? std::this_thread::get_id() : std::thread::id()};
}

}  // namespace

void ScratchPool::reserve(const Backend& backend, Held& held, Stream stream, std::size_t bytes) {
    find(backend, held, stream != nullptr ? std::optional(owner_of(stream)) : std::nullopt, {bytes, bytes});
}

ScratchPool::Block& ScratchPool::take(const Backend& backend, Held& held, Stream stream, const Need& need) {
    return find(backend, held, owner_of(stream), need);
}

ScratchPool::Block& ScratchPool::find(const Backend& backend, Held& held, const std::optional<Owner>& owner,
                                      const Need& need) {
    const std::lock_guard lock(mutex_);
    const auto claim = [&](Block& block) -> Block& {
        block.owner = owner;
        block.is_in_graph = block.is_in_graph || need.is_captured;
        return block;
    };
    for (const std::optional<Owner>& wanted : {owner, std::optional<Owner>()}) {
        const auto suits = [&](const Block& block) { return block.owner == wanted && block.bytes >= need.bytes; };
        for (const std::shared_ptr<Block>& block : held) {
            if (suits(*block) && (!need.is_captured || block.use_count() == 1)) return claim(*block);
        }
        // Another model's block will do, unless that model has set it aside for a stream yet to come.
        for (std::size_t i = 0; wanted == owner && !need.is_captured && i < blocks_.size(); ++i) {
            if (std::shared_ptr<Block> block = blocks_[i].lock(); block && !block->is_in_graph && suits(*block))
                return *held.emplace_back(std::move(block));
        }
    }
    auto block = std::make_shared<Block>();
    block->memory = backend.allocate(need.ample_bytes);
    block->bytes = need.ample_bytes;
    std::erase_if(blocks_, [](const std::weak_ptr<Block>& old) { return old.expired(); });
    blocks_.push_back(block);
    return claim(*held.emplace_back(std::move(block)));
}

}  // namespace kiln::detail
