#include "io/tree.hpp"

#include "io/limits.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>
#include <istream>
#include <vector>

namespace kiln::detail::io {
namespace {

/// Marks a binary value that holds the listed bytes themselves. One without a subtype holds an `Extent`.
constexpr std::uint8_t kListedSubtype = 1;

/// The library's own builder has no limits, and would spend 16 bytes on each byte that is listed.
class TreeBuilder : public Json::json_sax_t {
public:
    TreeBuilder(const InputFile& file, TreeFeed& feed, std::string_view fault, std::span<const std::string_view> unkept)
        : file_(file), feed_(feed), fault_(fault), unkept_(unkept) {}

    bool null() override { return add(nullptr); }
    bool boolean(bool value) override { return add(value); }
    bool number_integer(number_integer_t value) override { return add(value); }
    bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
    bool string(string_t& value) override { return add(std::move(value)); }
    bool binary(binary_t& value) override { return add(std::move(value)); }
    bool start_object(std::size_t /*length*/) override { return open(Json::object()); }
    bool end_object() override { return close(); }
    bool end_array() override { return close(); }

    bool number_unsigned(number_unsigned_t value) override {
        if (!is_listing() || value > 255) return add(value);
        binary_t& bytes = open_.back().value->get_binary();
        if (bytes.size() == limits::kPackedBytes) file_.refuse("{}: an array must be below 4 GiB", listed_name());
        bytes.push_back(static_cast<std::uint8_t>(value));
        feed_.excuse_piece();
        return true;
    }

    bool start_array(std::size_t /*length*/) override {
        const bool lists_bytes = key_ == "bytes" && open_.back().is_packed_map;
        const bool is_unkept = unkept_depth_ == 0 && std::ranges::count(unkept_, key_) != 0;
        open(lists_bytes ? Json::binary({}, kListedSubtype) : Json::array());
        if (is_unkept) unkept_depth_ = open_.size();
        return true;
    }

    bool key(string_t& name) override {
        key_ = name;
        return true;
    }

    bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
        if (feed_.ran_out()) {
            file_.refuse("truncated: expected more{}, found the end of the file after {} bytes",
                         key_.empty() ? "" : " from " + excerpt(key_) + " on", file_.size());
        }
        // The library's own position is off by the arrays that it has not seen.
        const std::string_view message = error.what();
        const std::size_t counted = message.find("at byte ");
        file_.refuse("{}: {:.200}", fault_,
                     message.substr(message.find(' ', counted == std::string_view::npos ? 0 : counted + 8) + 1));
    }

    Json root;

private:
    struct Open {
        Json* value;
        bool is_packed_map;
    };

    [[nodiscard]] bool is_listing() const { return !open_.empty() && open_.back().value->is_binary(); }
    [[nodiscard]] std::string listed_name() const { return excerpt(packed_key_); }

    Json& place(Json value) {
        if (unkept_depth_ != 0) return discarded_;
        if (++values_ > limits::kTreeValues) {
            file_.refuse("apart from its arrays it holds more than {} values, which is the limit", limits::kTreeValues);
        }
        if (open_.empty()) return root = std::move(value);
        if (is_listing()) file_.refuse("{}: expected bytes from 0 to 255, found {}", listed_name(), excerpt(value));
        Json& parent = *open_.back().value;
        return parent.is_array() ? parent.emplace_back(std::move(value)) : (parent[key_] = std::move(value));
    }

    bool add(Json value) {
        place(std::move(value));
        return true;
    }

    bool open(Json value) {
        if (open_.size() == limits::kTreeDepth) {
            file_.refuse("{}: it nests more than {} deep", fault_, limits::kTreeDepth);
        }
        const bool is_packed_map = value.is_object() && key_.ends_with("_binary");
        open_.push_back({&place(std::move(value)), is_packed_map});
        if (is_packed_map) packed_key_ = key_.substr(0, 100);
        return true;
    }

    bool close() {
        if (open_.size() == unkept_depth_) unkept_depth_ = 0;
        open_.pop_back();
        return true;
    }

    const InputFile& file_;
    TreeFeed& feed_;
    std::string_view fault_;
    std::span<const std::string_view> unkept_;
    std::size_t unkept_depth_ = 0;  ///< That of such a list, while it is open.
    Json discarded_;
    std::vector<Open> open_;
    std::string key_;
    std::string packed_key_;
    std::size_t values_ = 0;
};

const Json::binary_t* binary_in(const Json& value) {
    return (value.contains("bytes") ? value.at("bytes") : value).get_ptr<const Json::binary_t*>();
}

Extent extent_in(const Json::binary_t& binary) {
    Extent extent;
    std::memcpy(&extent, binary.data(), sizeof extent);
    return extent;
}

}  // namespace

Json read_tree(InputFile& file, Extent extent, TreeFormat format, std::string_view fault,
               std::span<const std::string_view> unkept) {
    TreeFeed feed(file, extent, format);
    std::istream stream(&feed);
    TreeBuilder builder(file, feed, fault, unkept);
    Json::sax_parse<std::istream&, Json::json_sax_t>(
        stream, &builder,
        format == TreeFormat::messagepack ? Json::input_format_t::msgpack : Json::input_format_t::json);
    return std::move(builder.root);
}

std::optional<std::uint64_t> packed_bytes(const Json& value) {
    const Json::binary_t* binary = binary_in(value);
    if (!binary) return std::nullopt;
    return binary->has_subtype() ? binary->size() : extent_in(*binary).bytes;
}

void read_packed(InputFile& file, const Json& value, void* into) {
    const Json::binary_t& binary = *binary_in(value);
    if (binary.has_subtype()) {
        std::ranges::copy(binary, static_cast<std::uint8_t*>(into));
    } else {
        const Extent extent = extent_in(binary);
        file.read(extent.offset, into, extent.bytes);
    }
}

}  // namespace kiln::detail::io
