#include "base/allocator.hpp"
#include "base/fail.hpp"
#include "runtime/backend.hpp"

#include <chrono>
#include <cstring>
#include <limits>
#include <new>

namespace kiln::detail {

std::shared_ptr<void> HostBackend::allocate(std::size_t bytes) const {
    static constexpr std::align_val_t kAlignment{kAllocationAlignment};
    if (bytes == 0) return nullptr;
    if (allocator_->allocate) {
        return {allocate_from(*allocator_, bytes),
                [allocator = allocator_, bytes](void* memory) { allocator->free(memory, bytes); }};
    }
    const bool possible = bytes <= std::size_t{std::numeric_limits<std::ptrdiff_t>::max()};
    void* memory = possible ? ::operator new(bytes, kAlignment, std::nothrow) : nullptr;
    if (memory == nullptr) fail(ErrorKind::out_of_memory, "cannot allocate {} bytes of host memory", bytes);
    return {memory, [](void* pointer) { ::operator delete(pointer, kAlignment); }};
}

void HostBackend::upload(void* device, const void* host, std::size_t bytes, Stream /*stream*/) const {
    if (bytes != 0) std::memcpy(device, host, bytes);
}

void HostBackend::download(void* host, const void* device, std::size_t bytes, Stream /*stream*/) const {
    if (bytes != 0) std::memcpy(host, device, bytes);
}

void HostBackend::clear(void* device, std::size_t bytes, Stream /*stream*/) const {
    if (bytes != 0) std::memset(device, 0, bytes);
}

double HostBackend::time(const std::function<void()>& work, Stream /*stream*/) const {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace kiln::detail
