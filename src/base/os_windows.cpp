#ifdef _WIN32

#include "base/os.hpp"

#include "base/fail.hpp"

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <fcntl.h>
#include <io.h>
#include <process.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <system_error>
#include <thread>
#include <utility>

namespace kiln::detail::os {
namespace {

namespace fs = std::filesystem;

constexpr DWORD kLongestText = 32768;  // Of a path, and of a variable.

std::error_code last_error() {
    return {static_cast<int>(GetLastError()), std::system_category()};
}

// Here and in `narrow`, a broken character becomes U+FFFD, where the standard library would throw.
std::wstring widen(std::string_view text) {
    const auto size = static_cast<int>(text.size());
    std::wstring wide(text.size(), L'\0');
    wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
    return wide;
}

std::string narrow(std::wstring_view wide) {
    const auto size = static_cast<int>(wide.size());
    std::string text(3 * wide.size(), '\0');
    text.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), size, text.data(), 3 * size, nullptr, nullptr));
    return text;
}

HANDLE handle_of(std::FILE* stream) {
    return reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream)));
}

fs::path module_path(HMODULE module) {
    std::wstring name(kLongestText, L'\0');
    name.resize(GetModuleFileNameW(module, name.data(), kLongestText));
    return name;
}

// Neither the working directory nor PATH is searched. A bare name is the driver's, which is a system library.
HMODULE load(const fs::path& file) {
    if (!file.has_parent_path()) return LoadLibraryExW(file.c_str(), nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
    std::error_code ignored;
    return LoadLibraryExW(fs::absolute(file, ignored).make_preferred().c_str(), nullptr,
                          LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

void add_matches(const fs::path& folder, const fs::path& name, std::vector<fs::path>& matches) {
    WIN32_FIND_DATAW found = {};
    HANDLE search = FindFirstFileW((folder / name).c_str(), &found);
    if (search == INVALID_HANDLE_VALUE) return;
    do {
        if (found.cFileName[0] != L'.') matches.push_back(folder / found.cFileName);
    } while (FindNextFileW(search, &found));
    FindClose(search);
}

}  // namespace

std::string text_of(const fs::path& path) {
    return narrow(path.native());
}

fs::path path_of(std::string_view text) {
    return widen(text);
}

fs::path short_path(const fs::path& path) {
    std::wstring name(kLongestText, L'\0');
    name.resize(GetShortPathNameW(path.c_str(), name.data(), kLongestText));
    return name.empty() ? path : fs::path(name);
}

Library::Library(const fs::path& file) : handle_(load(file)) {
    if (handle_) return;
    const std::error_code error = last_error();
    problem_ = fmt::format("{}: {}", text_of(file), error.message());
}

void* Library::symbol(const char* name) const {
    return handle_ ? reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name)) : nullptr;
}

// A file that is opened without sharing is a lock in itself.
FileLock::FileLock(fs::path file, std::chrono::milliseconds patience) : file_(std::move(file)) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (true) {
        HANDLE handle =
            CreateFileW(file_.c_str(), GENERIC_WRITE, 0, nullptr, OPEN_ALWAYS, FILE_FLAG_DELETE_ON_CLOSE, nullptr);
        if (handle != INVALID_HANDLE_VALUE) {
            handle_ = reinterpret_cast<std::intptr_t>(handle);
            return;
        }
        if (GetLastError() != ERROR_SHARING_VIOLATION || std::chrono::steady_clock::now() > deadline) return;
        std::this_thread::sleep_for(kPollInterval);
    }
}

FileLock::~FileLock() {
    if (handle_ != -1) CloseHandle(reinterpret_cast<HANDLE>(handle_));
}

fs::path library_of(const void* symbol) {
    constexpr DWORD kFlags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    HMODULE module = nullptr;
    return GetModuleHandleExW(kFlags, static_cast<LPCWSTR>(symbol), &module) ? module_path(module) : fs::path();
}

// A DLL's headers hold the time of linking, a checksum and the size of each section.
std::string linker_notes(const fs::path& library) {
    std::string headers(1024, '\0');
    std::ifstream(library, std::ios::binary).read(headers.data(), std::ssize(headers));
    return headers;
}

fs::path executable_path() {
    return module_path(nullptr);
}

int process_id() {
    return static_cast<int>(GetCurrentProcessId());
}

std::string environment(const char* name) {
    std::wstring value(kLongestText, L'\0');
    value.resize(GetEnvironmentVariableW(widen(name).c_str(), value.data(), kLongestText));
    return narrow(value);
}

fs::path user_cache_folder() {
    return path_of(environment("LOCALAPPDATA"));
}

std::vector<fs::path> glob(const fs::path& folder, std::string_view pattern) {
    std::vector<fs::path> paths = {folder};
    for (const fs::path& name : path_of(pattern)) {
        std::vector<fs::path> matches;
        for (const fs::path& path : paths) add_matches(path, name, matches);
        paths = std::move(matches);
    }
    std::ranges::sort(paths);
    return paths;
}

NewFile::NewFile(fs::path file, Audience /*audience*/)
    : file_(std::move(file)),
      handle_(reinterpret_cast<std::intptr_t>(
          CreateFileW(file_.c_str(), GENERIC_WRITE, 0, nullptr, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, nullptr))) {
    require(handle_ != -1);
}

NewFile::~NewFile() {
    if (handle_ != -1) CloseHandle(reinterpret_cast<HANDLE>(handle_));
}

void NewFile::write(std::string_view bytes) {
    constexpr std::size_t kLargestWrite = 1 << 30;
    while (!bytes.empty()) {
        const auto count = static_cast<DWORD>(std::min(bytes.size(), kLargestWrite));
        DWORD written = 0;
        require(WriteFile(reinterpret_cast<HANDLE>(handle_), bytes.data(), count, &written, nullptr));
        bytes.remove_prefix(written);
    }
}

void NewFile::close(Flush flush) {
    require(flush == Flush::later || FlushFileBuffers(reinterpret_cast<HANDLE>(handle_)));
    require(CloseHandle(reinterpret_cast<HANDLE>(std::exchange(handle_, -1))));
}

void NewFile::require(bool succeeded) const {
    if (!succeeded) throw fs::filesystem_error("cannot write", file_, last_error());
}

void replace_file(const fs::path& from, const fs::path& to) {
    using namespace std::chrono_literals;
    const auto deadline = std::chrono::steady_clock::now() + 2s;
    while (!MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING)) {
        const std::error_code error = last_error();
        const bool in_use = error.value() == ERROR_ACCESS_DENIED || error.value() == ERROR_SHARING_VIOLATION;
        if (!in_use || std::chrono::steady_clock::now() > deadline) {
            throw fs::filesystem_error("cannot rename", from, to, error);
        }
        std::this_thread::sleep_for(10ms);
    }
}

void create_folder(const fs::path& folder, Audience /*audience*/) {
    fs::create_directory(folder);
}

bool is_read_only(const fs::path& file) {
    const DWORD attributes = GetFileAttributesW(file.c_str());
    return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_READONLY) != 0;
}

bool anyone_can_write(const fs::path& /*path*/) {
    return false;
}

bool belongs_to_another(const fs::path& /*path*/) {
    return false;
}

bool is_shared(const fs::path& /*path*/) {
    return false;
}

void use_binary_streams() {
    for (std::FILE* stream : {stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
}

bool write_text(std::FILE* stream, std::string_view text) {
    DWORD unused = 0;
    if (!GetConsoleMode(handle_of(stream), &unused)) {
        return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
    }
    // Setting the console's code page would do too, but that would outlast the program.
    const std::wstring wide = widen(text);
    return std::fflush(stream) == 0 &&
           WriteConsoleW(handle_of(stream), wide.data(), static_cast<DWORD>(wide.size()), &unused, nullptr);
}

bool is_terminal(std::FILE* stream) {
    DWORD mode = 0;
    return GetConsoleMode(handle_of(stream), &mode) &&
           SetConsoleMode(handle_of(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

// It stands for Ctrl-Break, and for the closing of the console.
std::vector<int> abandonment_signals() {
    return {SIGBREAK};
}

// Windows cannot hold a signal back, and tells its handler only in exchange for another.
void run_keeping_signal_handlers(const std::function<void()>& work) {
    struct Kept {
        explicit Kept(int signal) : number(signal), handler(std::signal(signal, SIG_IGN)) { restore(); }
        ~Kept() { restore(); }
        void restore() const { std::signal(number, handler); }

        int number;
        void (*handler)(int);
    };
    const std::array kept = {Kept(SIGINT), Kept(SIGTERM)};
    work();
}

void run_with_stack(std::size_t bytes, std::function<void()> work) {
    const auto start = [](void* function) -> unsigned {
        (*static_cast<std::function<void()>*>(function))();
        return 0;
    };
    const auto thread = reinterpret_cast<HANDLE>(_beginthreadex(nullptr, static_cast<unsigned>(bytes), start, &work,
                                                                STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr));
    if (!thread) fail(ErrorKind::unavailable, "cannot start a thread: {}", std::generic_category().message(errno));
    WaitForSingleObject(thread, INFINITE);
    CloseHandle(thread);
}

}  // namespace kiln::detail::os

#endif
