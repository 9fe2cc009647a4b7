#pragma once

#include <kiln/error.hpp>

#include <fmt/core.h>

#include <utility>

namespace kiln::detail {

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> message, Args&&... args) {
    throw Error(kind, fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void report(const Log& log, LogLevel level, fmt::format_string<Args...> message, Args&&... args) {
    if (log) log(level, printable(fmt::format(message, std::forward<Args>(args)...)));
}

}  // namespace kiln::detail
