#include "files.hpp"

#include "console.hpp"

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

void check_output(std::string_view what, const std::string& file, std::initializer_list<std::string> others) {
    for (const std::string& other : others) {
        std::error_code absent;
        if (other == file || fs::equivalent(other, file, absent)) reject("{} would overwrite {}", what, other);
    }
    const OutputFile trial(file);
}

OutputFile::OutputFile(const std::string& file) : name_(file) {
    reject_unless_file_or_absent(file);
    // A link keeps pointing at the result, and the rename stays within one file system.
    target_ = fs::weakly_canonical(fs::absolute(file));
    partial_ = target_.parent_path() / fmt::format("kiln-{:08x}.partial", std::random_device{}());
    stream_.open(partial_, std::ios::binary);
    require_healthy();
}

OutputFile::~OutputFile() {
    stream_.close();
    std::error_code ignored;
    fs::remove(partial_, ignored);
}

void OutputFile::write(std::span<const std::byte> bytes) {
    stream_.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    require_healthy();
}

void OutputFile::commit() {
    stream_.close();
    require_healthy();
    if (fs::exists(target_)) fs::permissions(partial_, fs::status(target_).permissions());
    fs::rename(partial_, target_);
}

void OutputFile::require_healthy() const {
    if (!stream_) throw Error(ErrorKind::io, fmt::format("cannot write {}: {}", name_, last_os_error()));
    if (interrupts_.happened()) throw Error(ErrorKind::io, fmt::format("interrupted; {} was not written", name_));
}

}  // namespace kiln::cli
