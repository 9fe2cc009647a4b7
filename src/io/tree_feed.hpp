// Hands a file to the JSON library a piece at a time, so that its size does not decide how much memory that takes.
#pragma once

#include "io/disk.hpp"

#include <cstdint>
#include <streambuf>
#include <string>

namespace kiln::detail::io {

enum class TreeFormat { json_text, messagepack };

/// Where an array lies in its file.
struct Extent {
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
};

/// In MessagePack, each `bin` or `ext` value is passed over, and the parser gets a `bin` that holds its `Extent`.
class TreeFeed : public std::streambuf {
public:
    TreeFeed(InputFile& file, Extent extent, TreeFormat format);

    /// Notes that the latest piece belongs to a packed array, and so does not count towards the limit.
    void excuse_piece() { excused_ = true; }

    /// Whether the parser wanted more than the file has.
    [[nodiscard]] bool ran_out() const { return ran_out_ && end_ == file_.size(); }

private:
    int_type underflow() override;
    void take(std::uint64_t bytes);
    void take_messagepack_item();

    InputFile& file_;
    std::uint64_t position_;
    std::uint64_t end_;
    TreeFormat format_;
    std::string piece_;
    std::uint64_t counted_bytes_ = 0;
    bool excused_ = false;
    bool ran_out_ = false;
};

}  // namespace kiln::detail::io
