// Cache entries in one file, which an application ships.
#pragma once

#include "jit/entry.hpp"

#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace kiln::detail::jit {

/// At most one entry for each key.
class Bundle {
public:
    Bundle() = default;

    /// These throw `ErrorKind::io`, with the cause, unless every byte is as it was written.
    explicit Bundle(const std::filesystem::path& file);
    Bundle(std::string name, std::string_view bytes);

    /// What messages call it.
    [[nodiscard]] const std::string& name() const { return name_; }

    /// By key. Not for use while another thread adds.
    [[nodiscard]] const std::map<std::string, Entry>& entries() const { return entries_; }

    /// Thread-safe. It drops whatever tells of the machine or the moment of the compile.
    void add(Entry entry);

    /// Depends on which entries were added, and not on their order.
    [[nodiscard]] std::string encode() const;

private:
    void decode(std::string_view bytes);

    std::string name_;
    mutable std::mutex mutex_;
    std::map<std::string, Entry> entries_;
};

}  // namespace kiln::detail::jit
