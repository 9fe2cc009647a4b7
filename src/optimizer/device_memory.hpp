// The device memory that an optimizer owns.
#pragma once

#include "optimizer/kernels.hpp"

#include <memory>
#include <vector>

namespace kiln::detail {

/// One or more slots of values. Each is placed so that wide items are as aligned in it as in the flat vector.
struct DeviceArray {
    opt::Array view;
    std::int64_t first_param = 0;
    std::int64_t length = 0;
    std::int64_t slots = 1;

    [[nodiscard]] std::int64_t slot_stride() const;
    [[nodiscard]] std::int64_t element_bytes() const { return view.is_half ? 2 : 4; }

    /// The address of a slot's first value.
    [[nodiscard]] void* slot(std::int64_t index) const;
    [[nodiscard]] float* floats() const { return static_cast<float*>(slot(0)); }
};

class OptimizerMemory {
public:
    explicit OptimizerMemory(const Backend& backend) : backend_(backend) {}

    /// Queues its clearing on the default stream.
    DeviceArray zeros(std::int64_t first_param, std::int64_t length, std::int64_t slots = 1, bool is_half = false);

    template <class T>
    T* copy_of(const std::vector<T>& values) {
        auto* copy = static_cast<T*>(allocate(values.size() * sizeof(T)));
        if (!values.empty()) backend_.upload(copy, values.data(), values.size() * sizeof(T), nullptr);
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

    /// These two convert if the array holds halves.
    [[nodiscard]] std::vector<float> read_floats(const DeviceArray& array, Stream stream) const;
    void write_floats(const DeviceArray& array, const std::vector<float>& values, Stream stream) const;

private:
    static std::size_t slot_bytes(const DeviceArray& array) {
        return static_cast<std::size_t>(array.length * array.element_bytes());
    }

    void* allocate(std::size_t bytes);

    const Backend& backend_;
    std::vector<std::shared_ptr<void>> allocations_;
};

}  // namespace kiln::detail
