#include "files.hpp"

#include "console.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <iterator>
#include <random>
#include <system_error>

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kMaxTextBytes = 16 << 20;

std::string last_os_error() {
    return std::generic_category().message(errno);
}

void reject_unless_file_or_absent(const std::string& file) {
    std::error_code left_to_open;
    const fs::file_status status = fs::status(file, left_to_open);
    if (fs::exists(status) && !fs::is_regular_file(status)) reject("{} is not a regular file", file);
}

// Unlike weakly_canonical, this follows a link whose target is yet to be made. Faults are left to opening the file.
fs::path landing_place(const std::string& file) {
    constexpr int kMostLinks = 40;
    std::error_code error;
    fs::path path = fs::absolute(file);
    for (int i = 0; i < kMostLinks && fs::is_symlink(path, error); ++i)
        path = path.parent_path() / fs::read_symlink(path);
    const fs::path folder = fs::canonical(path.parent_path(), error);
    return error ? path : folder / path.filename();
}

std::string identity_of(const std::string& file) {
    const fs::path place = landing_place(file);
    struct stat status = {};
    return stat(place.c_str(), &status) == 0 ? fmt::format("{} {}", status.st_dev, status.st_ino) : place.string();
}

}  // namespace

std::ifstream open_input(const std::string& file) {
    reject_unless_file_or_absent(file);
    std::ifstream stream(file, std::ios::binary);
    if (!stream) reject("cannot read {}: {}", file, last_os_error());
    return stream;
}

std::string read_text(const std::string& file) {
    std::ifstream stream = open_input(file);
    if (const std::uintmax_t size = fs::file_size(file); size > kMaxTextBytes) {
        reject("{} has {} bytes; the limit for a text file is {}", file, size, kMaxTextBytes);
    }
    return {std::istreambuf_iterator<char>(stream), {}};
}

bool has_extension(const std::string& file, std::string_view extension) {
    const auto lower_case = [](unsigned char c) { return std::tolower(c); };
    return std::ranges::equal(fs::path(file).extension().string(), extension, {}, lower_case);
}

void FileRoles::reads(const std::string& file) {
    if (!file.empty()) names_.emplace(identity_of(file), file);
}

void FileRoles::reads(const Config& config) {
    for (const fs::path& file : config.files()) reads(file.string());
}

void FileRoles::writes(std::string_view flag, const std::string& file) {
    if (file.empty()) return;
    if (const auto [other, is_new] = names_.emplace(identity_of(file), file); !is_new) {
        reject("{} would overwrite {}", flag, other->second);
    }
    const OutputFile trial(file);
}

OutputFile::OutputFile(const std::string& file) : name_(file), target_(landing_place(file)) {
    reject_unless_file_or_absent(file);
    // A rename asks only the folder for permission, and nothing stops root.
    struct stat old = {};
    const bool replaces = stat(target_.c_str(), &old) == 0;
    require(replaces || errno == ENOENT);
    if (replaces && ((old.st_mode & S_IWUSR) == 0 || access(target_.c_str(), W_OK) != 0)) {
        throw Error(ErrorKind::io, fmt::format("cannot write {}: it is read-only", file));
    }
    // A link keeps pointing at the result, and the rename stays within one file system.
    partial_ = target_.parent_path() / fmt::format("kiln-{:08x}.partial", std::random_device{}());
    // The earlier file may be private, so the draft is until it takes that one's permissions.
    const int descriptor = open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666);
    if (descriptor >= 0) stream_ = {fdopen(descriptor, "wb"), std::fclose};
    if (!stream_) require(false);
}

OutputFile::~OutputFile() {
    std::error_code ignored;
    fs::remove(partial_, ignored);
}

void OutputFile::write(std::span<const std::byte> bytes) {
    require(std::fwrite(bytes.data(), 1, bytes.size(), stream_.get()) == bytes.size());
}

void OutputFile::commit() {
    require(std::fclose(stream_.release()) == 0);
    if (fs::exists(target_)) fs::permissions(partial_, fs::status(target_).permissions());
    fs::rename(partial_, target_);
}

void OutputFile::require(bool succeeded) const {
    if (!succeeded) throw Error(ErrorKind::io, fmt::format("cannot write {}: {}", name_, last_os_error()));
    if (interrupts_.happened()) throw Error(ErrorKind::io, fmt::format("interrupted; {} was not written", name_));
}

}  // namespace kiln::cli
