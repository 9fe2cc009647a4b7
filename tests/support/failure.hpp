#pragma once

#include <kiln/error.hpp>

#include <doctest/doctest.h>

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

namespace kiln::test {

/// Checks that `work` throws an error of this kind whose message holds every phrase, and returns the message.
inline std::string check_failure(ErrorKind kind, std::initializer_list<std::string_view> phrases,
                                 const std::function<void()>& work) {
    try {
        work();
    } catch (const Error& error) {
        std::string message = error.what();
        INFO(message);
        CHECK(error.kind() == kind);
        for (const std::string_view phrase : phrases) {
            CHECK_MESSAGE(message.find(phrase) != std::string::npos, std::string(phrase));
        }
        return message;
    }
    FAIL_CHECK("nothing was thrown");
    return {};
}

}  // namespace kiln::test
