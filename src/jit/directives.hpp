// As much of the preprocessor's lexing as it takes to find the files that a source reads.
#pragma once

#include <string>
#include <string_view>

namespace kiln::detail::jit {

/// Joins each line that ends in a backslash to the next.
std::string spliced(std::string_view text);

/// The tokens of one directive, without its comments. They point into the text, which must be spliced.
class Tokens {
public:
    explicit Tokens(std::string_view text) : rest_(text) {}

    /// An identifier or a number, a string with its quotes, `##`, or one other character. Empty at the line's end.
    std::string_view next();

    /// If a name in quotes or angle brackets comes next, takes it and gives it without them. Else empty.
    std::string_view header_name();

    /// The text after the last token, which goes on beyond the line.
    [[nodiscard]] std::string_view rest() const { return rest_; }

private:
    void skip_blanks();
    std::string_view take(std::size_t length);

    std::string_view rest_;
};

}  // namespace kiln::detail::jit
