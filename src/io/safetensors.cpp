#include "io/safetensors.hpp"

#include "base/integers.hpp"
#include "io/limits.hpp"
#include "io/tree.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace kiln::detail::io {
namespace {

constexpr std::uint64_t kLengthBytes = sizeof(std::uint64_t);
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr const char* kMetadataKey = "__metadata__";

std::uint64_t header_length(InputFile& file) {
    std::uint64_t length = 0;
    file.read(0, &length, kLengthBytes);
    return length;
}

// The library would also take a fraction or a negative number, and cast it.
std::vector<std::uint64_t> lengths_in(const Json& list, const InputFile& file) {
    const auto is_length = [](const Json& value) { return value.is_number_unsigned(); };
    if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_length)) {
        file.refuse("the header is damaged: expected a list of whole numbers, found {}", excerpt(list));
    }
    return list.get<std::vector<std::uint64_t>>();
}

}  // namespace

void write_safetensors(const Sink& sink, const Metadata& metadata, std::vector<Tensor> tensors) {
    // With the widest type first every tensor is aligned, as readers that map the file want.
    std::stable_partition(tensors.begin(), tensors.end(),
                          [](const Tensor& tensor) { return tensor.dtype == dtype_of<double>(); });
    Json header = {{kMetadataKey, metadata}};
    std::uint64_t offset = 0;
    for (const Tensor& tensor : tensors) {
        header[tensor.name] = {{"dtype", tensor.dtype},
                               {"shape", Json::array({tensor.length})},
                               {"data_offsets", {offset, offset + tensor.bytes.size()}}};
        offset += tensor.bytes.size();
    }
    std::string text = header.dump();
    text.resize(round_up(text.size(), kLengthBytes), ' ');

    const std::uint64_t length = text.size();
    std::vector<std::string_view> pieces = {bytes_of(std::span(&length, 1)), text};
    for (const Tensor& tensor : tensors) pieces.push_back(tensor.bytes);
    sink(pieces);
}

bool begins_like_safetensors(InputFile& file) {
    return file.size() > kLengthBytes && header_length(file) <= kMaxHeaderBytes && file.text(kLengthBytes, 1) == "{";
}

SafetensorsReader::SafetensorsReader(InputFile& file) : file_(file) {
    if (file_.size() <= kLengthBytes) {
        file_.refuse("truncated: expected more than {} bytes, found {}", kLengthBytes, file_.size());
    }
    if (!begins_like_safetensors(file_)) {
        const std::string start = file_.text(0, kLengthBytes + 1);
        file_.refuse("not a checkpoint: expected a safetensors header, found the bytes {:02x}",
                     fmt::join(std::vector<unsigned char>(start.begin(), start.end()), " "));
    }
    data_offset_ = kLengthBytes + header_length(file_);
    if (data_offset_ > file_.size()) {
        file_.refuse("truncated: expected {} bytes for the header alone, found {}", data_offset_, file_.size());
    }
    read_header();
    check_extents();
}

void SafetensorsReader::read_header() {
    const Extent extent = {kLengthBytes, data_offset_ - kLengthBytes};
    if (extent.bytes > limits::kTreeBytes) {
        file_.refuse("its header has {} bytes; the limit is {} MiB", extent.bytes, limits::kTreeBytes >> 20);
    }
    const Json header = read_tree(file_, extent, TreeFormat::json_text, "the header is damaged");
    try {
        for (const auto& item : header.items()) {
            const Json& value = item.value();
            if (item.key() == kMetadataKey) {
                metadata_ = value.get<Metadata>();
                continue;
            }
            const std::vector<std::uint64_t> offsets = lengths_in(value.at("data_offsets"), file_);
            if (offsets.size() != 2) file_.refuse("the header is damaged: {} needs two offsets", excerpt(item.key()));
            entries_[item.key()] = {value.at("dtype").get<std::string>(), lengths_in(value.at("shape"), file_),
                                    offsets[0], offsets[1]};
        }
    } catch (const Json::exception& error) {
        file_.refuse("the header is damaged: {:.200}", error.what());
    }
}

// The tensors must tile the rest of the file. Reading them all thus takes no more memory than the file has bytes.
void SafetensorsReader::check_extents() const {
    std::vector<std::pair<std::uint64_t, std::uint64_t>> extents;
    for (const auto& [name, entry] : entries_) extents.emplace_back(entry.begin, entry.end);
    std::ranges::sort(extents);
    std::uint64_t covered = 0;
    for (const auto& [begin, end] : extents) {
        if (begin != covered || end < begin) {
            file_.refuse("the header is damaged: expected a tensor from byte {} on, found one from {} to {}", covered,
                         begin, end);
        }
        covered = end;
    }
    const std::uint64_t found = file_.size() - data_offset_;
    if (found != covered) {
        file_.refuse("{}: expected {} bytes of tensors, found {}", found < covered ? "truncated" : "too long", covered,
                     found);
    }
}

void SafetensorsReader::require(const std::string& name, std::string_view dtype, std::size_t value_bytes,
                                std::uint64_t length) const {
    const std::string expected = fmt::format("tensor {}: expected {} [{}]", excerpt(name), dtype, length);
    const auto found = entries_.find(name);
    if (found == entries_.end()) file_.refuse("{}, found none", expected);
    const Entry& entry = found->second;
    if (entry.dtype != dtype || entry.shape != std::vector{length}) {
        file_.refuse("{}, found {:.16} [{:.80}]", expected, entry.dtype, fmt::to_string(fmt::join(entry.shape, ", ")));
    }
    const std::uint64_t bytes = entry.end - entry.begin;
    if (bytes % value_bytes != 0 || bytes / value_bytes != length) file_.refuse("{}, found {} bytes", expected, bytes);
}

}  // namespace kiln::detail::io
