// Tells AddressSanitizer which stack is in use. Without it, all of this compiles to nothing.
#pragma once

#include <cstddef>

#if defined(__SANITIZE_ADDRESS__)
#define KILN_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define KILN_ADDRESS_SANITIZER
#endif
#endif

#ifdef KILN_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace kiln::emulator {

/// One side's knowledge of the other side of a switch between a fiber and its scheduler.
class StackSwitch {
public:
#ifdef KILN_ADDRESS_SANITIZER
    /// A stack from the pool still has the marks of frames that never returned.
    void aim_at_new_stack(const void* top, std::size_t bytes) {
        bottom_ = static_cast<const char*>(top) - bytes;
        bytes_ = bytes;
        __asan_unpoison_memory_region(bottom_, bytes_);
    }

    void leave() {
        __sanitizer_start_switch_fiber(&own_frames_, bottom_, bytes_);
    }
    void leave_for_good() {
        __sanitizer_start_switch_fiber(nullptr, bottom_, bytes_);
    }
    void arrive() {
        __sanitizer_finish_switch_fiber(own_frames_, &bottom_, &bytes_);
    }

private:
    const void* bottom_ = nullptr;
    std::size_t bytes_ = 0;
    void* own_frames_ = nullptr;
#else
    void aim_at_new_stack(const void* /*top*/, std::size_t /*bytes*/) {}
    void leave() {}
    void leave_for_good() {}
    void arrive() {}
#endif
};

}  // namespace kiln::emulator
