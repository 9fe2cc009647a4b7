#include "compat/snapshot_map.hpp"

#include "base/half.hpp"
#include "io/limits.hpp"
#include "io/tree.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

namespace kiln::detail::io {
namespace {

constexpr std::uint32_t kMost32Bits = std::numeric_limits<std::uint32_t>::max();

bool begins_messagepack_map(std::string_view bytes) {
    const auto first = static_cast<unsigned char>(bytes.empty() ? 0 : bytes.front());
    return (first & 0xF0) == 0x80 || first == 0xDE || first == 0xDF;
}

}  // namespace

Json decode_snapshot(InputFile& file) {
    const std::string start = file.text(0, std::min<std::uint64_t>(file.size(), 2));
    const TreeFormat format = begins_messagepack_map(start) ? TreeFormat::messagepack : TreeFormat::json_text;
    // instant-ngp stores about a hundred values in these for each picture.
    constexpr std::string_view kCameras[] = {"paths",          "metadata",       "xforms",
                                             "cam_pos_offset", "cam_rot_offset", "extra_dims_opt"};
    return read_tree(file, {0, file.size()}, format, "not a snapshot in MessagePack or JSON", kCameras);
}

SnapshotMap::SnapshotMap(InputFile& file, const Json& value) : file_(file), value_(&value) {}

SnapshotMap SnapshotMap::unread() const {
    SnapshotMap same = *this;
    same.reads_arrays_ = false;
    return same;
}

const Json* SnapshotMap::find(const std::string& key) const {
    const Json::json_pointer pointer("/" + key);
    return value_->contains(pointer) ? &value_->at(pointer) : nullptr;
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
    SnapshotMap inner = *this;
    inner.value_ = value;
    inner.path_ += key + "/";
    return inner;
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
    if (value < 0 || value > kMost32Bits || value != std::floor(value)) refuse(key, "a count below 2^32");
    return static_cast<std::uint32_t>(value);
}

bool SnapshotMap::equals(const std::string& key, const std::string& text) const {
    return has(key) && *find(key) == text;
}

bool SnapshotMap::is_true(const std::string& key) const {
    return has(key) && *find(key) == true;
}

template <class Value>
std::vector<Value> SnapshotMap::unpack(const std::string& key, std::size_t length) const {
    const Json* value = find(key);
    const std::optional<std::uint64_t> bytes = value ? packed_bytes(*value) : std::nullopt;
    if (!bytes) refuse(key, R"(packed bytes, or {"bytes": [0 to 255, ...]})");
    if (*bytes != length * sizeof(Value)) {
        file_.refuse("{}{}: expected {} values of {} bytes, as the config has it, found {}", path_, key, length,
                     sizeof(Value), static_cast<double>(*bytes) / sizeof(Value));
    }
    if (!reads_arrays_) return {};
    std::vector<Value> values(length);
    read_packed(file_, *value, values.data());
    return values;
}

std::vector<float> SnapshotMap::floats(const std::string& key, Packing packing, std::size_t length) const {
    if (packing == Packing::fp32) return unpack<float>(key, length);
    const std::vector<std::uint16_t> halves = unpack<std::uint16_t>(key, length);
    std::vector<float> values(halves.size());
    std::ranges::transform(halves, values.begin(), detail::from_half);
    return values;
}

std::vector<std::uint32_t> SnapshotMap::counts(const std::string& key, std::size_t length) const {
    return unpack<std::uint32_t>(key, length);
}

void require_packable(std::string_view name, std::uint64_t length, Packing packing) {
    const std::uint64_t bytes = length * (packing == Packing::fp32 ? sizeof(float) : sizeof(std::uint16_t));
    if (bytes > limits::kPackedBytes) {
        fail(ErrorKind::argument, "{} has {} bytes, but an array in a snapshot must be below 4 GiB", name, bytes);
    }
}

Json pack(std::string_view bytes) {
    return Json::binary(std::vector<std::uint8_t>(bytes.begin(), bytes.end()));
}

Json pack(std::string_view name, std::span<const float> values, Packing packing) {
    if (packing == Packing::fp32) return pack(bytes_of(values));
    std::vector<std::uint16_t> halves(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
        halves[i] = detail::to_half(values[i]);
        if (std::isfinite(values[i]) && std::isinf(detail::from_half(halves[i]))) {
            fail(ErrorKind::argument, "{} holds {}, which is too large for fp16", name, values[i]);
        }
    }
    return pack(bytes_of(halves));
}

}  // namespace kiln::detail::io
