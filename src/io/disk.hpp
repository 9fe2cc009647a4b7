// The user's files, with failures reported as `Error`.
#pragma once

#include "base/fail.hpp"

#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <string_view>

namespace kiln::detail::io {

static_assert(std::endian::native == std::endian::little, "both file formats hold arrays as they lie in memory");

class InputFile {
public:
    explicit InputFile(const std::filesystem::path& file);
    virtual ~InputFile() = default;
    InputFile(const InputFile&) = delete;
    InputFile& operator=(const InputFile&) = delete;

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] std::uint64_t size() const { return size_; }

    virtual void read(std::uint64_t offset, void* into, std::uint64_t bytes);
    [[nodiscard]] std::string text(std::uint64_t offset, std::uint64_t bytes);

    /// Fails because of what the file holds.
    template <class... Args>
    [[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) const {
        fail(ErrorKind::io, "{}: {}", name_, fmt::format(message, std::forward<Args>(args)...));
    }

protected:
    InputFile(std::string name, std::uint64_t size) : size_(size), name_(std::move(name)) {}

    std::uint64_t size_ = 0;
    std::uint64_t position_ = 0;

private:
    std::string name_;
    std::ifstream stream_;
};

/// The bytes of a file, in memory that must outlive it.
class MemoryFile : public InputFile {
public:
    MemoryFile(std::string name, std::span<const std::byte> bytes)
        : InputFile(std::move(name), bytes.size()), bytes_(bytes) {}

    void read(std::uint64_t offset, void* into, std::uint64_t bytes) override;

private:
    std::span<const std::byte> bytes_;
};

/// Fails if the two names, by whatever links, are of one file.
void require_other_file(const std::filesystem::path& output, const std::filesystem::path& input);

/// As a `ResultFile`.
void write_file(const std::filesystem::path& file, std::span<const std::string_view> pieces);

template <class Values>
std::string_view bytes_of(const Values& values) {
    return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(*values.data())};
}

}  // namespace kiln::detail::io
