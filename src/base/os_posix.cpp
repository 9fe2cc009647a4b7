#ifndef _WIN32

#include "base/os.hpp"

#include "base/fail.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <system_error>
#include <thread>
#include <utility>

namespace kiln::detail::os {
namespace {

namespace fs = std::filesystem;

class SignalGuard {
public:
    SignalGuard() {
        sigset_t held;
        sigemptyset(&held);
        for (std::size_t i = 0; i < kSignals.size(); ++i) {
            sigaddset(&held, kSignals[i]);
            sigaction(kSignals[i], nullptr, &handlers_[i]);
        }
        pthread_sigmask(SIG_BLOCK, &held, &mask_);
    }

    SignalGuard(const SignalGuard&) = delete;
    SignalGuard& operator=(const SignalGuard&) = delete;

    ~SignalGuard() {
        for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &handlers_[i], nullptr);
        pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
    }

private:
    static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGXFSZ};
    std::array<struct sigaction, kSignals.size()> handlers_ = {};
    sigset_t mask_ = {};
};

bool read_at(std::ifstream& file, std::uint64_t offset, void* into, std::size_t bytes) {
    file.seekg(static_cast<std::streamoff>(offset));
    return file.read(static_cast<char*>(into), static_cast<std::streamsize>(bytes)).good();
}

mode_t folder_mode(Audience audience) {
    return audience == Audience::owner ? 0700 : audience == Audience::readers ? 0775 : 0777;
}

bool has_mode(const fs::path& path, mode_t any_of) {
    struct stat status = {};
    return stat(path.c_str(), &status) == 0 && (status.st_mode & any_of) != 0;
}

}  // namespace

std::string text_of(const fs::path& path) {
    return path.native();
}

fs::path path_of(std::string_view text) {
    return text;
}

fs::path short_path(const fs::path& path) {
    return path;
}

Library::Library(const fs::path& file) : handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (!handle_) problem_ = dlerror();
}

void* Library::symbol(const char* name) const {
    return handle_ ? dlsym(handle_, name) : nullptr;
}

FileLock::FileLock(fs::path file, std::chrono::milliseconds patience) : file_(std::move(file)) {
    // NFS locks only a file that is open for writing.
    const int descriptor = open(file_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (descriptor < 0) return;
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK || std::chrono::steady_clock::now() > deadline) {
            close(descriptor);
            return;
        }
        std::this_thread::sleep_for(kPollInterval);
    }
    handle_ = descriptor;
}

FileLock::~FileLock() {
    if (handle_ < 0) return;
    const int descriptor = static_cast<int>(handle_);
    unlink(file_.c_str());
    flock(descriptor, LOCK_UN);  // Closing alone would leave it locked by a child that was forked meanwhile.
    close(descriptor);
}

fs::path library_of(const void* symbol) {
    Dl_info info = {};
    return dladdr(symbol, &info) != 0 ? info.dli_fname : "";
}

std::string linker_notes(const fs::path& library) {
    constexpr std::size_t kLargestNote = 4096;
    std::ifstream file(library, std::ios::binary);
    Elf64_Ehdr header = {};
    if (!read_at(file, 0, &header, sizeof header)) return {};

    std::string notes;
    Elf64_Phdr segment = {};
    for (std::size_t i = 0; i < header.e_phnum; ++i) {
        if (!read_at(file, header.e_phoff + i * sizeof segment, &segment, sizeof segment)) break;
        if (segment.p_type != PT_NOTE || segment.p_filesz > kLargestNote) continue;
        std::string note(segment.p_filesz, '\0');
        if (read_at(file, segment.p_offset, note.data(), note.size())) notes += note;
    }
    return notes;
}

fs::path executable_path() {
    std::error_code ignored;
    return fs::read_symlink("/proc/self/exe", ignored);
}

int process_id() {
    return getpid();
}

std::string environment(const char* name) {
    const char* value = std::getenv(name);
    return value ? value : "";
}

fs::path user_cache_folder() {
    if (fs::path xdg = environment("XDG_CACHE_HOME"); xdg.is_absolute()) return xdg;
    const fs::path home = environment("HOME");
    return home.empty() ? home : home / ".cache";
}

std::vector<fs::path> glob(const fs::path& folder, std::string_view pattern) {
    std::string escaped;
    for (const char c : folder.native()) {
        if (std::string_view("\\*?[").find(c) != std::string_view::npos) escaped += '\\';
        escaped += c;
    }
    glob_t matches = {};
    ::glob((fs::path(escaped) / pattern).c_str(), 0, nullptr, &matches);
    std::vector<fs::path> paths(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
    globfree(&matches);
    return paths;
}

NewFile::NewFile(fs::path file, Audience audience)
    : file_(std::move(file)),
      handle_(open(file_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, folder_mode(audience) & 0666)) {
    require(handle_ != -1);
}

NewFile::~NewFile() {
    if (handle_ != -1) ::close(static_cast<int>(handle_));
}

void NewFile::write(std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t written = ::write(static_cast<int>(handle_), bytes.data(), bytes.size());
        require(written >= 0 || errno == EINTR);
        if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
    }
}

void NewFile::close(Flush flush) {
    require(flush == Flush::later || fsync(static_cast<int>(handle_)) == 0);
    // A network file system may report a full disk only on closing.
    require(::close(static_cast<int>(std::exchange(handle_, -1))) == 0);
}

void NewFile::require(bool succeeded) const {
    if (!succeeded) throw fs::filesystem_error("cannot write", file_, std::error_code(errno, std::generic_category()));
}

void replace_file(const fs::path& from, const fs::path& to) {
    fs::rename(from, to);
}

void create_folder(const fs::path& folder, Audience audience) {
    if (mkdir(folder.c_str(), folder_mode(audience)) == 0 || errno == EEXIST) return;
    throw fs::filesystem_error("cannot make", folder, std::error_code(errno, std::generic_category()));
}

bool is_read_only(const fs::path& file) {
    return access(file.c_str(), F_OK) == 0 && (!has_mode(file, S_IWUSR) || access(file.c_str(), W_OK) != 0);
}

bool anyone_can_write(const fs::path& path) {
    return has_mode(path, S_IWOTH) && (access(path.c_str(), W_OK) == 0 || errno != EROFS);
}

bool belongs_to_another(const fs::path& path) {
    struct stat status = {};
    return lstat(path.c_str(), &status) == 0 && status.st_uid != 0 && status.st_uid != geteuid();
}

bool is_shared(const fs::path& path) {
    return has_mode(path, S_IRWXG | S_IRWXO);
}

void use_binary_streams() {}

bool write_text(std::FILE* stream, std::string_view text) {
    return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
}

bool is_terminal(std::FILE* stream) {
    return isatty(fileno(stream)) != 0;
}

std::vector<int> abandonment_signals() {
    return {SIGHUP, SIGPIPE};
}

void run_keeping_signal_handlers(const std::function<void()>& work) {
    const SignalGuard guard;
    work();
}

void run_with_stack(std::size_t bytes, std::function<void()> work) {
    const auto start = [](void* function) -> void* {
        (*static_cast<std::function<void()>*>(function))();
        return nullptr;
    };
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, bytes);
    pthread_t thread = {};
    const int error = pthread_create(&thread, &attributes, start, &work);
    pthread_attr_destroy(&attributes);
    if (error != 0) fail(ErrorKind::unavailable, "cannot start a thread: {}", std::generic_category().message(error));
    pthread_join(thread, nullptr);
}

}  // namespace kiln::detail::os

#endif
