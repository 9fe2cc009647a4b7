#include "io/disk.hpp"

#include "base/files.hpp"
#include "base/os.hpp"

#include <algorithm>
#include <cerrno>

namespace kiln::detail::io {

namespace fs = std::filesystem;

InputFile::InputFile(const fs::path& file) : name_(os::text_of(file)) {
    if (!is_file_or_absent(file)) fail(ErrorKind::io, "cannot read {}: it is not a regular file", name_);
    stream_.open(file, std::ios::binary | std::ios::ate);
    if (!stream_) fail(ErrorKind::io, "cannot read {}: {}", name_, std::generic_category().message(errno));
    position_ = size_ = static_cast<std::uint64_t>(stream_.tellg());
}

void InputFile::read(std::uint64_t offset, void* into, std::uint64_t bytes) {
    // Seeking would empty the stream's buffer.
    if (offset != position_) stream_.seekg(static_cast<std::streamoff>(offset));
    position_ = offset + bytes;
    if (!stream_.read(static_cast<char*>(into), static_cast<std::streamsize>(bytes))) {
        refuse("expected {} bytes at offset {}, but could read {}", bytes, offset, stream_.gcount());
    }
}

std::string InputFile::text(std::uint64_t offset, std::uint64_t bytes) {
    std::string text(bytes, '\0');
    read(offset, text.data(), bytes);
    return text;
}

void MemoryFile::read(std::uint64_t offset, void* into, std::uint64_t bytes) {
    if (offset > size_ || bytes > size_ - offset)
        refuse("expected {} bytes at offset {}, but there are {} in all", bytes, offset, size_);
    std::ranges::copy(bytes_.subspan(offset, bytes), static_cast<std::byte*>(into));
}

void require_other_file(const fs::path& output, const fs::path& input) {
    std::error_code absent;
    if (fs::equivalent(output, input, absent)) {
        fail(ErrorKind::argument, "writing {} would overwrite {}, which it is made from", os::text_of(output),
             os::text_of(input));
    }
}

void write_file(const fs::path& file, std::span<const std::string_view> pieces) {
    ResultFile result(file);
    for (const std::string_view piece : pieces) result.write(piece);
    result.commit();
}

}  // namespace kiln::detail::io
