// Where the warnings about one config go: to the caller's log, or under strict reading into an error.
#pragma once

#include <kiln/config.hpp>

#include <string>
#include <string_view>

namespace kiln::detail {

class Warnings {
public:
    explicit Warnings(const ConfigOptions& options) : log_(options.log), strict_(options.strict) {}

    void add(std::string_view message);

    /// Whether more would be dropped. A file can have a million stray keys, and wording a warning takes time.
    [[nodiscard]] bool full() const { return count_ > kMost; }

    /// Comes last, so that one error lists all that there is to mend.
    void refuse_if_strict() const;

private:
    static constexpr int kMost = 100;

    Log log_;
    bool strict_;
    int count_ = 0;
    std::string held_back_;
};

}  // namespace kiln::detail
