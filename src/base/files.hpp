#pragma once

#include "base/os.hpp"

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::detail {

/// A file that takes its name at `commit`, so that readers see all of it or none. Until then, whatever has that name is
/// left alone. Throws `filesystem_error`.
class Draft {
public:
    /// Given `permissions`, it is the owner's alone until it is whole, and then gets those.
    Draft(std::filesystem::path file, os::Audience audience, std::optional<std::filesystem::perms> permissions = {});
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();

    void write(std::string_view bytes) { open_->write(bytes); }
    void commit(os::Flush flush);

private:
    std::filesystem::path file_;
    std::filesystem::path draft_;
    std::optional<std::filesystem::perms> permissions_;
    std::unique_ptr<os::NewFile> open_;
};

/// A draft of a file that the user named, which is on the disk before it takes that name. A link keeps pointing at the
/// result. An earlier file keeps its permissions, and a read-only one is refused. Throws `Error`.
class ResultFile {
public:
    explicit ResultFile(std::filesystem::path file);

    void write(std::string_view bytes);
    void commit();

private:
    template <class Work>
    void attempt(const Work& work) const;

    std::filesystem::path file_;
    std::unique_ptr<Draft> draft_;
};

/// Where a write to a name lands. Unlike `weakly_canonical`, it follows a link whose target is yet to be made.
std::filesystem::path landing_place(const std::filesystem::path& file);

/// False for a pipe, which would wait for ever when opened, and for a device, which a rename would replace.
bool is_file_or_absent(const std::filesystem::path& file);

/// Makes a folder and those on the way to it. Throws `filesystem_error`.
void create_folders(const std::filesystem::path& folder, os::Audience audience);

/// A file name that no other thread, process or machine picks.
std::string random_name();

}  // namespace kiln::detail
