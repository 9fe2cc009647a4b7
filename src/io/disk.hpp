// The user's files, with failures reported as `Error`.
#pragma once

#include "base/fail.hpp"

#include <bit>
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

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] std::uint64_t size() const { return size_; }

    void read(std::uint64_t offset, void* into, std::uint64_t bytes);
    [[nodiscard]] std::string text(std::uint64_t offset, std::uint64_t bytes);

    /// Fails because of what the file holds.
    template <class... Args>
    [[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) const {
        fail(ErrorKind::io, "{}: {}", name_, fmt::format(message, std::forward<Args>(args)...));
    }

private:
    std::string name_;
    std::uint64_t size_ = 0;
    std::uint64_t position_ = 0;
    std::ifstream stream_;
};

/// Fails if the two names, by whatever links, are of one file.
void require_other_file(const std::filesystem::path& output, const std::filesystem::path& input);

/// Whole or not at all, and on the disk before it takes its name. A link keeps pointing at the result.
/// An earlier file keeps its permissions, and a read-only one is refused.
void write_file(const std::filesystem::path& file, std::span<const std::string_view> pieces);

template <class Values>
std::string_view bytes_of(const Values& values) {
    return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(*values.data())};
}

}  // namespace kiln::detail::io
