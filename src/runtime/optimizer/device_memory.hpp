// The device memory that an optimizer owns.
#pragma once

#include "runtime/optimizer/kernels.hpp"

#include <memory>
#include <vector>

namespace kiln::detail {

/// One or more slots of values. Each is placed so that wide items are as aligned in it as in the flat vector.
struct DeviceArray {
    opt::Array view;
    std::int64_t first_param = 0;
    std::int64_t length = 0;
    std::int64_t slots = 1;
    std::int64_t element_bytes = sizeof(float);

    [[nodiscard]] std::int64_t slot_stride() const;

    /// The address of a slot's first value.
    [[nodiscard]] void* slot(std::int64_t index) const;
    [[nodiscard]] float* floats() const { return static_cast<float*>(slot(0)); }
};

class OptimizerMemory {
public:
    /// `zeros` and `copy_of` work on the stream.
    OptimizerMemory(const Backend& backend, Stream stream) : backend_(backend), setup_stream_(stream) {}

    /// Only queues its clearing.
    DeviceArray zeros(std::int64_t first_param, std::int64_t length, std::int64_t slots = 1,
                      std::int64_t element_bytes = sizeof(float));

    template <class T>
    T* copy_of(const std::vector<T>& values) {
        auto* copy = static_cast<T*>(allocate(values.size() * sizeof(T)));
        if (!values.empty()) backend_.upload(copy, values.data(), values.size() * sizeof(T), setup_stream_);
        return copy;
    }

    /// `T` has the size of the array's elements.
    template <class T>
    [[nodiscard]] std::vector<T> read(const DeviceArray& array, Stream stream) const {
        std::vector<T> values(static_cast<std::size_t>(array.slots * array.length));
        for (std::int64_t i = 0; i < array.slots && array.length > 0; ++i) {
            backend_.download(values.data() + i * array.length, array.slot(i), slot_bytes(array), stream);
        }
        return values;
    }

    template <class T>
    void write(const DeviceArray& array, const std::vector<T>& values, Stream stream) const {
        for (std::int64_t i = 0; i < array.slots && array.length > 0; ++i) {
            backend_.upload(array.slot(i), values.data() + i * array.length, slot_bytes(array), stream);
        }
    }

private:
    static std::size_t slot_bytes(const DeviceArray& array) {
        return static_cast<std::size_t>(array.length * array.element_bytes);
    }

    void* allocate(std::size_t bytes);

    const Backend& backend_;
    Stream setup_stream_;
    std::vector<std::shared_ptr<void>> allocations_;
};

}  // namespace kiln::detail
