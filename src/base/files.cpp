#include "base/files.hpp"

#include "base/fail.hpp"

#include <fmt/core.h>

#include <random>

namespace kiln::detail {

namespace fs = std::filesystem;

Draft::Draft(fs::path file, os::Audience audience, std::optional<fs::perms> permissions)
    : file_(std::move(file)),
      draft_(file_.parent_path() / (random_name() + ".tmp")),
      permissions_(permissions),
      open_(std::make_unique<os::NewFile>(draft_, permissions ? os::Audience::owner : audience)) {}

Draft::~Draft() {
    open_.reset();
    std::error_code absent;
    fs::remove(draft_, absent);
}

void Draft::commit(os::Flush flush) {
    open_->close(flush);
    std::error_code ignored;
    if (permissions_) fs::permissions(draft_, *permissions_, ignored);
    os::replace_file(draft_, file_);
}

template <class Work>
void ResultFile::attempt(const Work& work) const {
    try {
        work();
    } catch (const fs::filesystem_error& error) {
        fail(ErrorKind::io, "cannot write {}: {}", os::text_of(file_), error.code().message());
    }
}

ResultFile::ResultFile(fs::path file) : file_(std::move(file)) {
    if (!is_file_or_absent(file_)) fail(ErrorKind::io, "cannot write {}: it is not a regular file", os::text_of(file_));
    attempt([&] {
        const fs::path target = landing_place(file_);
        // A rename asks only the folder for permission.
        if (os::is_read_only(target)) fail(ErrorKind::io, "cannot write {}: it is read-only", os::text_of(file_));
        const fs::file_status old = fs::status(target);
        draft_ = std::make_unique<Draft>(target, os::Audience::anyone,
                                         fs::exists(old) ? std::optional(old.permissions()) : std::nullopt);
    });
}

void ResultFile::write(std::string_view bytes) {
    attempt([&] { draft_->write(bytes); });
}

void ResultFile::commit() {
    attempt([&] { draft_->commit(os::Flush::now); });
}

fs::path landing_place(const fs::path& file) {
    constexpr int kMostLinks = 40;
    std::error_code left_to_open;
    fs::path path = fs::absolute(file);
    for (int i = 0; i < kMostLinks && fs::is_symlink(path, left_to_open); ++i)
        path = path.parent_path() / fs::read_symlink(path);
    const fs::path folder = fs::canonical(path.parent_path(), left_to_open);
    return left_to_open ? path : folder / path.filename();
}

bool is_file_or_absent(const fs::path& file) {
    std::error_code left_to_open;
    const fs::file_status status = fs::status(file, left_to_open);
    return !fs::exists(status) || fs::is_regular_file(status);
}

void create_folders(const fs::path& folder, os::Audience audience) {
    std::error_code left_to_create;
    if (!folder.has_relative_path() || fs::exists(folder, left_to_create)) return;
    create_folders(folder.parent_path(), audience);
    os::create_folder(folder, audience);
}

std::string random_name() {
    std::random_device random;
    return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace kiln::detail
