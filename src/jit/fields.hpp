// Strings in sequence, each as `length:bytes`, so that no two sequences have the same spelling.
#pragma once

#include "jit/text.hpp"

#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail::jit {

class FieldWriter {
public:
    FieldWriter& text(std::string_view field) {
        bytes_.append(std::to_string(field.size())).append(":").append(field);
        return *this;
    }

    FieldWriter& number(auto value) { return text(std::to_string(value)); }

    FieldWriter& list(const std::vector<std::string>& fields) {
        FieldWriter nested;
        for (const std::string& field : fields) nested.text(field);
        return text(nested.bytes());
    }

    [[nodiscard]] const std::string& bytes() const { return bytes_; }

private:
    std::string bytes_;
};

/// Past the end, and past a malformed length, every field is empty.
class FieldReader {
public:
    explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

    std::string_view text() {
        const auto length = static_cast<std::size_t>(leading_number(rest_).value_or(-1));
        const std::string_view body = after(rest_, ":");
        if (length > body.size()) return rest_ = {};
        rest_ = body.substr(length);
        return body.substr(0, length);
    }

    int number() { return leading_number(text()).value_or(0); }

    std::vector<std::string> list() {
        std::vector<std::string> fields;
        for (FieldReader nested(text()); !nested.done();) fields.emplace_back(nested.text());
        return fields;
    }

    [[nodiscard]] std::string_view rest() const { return rest_; }
    [[nodiscard]] bool done() const { return rest_.empty(); }

private:
    std::string_view rest_;
};

}  // namespace kiln::detail::jit
