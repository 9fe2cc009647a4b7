#pragma once

#include "runtime/backend.hpp"

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace kiln::detail {

/// A flat vector in device memory, which is either its own or the caller's. The backend must outlive it.
class DeviceFloats {
public:
    /// Allocates, uninitialised, unless it is given `memory`.
    DeviceFloats(const Backend& backend, std::int64_t count, float* memory = nullptr)
        : backend_(&backend),
          count_(static_cast<std::size_t>(count)),
          owned_(memory != nullptr ? nullptr : backend.allocate(count_ * sizeof(float))),
          data_(memory != nullptr ? memory : static_cast<float*>(owned_.get())) {}

    [[nodiscard]] float* data() const { return data_; }
    [[nodiscard]] bool is_owned() const { return owned_ != nullptr; }

    /// Only the cpu device can read through it.
    [[nodiscard]] std::span<float> span() const { return {data_, count_}; }

    /// These two may cover only the start.
    void upload(std::span<const float> values, Stream stream) const {
        if (!values.empty()) backend_->upload(data_, values.data(), values.size_bytes(), stream);
    }

    [[nodiscard]] std::vector<float> download(Stream stream, std::size_t most = SIZE_MAX) const {
        std::vector<float> values(std::min(count_, most));
        if (!values.empty()) backend_->download(values.data(), data_, values.size() * sizeof(float), stream);
        return values;
    }

private:
    const Backend* backend_;
    std::size_t count_;
    std::shared_ptr<void> owned_;
    float* data_;
};

}  // namespace kiln::detail
