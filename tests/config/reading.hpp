// Reads configs for a test, and keeps what they report.
#pragma once

#include <kiln/config.hpp>

#include "base/access.hpp"
#include "config/spec.hpp"
#include "support/specs.hpp"

#include <doctest/doctest.h>

#include <string>
#include <vector>

namespace kiln::test {

inline const ConfigOptions three_to_four{.n_input_dims = 3, .n_output_dims = 4};

inline ConfigOptions encoding_of(int n_inputs) {
    return {.n_input_dims = n_inputs, .parts = Parts::encoding};
}

inline std::vector<std::string> warnings_of(std::string_view json, ConfigOptions options = three_to_four) {
    std::vector<std::string> warnings;
    options.log = [&](LogLevel level, std::string_view text) {
        if (level == LogLevel::warning) warnings.emplace_back(text);
    };
    Config::parse(json, options);
    return warnings;
}

template <class Action>
void check_fails(Action action, const std::string& part_of_message, ErrorKind kind = ErrorKind::config) {
    CAPTURE(part_of_message);
    try {
        action();
        FAIL_CHECK("it was accepted");
    } catch (const Error& error) {
        const std::string message = error.what();
        CAPTURE(message);
        CHECK(message.find(part_of_message) != std::string::npos);
        CHECK(error.kind() == kind);
    }
}

inline void check_refused(std::string_view json, const std::string& part_of_message,
                          const ConfigOptions& options = three_to_four) {
    check_fails([&] { Config::parse(json, options); }, part_of_message);
}

}  // namespace kiln::test
