#pragma once

#include <kiln/engine.hpp>
#include <kiln/view.hpp>

#include <cstddef>
#include <memory>
#include <ranges>

namespace kiln {

struct CopyOptions {
    std::size_t offset = 0;   ///< Bytes into the buffer.
    Stream stream = nullptr;  ///< The copy follows the work queued here.
};

/// Memory on an engine's device, uninitialised. Uploads and downloads return once the copy is complete.
class Buffer {
public:
    Buffer(const Engine& engine, std::size_t bytes);

    /// Holds a copy of `values`.
    template <std::ranges::contiguous_range Values>
    Buffer(const Engine& engine, const Values& values) : Buffer(engine, bytes_of(values)) {
        fill(std::ranges::data(values));
    }

    Buffer(Buffer&& other) noexcept;
    Buffer& operator=(Buffer&& other) noexcept;
    ~Buffer();

    /// The device address.
    template <class T = void>
    [[nodiscard]] T* data() const {
        return static_cast<T*>(memory_.get());
    }

    [[nodiscard]] std::size_t bytes() const { return memory_ ? bytes_ : 0; }

    void upload(const void* host, std::size_t bytes, const CopyOptions& options = {});
    void download(void* host, std::size_t bytes, const CopyOptions& options = {}) const;

    template <std::ranges::contiguous_range Values>
    void upload(const Values& values, const CopyOptions& options = {}) {
        upload(std::ranges::data(values), bytes_of(values), options);
    }

    template <std::ranges::contiguous_range Values>
    void download(Values&& values, const CopyOptions& options = {}) const {
        download(std::ranges::data(values), bytes_of(values), options);
    }

private:
    void fill(const void* host);

    template <class Values>
    static std::size_t bytes_of(const Values& values) {
        return std::ranges::size(values) * sizeof(*std::ranges::data(values));
    }

    std::shared_ptr<detail::EngineState> engine_;
    std::shared_ptr<void> memory_;
    std::size_t bytes_;
};

/// Scratch memory for one call at a time. A smaller one than `Model::workspace_bytes` means smaller chunks.
class Workspace {
public:
    Workspace(const Engine& engine, std::size_t bytes);

    /// Over the caller's device memory, which must outlive the calls that use it.
    Workspace(void* memory, std::size_t bytes);

    [[nodiscard]] void* data() const { return memory_.get(); }
    [[nodiscard]] std::size_t bytes() const { return memory_ ? bytes_ : 0; }

private:
    std::shared_ptr<void> memory_;
    std::size_t bytes_;
};

}  // namespace kiln
