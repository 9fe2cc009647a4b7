// A snapshot as a tree of values: decoding the file, and the numbers and packed arrays in it.
#pragma once

#include "config/json_text.hpp"
#include "io/disk.hpp"

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace kiln::detail::io {

/// Reads MessagePack or JSON text, as `read_tree` does.
Json decode_snapshot(InputFile& file);

enum class Packing { fp16, fp32 };

/// One map of a snapshot. Its errors name the file, the path, what was expected and what was found.
class SnapshotMap {
public:
    SnapshotMap(InputFile& file, const Json& value);

    /// The same map, but its arrays are only checked, and come back empty.
    [[nodiscard]] SnapshotMap unread() const;

    [[nodiscard]] bool has(const std::string& key) const;

    /// These take a key, or a key and an index into the list that it holds, as in `nested/0`.
    [[nodiscard]] SnapshotMap map(const std::string& key) const;
    [[nodiscard]] double number(const std::string& key) const;

    void require_list(const std::string& key, std::size_t length) const;
    [[nodiscard]] std::uint32_t count(const std::string& key) const;
    [[nodiscard]] bool equals(const std::string& key, const std::string& text) const;
    [[nodiscard]] bool is_true(const std::string& key) const;
    [[nodiscard]] std::vector<float> floats(const std::string& key, Packing packing, std::size_t length) const;
    [[nodiscard]] std::vector<std::uint32_t> counts(const std::string& key, std::size_t length) const;

    [[noreturn]] void refuse(const std::string& key, std::string_view expected) const;

private:
    [[nodiscard]] const Json* find(const std::string& key) const;

    template <class Value>
    std::vector<Value> unpack(const std::string& key, std::size_t length) const;

    InputFile& file_;
    const Json* value_;
    std::string path_;
    bool reads_arrays_ = true;
};

/// Fails unless a snapshot can hold an array of this many values.
void require_packable(std::string_view name, std::uint64_t length, Packing packing);

/// A `bin` value, of a length that `require_packable` has passed. `name` is for the message if a value does not fit.
Json pack(std::string_view name, std::span<const float> values, Packing packing);
Json pack(std::string_view bytes);

}  // namespace kiln::detail::io
