#include "emulator/guarded_memory.hpp"

#include "base/fail.hpp"
#include "base/integers.hpp"

#include <sys/mman.h>

#include <cstring>

namespace kiln::emulator {

std::shared_ptr<void> allocate_guarded(std::size_t bytes) {
    constexpr std::size_t kGuard = std::size_t{1} << 20;
    const std::size_t usable = detail::round_up(bytes, 65536);
    const std::size_t total = usable + 2 * kGuard;
    auto* start = static_cast<char*>(mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (start == MAP_FAILED || mprotect(start + kGuard, usable, PROT_READ | PROT_WRITE) != 0) {
        detail::fail(ErrorKind::out_of_memory, "cannot map {} bytes", bytes);
    }
    std::memset(start + kGuard, 0xFF, usable);
    return {start + kGuard + usable - detail::round_up(bytes, 16), [start, total](void*) { munmap(start, total); }};
}

}  // namespace kiln::emulator
