// The safetensors container: a JSON header with text metadata, then the tensors. Knows nothing of networks.
#pragma once

#include "io/disk.hpp"

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail::io {

using Metadata = std::map<std::string, std::string>;

template <class Value>
constexpr std::string_view dtype_of() {
    if constexpr (std::is_same_v<Value, double>) return "F64";
    return std::is_same_v<Value, float> ? "F32" : "U32";
}

/// A vector in the caller's memory.
struct Tensor {
    template <class Value>
    Tensor(std::string tensor_name, std::span<const Value> values)
        : name(std::move(tensor_name)), dtype(dtype_of<Value>()), length(values.size()), bytes(bytes_of(values)) {}

    std::string name;
    std::string_view dtype;
    std::size_t length;
    std::string_view bytes;
};

/// Receives a whole file, as the pieces that make it up.
using Sink = std::function<void(std::span<const std::string_view> pieces)>;

/// The data goes from the caller's memory straight to the sink.
void write_safetensors(const Sink& sink, const Metadata& metadata, std::vector<Tensor> tensors);

/// Whether the file has a plausible header length, and then the start of a header.
bool begins_like_safetensors(InputFile& file);

/// Once it is open, every tensor is known to lie inside the file.
class SafetensorsReader {
public:
    struct Entry {
        std::string dtype;
        std::vector<std::uint64_t> shape;
        std::uint64_t begin = 0;  ///< In bytes from the end of the header.
        std::uint64_t end = 0;
    };

    /// The file must outlive it.
    explicit SafetensorsReader(InputFile& file);

    [[nodiscard]] const InputFile& file() const { return file_; }
    [[nodiscard]] const Metadata& metadata() const { return metadata_; }
    [[nodiscard]] const std::map<std::string, Entry>& entries() const { return entries_; }

    /// Fails unless there is such a vector.
    template <class Value>
    void require(const std::string& name, std::uint64_t length) const {
        require(name, dtype_of<Value>(), sizeof(Value), length);
    }

    template <class Value>
    std::vector<Value> read(const std::string& name, std::uint64_t length) {
        require<Value>(name, length);
        std::vector<Value> values(length);
        file_.read(data_offset_ + entries_.at(name).begin, values.data(), length * sizeof(Value));
        return values;
    }

private:
    void read_header();
    void check_extents() const;
    void require(const std::string& name, std::string_view dtype, std::size_t value_bytes, std::uint64_t length) const;

    InputFile& file_;
    std::uint64_t data_offset_ = 0;
    Metadata metadata_;
    std::map<std::string, Entry> entries_;
};

}  // namespace kiln::detail::io
