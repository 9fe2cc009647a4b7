#include "runtime/optimizer/device_memory.hpp"

#include "base/integers.hpp"

namespace kiln::detail {
namespace {

/// Slots start where the flat vector has a multiple of this, so that a warp's accesses line up with cache lines.
constexpr std::int64_t kLineParams = 64;

}  // namespace

std::int64_t DeviceArray::slot_stride() const {
    return round_up(first_param - view.origin + length, kLineParams);
}

void* DeviceArray::slot(std::int64_t index) const {
    return static_cast<char*>(view.data) + (index * slot_stride() + first_param - view.origin) * element_bytes;
}

DeviceArray OptimizerMemory::zeros(std::int64_t first_param, std::int64_t length, std::int64_t slots,
                                   std::int64_t element_bytes) {
    DeviceArray array{{nullptr, first_param / kLineParams * kLineParams}, first_param, length, slots, element_bytes};
    const std::int64_t bytes = slots * array.slot_stride() * element_bytes;
    array.view.data = allocate(static_cast<std::size_t>(bytes));
    backend_.clear(array.view.data, static_cast<std::size_t>(bytes), setup_stream_);
    return array;
}

void* OptimizerMemory::allocate(std::size_t bytes) {
    return bytes == 0 ? nullptr : allocations_.emplace_back(backend_.allocate(bytes)).get();
}

}  // namespace kiln::detail
