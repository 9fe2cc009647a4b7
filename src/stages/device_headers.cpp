#include "stages/unit.hpp"

namespace kiln::detail {

std::span<const DeviceHeader> device_headers() {
    static constexpr DeviceHeader kHeaders[] = {
#include "device_headers.inc"
    };
    return kHeaders;
}

}  // namespace kiln::detail
