#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace kiln {

/// What went wrong. Later releases may add kinds.
enum class ErrorKind {
    config,         ///< A config is malformed or past a limit.
    argument,       ///< A call was given something it cannot use.
    io,             ///< A file could not be read or written.
    compile,        ///< NVRTC rejected a source.
    unavailable,    ///< There is no usable driver, GPU or NVRTC.
    device,         ///< The driver reported a failure.
    out_of_memory,  ///< The device has no room.
};

/// Spells out control characters other than those to keep, and bytes that are not UTF-8, so that text from a file
/// cannot steer a terminal. Errors and log messages have been through it.
std::string printable(std::string_view text, std::string_view kept_controls = "\t\n");

/// Every failure that kiln reports. The library never prints, exits or aborts.
class Error : public std::runtime_error {
public:
    Error(ErrorKind kind, const std::string& message) : std::runtime_error(printable(message)), kind_(kind) {}

    [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }

private:
    ErrorKind kind_;
};

enum class LogLevel { info, warning };

/// Receives warnings and notes, on the thread whose call caused them. An empty one drops them.
using Log = std::function<void(LogLevel, std::string_view)>;

}  // namespace kiln
