#include "npy.hpp"

#include "base/half.hpp"
#include "console.hpp"
#include "files.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>

namespace kiln::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxHeaderBytes = 1 << 20;
constexpr std::size_t kMaxDimensions = 64;  // NumPy's own limit.
constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';

struct TypeCode {
    std::string_view code;
    ValueType type;
    std::size_t bytes;
};

constexpr std::array<TypeCode, 4> kTypeCodes = {{
    {"f2", ValueType::float16, 2},
    {"f4", ValueType::float32, 4},
    {"f8", ValueType::float64, 8},
    {"u4", ValueType::uint32, 4},
}};

std::string_view skip(std::string_view text, std::string_view characters) {
    return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The header is a Python dict. Returns it from the value of `key` on, or nothing if it has no such key.
std::string_view from_value_of(std::string_view header, std::string_view key) {
    const std::size_t colon = header.find(':', header.find(key));
    return colon == std::string_view::npos ? "" : skip(header.substr(colon), ": ");
}

template <class Value>
Value load(const char* bytes) {
    Value value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

NpyBytes bytes_on_disk(const std::string& file) {
    const auto stream = std::make_shared<std::ifstream>(open_input(file));
    const auto read = [file, stream](std::int64_t offset, std::span<char> bytes) {
        if (!stream->seekg(offset).read(bytes.data(), std::ssize(bytes)))
            reject("cannot read {}: it ended early", file);
    };
    return {stream->seekg(0, std::ios::end).tellg(), read};
}

}  // namespace

NpyReader::NpyReader(const std::string& file) : NpyReader(file, bytes_on_disk(file)) {}

NpyReader::NpyReader(const std::string& name, NpyBytes bytes) : RowFile(name), bytes_(std::move(bytes)) {
    const std::string header = read_header();
    const auto field = [&](std::string_view key) {
        const std::string_view value = from_value_of(header, key);
        if (value.empty()) reject("{}: the header has no {}", name_, key);
        return value;
    };
    parse_type(field("descr"));
    parse_shape(field("shape"));
    const std::string_view order = field("fortran_order");
    column_major_ = order.starts_with("True");
    if (!column_major_ && !order.starts_with("False")) reject("{}: fortran_order is neither True nor False", name_);
    check_size();
}

std::string NpyReader::read_header() {
    const auto take = [&](std::size_t count) {
        std::string bytes(count, '\0');
        if (std::ssize(bytes) > bytes_.size - data_offset_) reject("{} is truncated: it ends inside its header", name_);
        bytes_.read(data_offset_, bytes);
        data_offset_ += std::ssize(bytes);
        return bytes;
    };
    const std::string start = take(kMagic.size());
    if (start.starts_with("PK")) reject("{} is a zip archive; if numpy.savez wrote it, end its name in .npz", name_);
    if (start != kMagic)
        reject("{} is not a .npy file; write one with numpy.save, or end the name of a CSV file in .csv", name_);

    const int version = static_cast<unsigned char>(take(2).front());
    if (version < 1 || version > 3) reject("{} has .npy format version {}; expected 1, 2 or 3", name_, version);
    const std::string length_bytes = take(version == 1 ? 2 : 4);
    std::size_t length = 0;
    for (std::size_t i = 0; i < length_bytes.size(); ++i) {
        length |= std::size_t{static_cast<unsigned char>(length_bytes[i])} << (8 * i);
    }
    if (length > kMaxHeaderBytes)
        reject("{} has a header of {} bytes; the limit is {}", name_, length, kMaxHeaderBytes);
    return take(length);
}

void NpyReader::parse_type(std::string_view field) {
    const std::string_view unquoted = field.substr(1);
    const std::string_view name = field.front() == '[' ? "a record" : unquoted.substr(0, unquoted.find(field.front()));
    for (const TypeCode& known : kTypeCodes) {
        if ((name.starts_with('<') || name.starts_with('>')) && name.substr(1) == known.code) {
            type_ = known.type;
            element_bytes_ = known.bytes;
            swap_bytes_ = name.front() != kNativeOrder;
            return;
        }
    }
    reject("{}: its dtype is {}; expected float16, float32 or float64 (use .astype(numpy.float32))", name_,
           name.substr(0, 32));
}

void NpyReader::parse_shape(std::string_view field) {
    // Python 2 wrote an L after each length.
    for (std::string_view rest = skip(field, "( "); !rest.starts_with(')'); rest = skip(rest, "L, ")) {
        std::int64_t length = 0;
        const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), length);
        if (error != std::errc() || length < 0) reject("{}: the shape in its header is not a list of lengths", name_);
        if (shape_.size() == kMaxDimensions) reject("{}: its shape has over {} dimensions", name_, kMaxDimensions);
        shape_.push_back(length);
        rest.remove_prefix(static_cast<std::size_t>(end - rest.data()));
    }
    if (shape_.empty() || shape_.size() > 2) reject("{}; expected 1 or 2 dimensions", describe());
}

void NpyReader::check_size() {
    const std::int64_t found = bytes_.size - data_offset_;
    const auto element_bytes = static_cast<std::int64_t>(element_bytes_);
    if (cols() > 0 && rows() > found / element_bytes / cols()) {
        reject("{} of {}-byte values, but is truncated after {} bytes of data", describe(), element_bytes, found);
    }
    const std::int64_t extra = found - rows() * cols() * element_bytes;
    if (extra > 0) reject("{}, and {} more bytes after that array; expected one array a file", describe(), extra);
}

void NpyReader::read(std::int64_t first_row, std::span<float> values) {
    if (values.empty()) return;
    if (!column_major_) return read_run(first_row * cols(), values.size(), values.data(), 1);
    const auto width = static_cast<std::size_t>(cols());
    for (std::int64_t col = 0; col < cols(); ++col) {
        read_run(col * rows() + first_row, values.size() / width, values.data() + col, width);
    }
}

void NpyReader::read_run(std::int64_t first_element, std::size_t count, float* values, std::size_t stride) {
    std::vector<char> bytes(count * element_bytes_);
    bytes_.read(data_offset_ + first_element * static_cast<std::int64_t>(element_bytes_), bytes);
    for (std::size_t i = 0; i < count; ++i) {
        char* element = bytes.data() + i * element_bytes_;
        if (swap_bytes_) std::reverse(element, element + element_bytes_);
        float& value = values[i * stride];
        if (type_ == ValueType::float64) {
            const std::int64_t place = first_element + static_cast<std::int64_t>(i);
            const auto column = static_cast<std::size_t>(column_major_ ? place / rows() : place % cols());
            value = rounding_.to_float(column, load<double>(element));
        } else if (type_ == ValueType::float16) {
            value = detail::from_half(load<std::uint16_t>(element));
        } else {
            std::memcpy(&value, element, sizeof value);
        }
    }
}

std::string npy_header(std::int64_t rows, std::int64_t cols) {
    // Version 1.0. A dict of 118 bytes holds any two lengths, and starts the data at a multiple of 64.
    constexpr char kDictBytes = 118;
    const std::string dict =
        fmt::format("{{'descr': '{}f4', 'fortran_order': False, 'shape': ({}, {}), }}", kNativeOrder, rows, cols);
    return std::string(kMagic) + std::string{1, 0, kDictBytes, 0} + fmt::format("{:{}}\n", dict, kDictBytes - 1);
}

}  // namespace kiln::cli
