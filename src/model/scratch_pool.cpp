#include "model/scratch_pool.hpp"

#include <cstdint>

namespace kiln::detail {
namespace {

ScratchPool::Owner owner_of(Stream stream) {
    const bool is_per_thread = reinterpret_cast<std::uintptr_t>(stream) == 2;  // cudaStreamPerThread.
    return {stream, is_per_thread ? std::this_thread::get_id() : std::thread::id()};
}

}  // namespace

void ScratchPool::reserve(const Backend& backend, Held& held, Stream stream, std::size_t bytes) {
    find(backend, held, stream != nullptr ? std::optional(owner_of(stream)) : std::nullopt, bytes, bytes);
}

ScratchPool::Block& ScratchPool::take(const Backend& backend, Held& held, Stream stream, std::size_t bytes,
                                      std::size_t ample_bytes) {
    return find(backend, held, owner_of(stream), bytes, ample_bytes);
}

ScratchPool::Block& ScratchPool::find(const Backend& backend, Held& held, const std::optional<Owner>& owner,
                                      std::size_t bytes, std::size_t ample_bytes) {
    const std::lock_guard lock(mutex_);
    for (const std::optional<Owner>& wanted : {owner, std::optional<Owner>()}) {
        const auto suits = [&](const std::shared_ptr<Block>& block) {
            return block && block->owner == wanted && block->bytes >= bytes;
        };
        for (const std::shared_ptr<Block>& block : held) {
            if (!suits(block)) continue;
            block->owner = owner;
            return *block;
        }
        // Another model's block will do, unless that model has set it aside for a stream yet to come.
        for (std::size_t i = 0; wanted == owner && i < blocks_.size(); ++i) {
            if (std::shared_ptr<Block> block = blocks_[i].lock(); suits(block))
                return *held.emplace_back(std::move(block));
        }
    }
    auto block = std::make_shared<Block>();
    block->memory = backend.allocate(ample_bytes);
    block->bytes = ample_bytes;
    block->owner = owner;
    std::erase_if(blocks_, [](const std::weak_ptr<Block>& old) { return old.expired(); });
    blocks_.push_back(block);
    return *held.emplace_back(std::move(block));
}

}  // namespace kiln::detail
