#include "io/tree_feed.hpp"

#include "io/limits.hpp"

#include <algorithm>
#include <utility>

namespace kiln::detail::io {
namespace {

constexpr std::uint64_t kTextPieceBytes = 4096;

/// What follows the first byte of a MessagePack item. The members of a list or a map are items of their own.
struct ItemLayout {
    unsigned length_bytes = 0;  ///< A big-endian number that adds to `body_bytes`.
    unsigned type_bytes = 0;
    std::uint64_t body_bytes = 0;
    bool is_packed = false;
};

ItemLayout item_layout(unsigned first) {
    const auto within = [&](unsigned low, unsigned high) { return low <= first && first <= high; };
    if (within(0xA0, 0xBF)) return {0, 0, first - 0xA0};                // fixstr
    if (within(0xC4, 0xC6)) return {1U << (first - 0xC4), 0, 0, true};  // bin
    if (within(0xC7, 0xC9)) return {1U << (first - 0xC7), 1, 0, true};  // ext
    if (within(0xCA, 0xCB)) return {0, 0, 4U << (first - 0xCA)};        // float
    if (within(0xCC, 0xD3)) return {0, 0, 1U << (first % 4)};           // uint, int
    if (within(0xD4, 0xD8)) return {0, 1, 1U << (first - 0xD4), true};  // fixext
    if (within(0xD9, 0xDB)) return {1U << (first - 0xD9)};              // str
    if (within(0xDC, 0xDF)) return {0, 0, 2U << (first % 2)};           // array, map
    return {};
}

}  // namespace

TreeFeed::TreeFeed(InputFile& file, Extent extent, TreeFormat format)
    : file_(file), position_(extent.offset), end_(extent.offset + extent.bytes), format_(format) {}

TreeFeed::int_type TreeFeed::underflow() {
    if (!std::exchange(excused_, false)) counted_bytes_ += piece_.size();
    piece_.clear();
    ran_out_ = position_ == end_;
    if (ran_out_) return traits_type::eof();
    if (format_ == TreeFormat::messagepack) {
        take_messagepack_item();
    } else {
        take(kTextPieceBytes);
    }
    setg(piece_.data(), piece_.data(), piece_.data() + piece_.size());
    return traits_type::to_int_type(piece_.front());
}

// Where the file ends first, the piece is short, and the parser says so.
void TreeFeed::take(std::uint64_t bytes) {
    bytes = std::min(bytes, end_ - position_);
    if (counted_bytes_ + bytes > limits::kTreeBytes) {
        file_.refuse("apart from its arrays it holds more than {} MiB, which is the limit", limits::kTreeBytes >> 20);
    }
    piece_ += file_.text(position_, bytes);
    position_ += bytes;
}

void TreeFeed::take_messagepack_item() {
    take(1);
    const ItemLayout layout = item_layout(static_cast<unsigned char>(piece_.front()));
    take(layout.length_bytes);
    std::uint64_t length = 0;
    for (const char byte : std::string_view(piece_).substr(1)) length = length << 8 | static_cast<unsigned char>(byte);
    length += layout.body_bytes;
    if (!layout.is_packed) return take(length);

    const Extent extent = {position_ + layout.type_bytes, length};
    const bool is_whole = piece_.size() > layout.length_bytes && extent.offset + extent.bytes <= end_;
    position_ = is_whole ? extent.offset + extent.bytes : end_;
    piece_ = {'\xC4', sizeof extent};
    if (is_whole) piece_ += bytes_of(std::span(&extent, 1));
}

}  // namespace kiln::detail::io
