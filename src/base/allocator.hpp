#pragma once

#include <kiln/engine.hpp>

#include "base/fail.hpp"

#include <cstddef>
#include <cstdint>

namespace kiln::detail {

/// What the driver's allocations have, and kernels rely on.
constexpr std::size_t kAllocationAlignment = 256;

/// Memory from the caller's allocator, which is held to its contract.
inline void* allocate_from(const Allocator& allocator, std::size_t bytes) {
    void* memory = allocator.allocate(bytes);
    if (memory == nullptr) fail(ErrorKind::out_of_memory, "the engine's allocator has no room for {} bytes", bytes);
    if (reinterpret_cast<std::uintptr_t>(memory) % kAllocationAlignment == 0) return memory;
    allocator.free(memory, bytes);
    fail(ErrorKind::argument, "the engine's allocator gave memory that is not aligned to {} bytes",
         kAllocationAlignment);
}

}  // namespace kiln::detail
