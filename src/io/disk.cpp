#include "io/disk.hpp"

#include "base/files.hpp"

#include <cerrno>

namespace kiln::detail::io {
namespace {

namespace fs = std::filesystem;

// Opening a pipe would wait for ever, and a rename would put a file in a device's place.
void require_file_or_absent(const fs::path& file, std::string_view action) {
    std::error_code left_to_open;
    const fs::file_status status = fs::status(file, left_to_open);
    if (fs::exists(status) && !fs::is_regular_file(status)) {
        fail(ErrorKind::io, "cannot {} {}: it is not a regular file", action, file.string());
    }
}

// Unlike weakly_canonical, this follows a link whose target is yet to be made.
fs::path landing_place(const fs::path& file) {
    constexpr int kMostLinks = 40;
    fs::path path = fs::absolute(file);
    for (int i = 0; i < kMostLinks && fs::is_symlink(path); ++i) path = path.parent_path() / fs::read_symlink(path);
    return fs::canonical(path.parent_path()) / path.filename();
}

}  // namespace

InputFile::InputFile(const fs::path& file) : name_(file.string()) {
    require_file_or_absent(file, "read");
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

void require_other_file(const fs::path& output, const fs::path& input) {
    std::error_code absent;
    if (fs::equivalent(output, input, absent)) {
        fail(ErrorKind::argument, "writing {} would overwrite {}, which it is made from", output.string(),
             input.string());
    }
}

void write_file(const fs::path& file, std::span<const std::string_view> pieces) {
    require_file_or_absent(file, "write");
    try {
        const fs::path target = landing_place(file);
        // A rename asks only the folder for permission.
        if (os::is_read_only(target)) fail(ErrorKind::io, "cannot write {}: it is read-only", file.string());
        const fs::file_status old = fs::status(target);
        replace_file(target, pieces, os::Flush::now, os::Audience::anyone,
                     fs::exists(old) ? std::optional(old.permissions()) : std::nullopt);
    } catch (const fs::filesystem_error& error) {
        fail(ErrorKind::io, "cannot write {}: {}", file.string(), error.code().message());
    }
}

}  // namespace kiln::detail::io
