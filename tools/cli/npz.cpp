#include "npz.hpp"

#include "console.hpp"
#include "files.hpp"
#include "npy.hpp"

#ifdef KILN_HAS_NPZ
#include <zip.h>
#endif

#include <algorithm>

namespace kiln::cli {

#ifdef KILN_HAS_NPZ
namespace {

constexpr std::uint64_t kMaxArrayBytes = std::uint64_t{4} << 30;
constexpr std::size_t kPieceBytes = 2 << 20;  // The first piece holds any header.

std::vector<std::string> array_names(zip_t* archive) {
    std::vector<std::string> names;
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
        const char* member = zip_get_name(archive, static_cast<zip_uint64_t>(i), ZIP_FL_ENC_RAW);
        std::string& name = names.emplace_back(member != nullptr ? member : "");
        if (name.ends_with(".npy")) name.erase(name.rfind('.'));
    }
    return names;
}

std::size_t find_array(const std::vector<std::string>& names, const std::string& file, const std::string& array) {
    if (names.empty()) reject("{} holds no array", file);
    if (array.empty() && names.size() > 1)
        reject("{0} has the arrays {1}; name one, as in {0}:{2}", file, short_list(names), excerpt(names.front()));
    const auto found = array.empty() ? names.begin() : std::ranges::find(names, array);
    if (found == names.end()) reject("{} has no array \"{}\"; it has {}", file, excerpt(array), short_list(names));
    return static_cast<std::size_t>(found - names.begin());
}

/// One array's .npy file. Only its start is unpacked until the rest is read, so a wrong header costs little.
class PackedArray {
public:
    PackedArray(const std::string& file, const std::string& array)
        : archive_(zip_open(file.c_str(), ZIP_RDONLY, nullptr), zip_discard) {
        if (!archive_) reject("{} is not a zip archive, or is truncated; write one with numpy.savez", file);
        const std::vector<std::string> names = array_names(archive_.get());
        const std::size_t index = find_array(names, file, array);
        name_ = fmt::format("{}:{}", file, excerpt(names[index]));
        zip_stat_t status = {};
        member_.reset(zip_fopen_index(archive_.get(), index, 0));
        if (!member_ || zip_stat_index(archive_.get(), index, 0, &status) != 0)
            reject("cannot unpack {}: {}", name_, zip_strerror(archive_.get()));
        if (status.size > kMaxArrayBytes)
            reject("{} unpacks to {} bytes; the limit is {} (a .npy file has none)", name_, status.size,
                   kMaxArrayBytes);
        size_ = status.size;
    }

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] std::int64_t size() const { return static_cast<std::int64_t>(size_); }

    void read(std::int64_t offset, std::span<char> bytes) {
        const bool is_in_first_piece = static_cast<std::size_t>(offset) + bytes.size() <= kPieceBytes;
        unpack_to(is_in_first_piece ? std::min(size_, kPieceBytes) : size_);
        std::copy_n(unpacked_.begin() + offset, bytes.size(), bytes.begin());
    }

private:
    void require(bool is_intact) const {
        if (!is_intact) reject("{} is damaged: it does not unpack to what the archive says it holds", name_);
    }

    void unpack_to(std::size_t end) {
        if (unpacked_.size() >= end) return;
        unpacked_.reserve(end);
        while (unpacked_.size() < end) {
            const std::size_t start = unpacked_.size();
            const std::size_t count = std::min(end - start, kPieceBytes);
            unpacked_.resize(start + count);
            require(zip_fread(member_.get(), &unpacked_[start], count) == static_cast<zip_int64_t>(count));
        }
        // Reading past the end compares the checksum.
        char beyond = 0;
        if (end == size_) require(zip_fread(member_.get(), &beyond, 1) == 0);
    }

    std::unique_ptr<zip_t, void (*)(zip_t*)> archive_;
    std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member_ = {nullptr, zip_fclose};
    std::string name_;
    std::size_t size_ = 0;
    std::vector<char> unpacked_;
};

}  // namespace

std::unique_ptr<RowFile> open_npz(const std::string& file, const std::string& array) {
    open_input(file);  // For the same refusals as of any other file, such as a pipe.
    const auto packed = std::make_shared<PackedArray>(file, array);
    const auto read = [packed](std::int64_t offset, std::span<char> bytes) { packed->read(offset, bytes); };
    return std::make_unique<NpyReader>(packed->name(), NpyBytes{packed->size(), read});
}
#else
std::unique_ptr<RowFile> open_npz(const std::string& file, const std::string& /*array*/) {
    reject("{} is an .npz archive, but this kiln was built without libzip; use numpy.save", file);
}
#endif

}  // namespace kiln::cli
