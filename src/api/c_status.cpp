#include "api/c_status.hpp"

#include <kiln/error.hpp>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <new>
#include <utility>

namespace kiln::detail::c_api {
namespace {

// An array needs no memory when there is none, and no destructor, which would keep a plugin from being unloaded.
thread_local char last_message[8192];

void keep_message(const char* function, const char* message) {
    const int length = std::snprintf(last_message, sizeof last_message, "%s: %s", function, message);
    if (std::cmp_less(length, sizeof last_message)) return;
    // The cut must not fall inside a character.
    char* cut = std::end(last_message) - sizeof "...";
    while (cut != last_message && (static_cast<unsigned char>(*cut) & 0xC0U) == 0x80U) --cut;
    std::memcpy(cut, "...", sizeof "...");
}

kiln_status status_of_kind(ErrorKind kind) {
    switch (kind) {
        case ErrorKind::config: return KILN_ERROR_CONFIG;
        case ErrorKind::argument: return KILN_ERROR_ARGUMENT;
        case ErrorKind::io: return KILN_ERROR_IO;
        case ErrorKind::compile: return KILN_ERROR_COMPILE;
        case ErrorKind::unavailable: return KILN_ERROR_UNAVAILABLE;
        case ErrorKind::device: return KILN_ERROR_DEVICE;
        case ErrorKind::out_of_memory: return KILN_ERROR_OUT_OF_MEMORY;
    }
    return KILN_ERROR_OTHER;
}

/// Gives the message of any other exception the care that an `Error` takes, so that it is UTF-8 too.
void keep_foreign_message(const char* function, const std::exception& error) {
    try {
        keep_message(function, printable(error.what()).c_str());
    } catch (const std::bad_alloc&) {
        keep_message(function, "there was no memory for the message");
    }
}

}  // namespace

kiln_status status_of_failure(const char* function) noexcept {
    try {
        throw;
    } catch (const Error& error) {
        keep_message(function, error.what());
        return status_of_kind(error.kind());
    } catch (const std::bad_alloc&) {
        keep_message(function, "the process is out of memory");
        return KILN_ERROR_OUT_OF_HOST_MEMORY;
    } catch (const std::filesystem::filesystem_error& error) {
        keep_foreign_message(function, error);
        return KILN_ERROR_IO;
    } catch (const std::exception& error) {
        keep_foreign_message(function, error);
    } catch (...) {
        keep_message(function, "an exception of an unknown type was thrown");
    }
    return KILN_ERROR_OTHER;
}

extern "C" const char* kiln_last_error() {
    return last_message;
}

}  // namespace kiln::detail::c_api
