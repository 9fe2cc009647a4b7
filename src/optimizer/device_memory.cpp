#include "optimizer/device_memory.hpp"

#include "base/integers.hpp"
#include "reference/half.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

/// Slots start where the flat vector has a multiple of this, so that a warp's accesses line up with cache lines.
constexpr std::int64_t kLineParams = 64;

}  // namespace

std::int64_t DeviceArray::slot_stride() const {
    return round_up(first_param - view.origin + length, kLineParams);
}

void* DeviceArray::slot(std::int64_t index) const {
    return static_cast<char*>(view.data) + (index * slot_stride() + first_param - view.origin) * element_bytes();
}

DeviceArray OptimizerMemory::zeros(std::int64_t first_param, std::int64_t length, std::int64_t slots, bool is_half) {
    DeviceArray array{{nullptr, first_param / kLineParams * kLineParams, is_half}, first_param, length, slots};
    const std::int64_t bytes = slots * array.slot_stride() * array.element_bytes();
    array.view.data = allocate(static_cast<std::size_t>(bytes));
    backend_.clear(array.view.data, static_cast<std::size_t>(bytes), nullptr);
    return array;
}

std::vector<float> OptimizerMemory::read_floats(const DeviceArray& array, Stream stream) const {
    if (!array.view.is_half) return read<float>(array, stream);
    const std::vector<std::uint16_t> halves = read<std::uint16_t>(array, stream);
    std::vector<float> values(halves.size());
    std::ranges::transform(halves, values.begin(), reference::from_half);
    return values;
}

void OptimizerMemory::write_floats(const DeviceArray& array, const std::vector<float>& values, Stream stream) const {
    if (!array.view.is_half) return write(array, values, stream);
    std::vector<std::uint16_t> halves(values.size());
    std::ranges::transform(values, halves.begin(), reference::to_half);
    write(array, halves, stream);
}

void* OptimizerMemory::allocate(std::size_t bytes) {
    return bytes == 0 ? nullptr : allocations_.emplace_back(backend_.allocate(bytes)).get();
}

}  // namespace kiln::detail
