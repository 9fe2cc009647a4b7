#include "io/snapshot_map.hpp"

#include "reference/half.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace kiln::detail::io {
namespace {

constexpr int max_depth = 128;
constexpr std::uint32_t most_32_bits = std::numeric_limits<std::uint32_t>::max();

/// A first pass, because the MessagePack reader recurses without limit, and cannot say where a file broke off.
class Inspector : public Json::json_sax_t {
public:
    explicit Inspector(const InputFile& file) : file_(file) {}

    bool null() override { return true; }
    bool boolean(bool /*value*/) override { return true; }
    bool number_integer(number_integer_t /*value*/) override { return true; }
    bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
    bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
    bool string(string_t& /*value*/) override { return true; }
    bool binary(binary_t& /*value*/) override { return true; }
    bool start_object(std::size_t /*length*/) override { return go_deeper(1); }
    bool start_array(std::size_t /*length*/) override { return go_deeper(1); }
    bool end_object() override { return go_deeper(-1); }
    bool end_array() override { return go_deeper(-1); }

    bool key(string_t& name) override {
        last_key_ = name;
        return true;
    }

    bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& error) override {
        if (position > file_.size()) {
            file_.refuse("truncated: expected {}, found the end of the file after {} bytes",
                         last_key_.empty() ? "a snapshot" : "more from " + excerpt(last_key_) + " on", file_.size());
        }
        file_.refuse("not a snapshot: expected MessagePack or JSON, found this: {:.200}", error.what());
    }

private:
    bool go_deeper(int levels) {
        depth_ += levels;
        if (depth_ > max_depth) file_.refuse("not a snapshot: it nests more than {} deep", max_depth);
        return true;
    }

    const InputFile& file_;
    std::string last_key_;
    int depth_ = 0;
};

bool begins_messagepack_map(std::string_view bytes) {
    const auto first = static_cast<unsigned char>(bytes.empty() ? 0 : bytes.front());
    return (first & 0xF0) == 0x80 || first == 0xDE || first == 0xDF;
}

bool is_byte(const Json& value) {
    return value.is_number_unsigned() && value.get<std::uint64_t>() <= 255;
}

}  // namespace

Json decode_snapshot(InputFile& file) {
    const std::string bytes = file.text(0, file.size());
    if (bytes.starts_with("\x1F\x8B")) {
        file.refuse("it is compressed; unpack it first, as in: gunzip < model.ingp > model.msgpack");
    }
    const bool binary = begins_messagepack_map(bytes);
    Inspector inspector(file);
    Json::sax_parse<const std::string&, Json::json_sax_t>(
        bytes, &inspector, binary ? Json::input_format_t::msgpack : Json::input_format_t::json);
    return binary ? Json::from_msgpack(bytes) : Json::parse(bytes);
}

SnapshotMap::SnapshotMap(const InputFile& file, const Json& value, std::string path)
    : file_(file), value_(value), path_(std::move(path)) {}

const Json* SnapshotMap::find(const std::string& key) const {
    const Json::json_pointer pointer("/" + key);
    return value_.contains(pointer) ? &value_.at(pointer) : nullptr;
}

bool SnapshotMap::has(const std::string& key) const {
    return find(key) != nullptr;
}

void SnapshotMap::refuse(const std::string& key, std::string_view expected) const {
    const Json* value = find(key);
    std::string found = "none";
    if (value && value->is_array()) {
        found = fmt::format("a list of {}", value->size());
    } else if (value) {
        found = value->is_object() ? "a map" : value->is_binary() ? "packed bytes" : excerpt(*value);
    }
    file_.refuse("{}{}: expected {}, found {}", path_, key, expected, found);
}

SnapshotMap SnapshotMap::map(const std::string& key) const {
    const Json* value = find(key);
    if (!value || !value->is_object()) refuse(key, "a map");
    return {file_, *value, path_ + key + "/"};
}

double SnapshotMap::number(const std::string& key) const {
    const Json* value = find(key);
    if (!value || !value->is_number() || !std::isfinite(value->get<double>())) refuse(key, "a number");
    return value->get<double>();
}

void SnapshotMap::require_list(const std::string& key, std::size_t length) const {
    const Json* value = find(key);
    if (!value || !value->is_array() || value->size() != length) refuse(key, fmt::format("a list of {}", length));
}

std::uint32_t SnapshotMap::count(const std::string& key) const {
    const double value = number(key);
    if (value < 0 || value > most_32_bits || value != std::floor(value)) refuse(key, "a count below 2^32");
    return static_cast<std::uint32_t>(value);
}

bool SnapshotMap::equals(const std::string& key, const std::string& text) const {
    return has(key) && *find(key) == text;
}

template <class Value>
std::vector<Value> SnapshotMap::unpack(const std::string& key, std::size_t length) const {
    const Json* value = find(key);
    const Json* listed = find(key + "/bytes");
    const bool is_listed = listed && listed->is_array() && std::all_of(listed->begin(), listed->end(), is_byte);
    if (!is_listed && !(value && value->is_binary())) refuse(key, R"(packed bytes, or {"bytes": [0 to 255, ...]})");
    const auto from_list = is_listed ? listed->get<std::vector<std::uint8_t>>() : std::vector<std::uint8_t>();
    const std::vector<std::uint8_t>& bytes = is_listed ? from_list : value->get_binary();
    if (bytes.size() != length * sizeof(Value)) {
        file_.refuse("{}{}: expected {} values of {} bytes, as the config has it, found {}", path_, key, length,
                     sizeof(Value), static_cast<double>(bytes.size()) / sizeof(Value));
    }
    std::vector<Value> values(length);
    if (length > 0) std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
}

std::vector<float> SnapshotMap::floats(const std::string& key, Packing packing, std::size_t length) const {
    if (packing == Packing::fp32) return unpack<float>(key, length);
    const std::vector<std::uint16_t> halves = unpack<std::uint16_t>(key, length);
    std::vector<float> values(length);
    std::ranges::transform(halves, values.begin(), reference::from_half);
    return values;
}

std::vector<std::uint32_t> SnapshotMap::counts(const std::string& key, std::size_t length) const {
    return unpack<std::uint32_t>(key, length);
}

Json pack(std::string_view name, std::string_view bytes) {
    if (bytes.size() > most_32_bits) {
        fail(ErrorKind::argument, "{} has {} bytes, but an array in a snapshot must be below 4 GiB", name,
             bytes.size());
    }
    return Json::binary(std::vector<std::uint8_t>(bytes.begin(), bytes.end()));
}

Json pack(std::string_view name, std::span<const float> values, Packing packing) {
    if (packing == Packing::fp32) return pack(name, bytes_of(values));
    std::vector<std::uint16_t> halves(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
        halves[i] = reference::to_half(values[i]);
        if (std::isfinite(values[i]) && std::isinf(reference::from_half(halves[i]))) {
            fail(ErrorKind::argument, "{} holds {}, which is too large for fp16", name, values[i]);
        }
    }
    return pack(name, bytes_of(halves));
}

}  // namespace kiln::detail::io
