// Everything that the standard library cannot ask of the operating system. Each os_*.cpp serves one system.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail::os {

#ifdef _WIN32
constexpr bool kIsWindows = true;
#else
constexpr bool kIsWindows = false;
#endif

/// What parts the folders in a variable such as `PATH`.
constexpr std::string_view kListSeparator = kIsWindows ? ";" : ":";

/// kiln's text is UTF-8. On Windows, a path made from a string, and `path::string`, use some other encoding.
std::string text_of(const std::filesystem::path& path);
std::filesystem::path path_of(std::string_view text);

/// The 8.3 name, which is ASCII, that Windows has for an existing path on most drives. Else the path as it is.
std::filesystem::path short_path(const std::filesystem::path& path);

/// A shared library. It is never closed: its threads and exit handlers may outlive any owner.
class Library {
public:
    /// A bare file name is left to the system's loader to find.
    explicit Library(const std::filesystem::path& file);

    /// Why it could not be opened. Empty if it was.
    [[nodiscard]] const std::string& problem() const { return problem_; }

    /// Null if there is no such symbol.
    [[nodiscard]] void* symbol(const char* name) const;

private:
    void* handle_;
    std::string problem_;
};

/// Takes turns with other threads and processes. The system releases it if its holder dies.
///
/// It only saves work, and guarantees nothing: if the file cannot be made or locked in time, it goes on without.
class FileLock {
public:
    /// The file exists while the lock is held.
    FileLock(std::filesystem::path file, std::chrono::milliseconds patience);
    FileLock(const FileLock&) = delete;
    FileLock& operator=(const FileLock&) = delete;
    ~FileLock();

private:
    static constexpr std::chrono::milliseconds kPollInterval{10};
    std::filesystem::path file_;
    std::intptr_t handle_ = -1;
};

/// The file from which a symbol was loaded.
std::filesystem::path library_of(const void* symbol);

/// What the linker left in a library to identify the build. Reads a few bytes and loads nothing.
std::string linker_notes(const std::filesystem::path& library);

/// Empty if the system does not tell.
std::filesystem::path executable_path();

int process_id();

/// Empty if the variable is not set. On Windows it is UTF-8.
std::string environment(const char* name);

/// Where this user's programs keep their caches. Empty if the environment does not tell.
std::filesystem::path user_cache_folder();

/// The existing paths that match a shell pattern below `folder`, sorted. `folder` itself is taken literally.
/// Windows knows only `*` and `?`.
std::vector<std::filesystem::path> glob(const std::filesystem::path& folder, std::string_view pattern);

/// Whether a write waits until the disk has the data, so that it survives a power cut.
enum class Flush { later, now };

/// Who may use a new file or folder, as far as the umask allows. On Windows the folder around it decides.
enum class Audience {
    owner,
    readers,  ///< The owner and the group write, and anyone reads.
    anyone,
};

/// A file that must not exist yet, open for writing. Every call throws `filesystem_error`.
class NewFile {
public:
    NewFile(std::filesystem::path file, Audience audience);
    NewFile(const NewFile&) = delete;
    NewFile& operator=(const NewFile&) = delete;
    ~NewFile();

    void write(std::string_view bytes);
    void close(Flush flush);

private:
    void require(bool succeeded) const;

    std::filesystem::path file_;
    std::intptr_t handle_;  ///< -1 once it is closed.
};

/// Renames a file over any other. Windows refuses while either is open, as by a reader or a virus scanner, so there it
/// waits a moment. Throws `filesystem_error`.
void replace_file(const std::filesystem::path& from, const std::filesystem::path& to);

/// Makes a folder, unless it exists. Throws `filesystem_error`.
void create_folder(const std::filesystem::path& folder, Audience audience);

/// Whether a file exists that this user may not write, or that is marked so, which does not stop root.
bool is_read_only(const std::filesystem::path& file);

/// The next three are false for a path that does not exist, and on Windows, whose access lists kiln does not read.
bool anyone_can_write(const std::filesystem::path& path);

/// Whether it belongs to neither this user nor root. A link is not followed.
bool belongs_to_another(const std::filesystem::path& path);

/// Whether its group or other users have any permission.
bool is_shared(const std::filesystem::path& path);

/// Keeps Windows from changing the line ends of standard output and error. For a program to call, not a library.
void use_binary_streams();

/// Writes UTF-8 text, whatever a console's code page, and flushes it. False if that failed.
bool write_text(std::FILE* stream, std::string_view text);

/// Whether a stream goes to a terminal that obeys escape sequences. A Windows console is asked to.
bool is_terminal(std::FILE* stream);

/// The signals that tell a program that nobody waits for it any more.
std::vector<int> abandonment_signals();

/// Runs `work` with the termination signals held back from this thread, and then puts their handlers back.
void run_keeping_signal_handlers(const std::function<void()>& work);

/// Runs `work`, which must not throw, on a new thread with a stack of this size, and waits for it.
void run_with_stack(std::size_t bytes, std::function<void()> work);

}  // namespace kiln::detail::os
