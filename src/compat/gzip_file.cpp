#include "compat/gzip_file.hpp"

#include "io/limits.hpp"

#ifdef KILN_HAS_ZLIB
#include <zlib.h>
#endif

#include <algorithm>
#include <vector>

namespace kiln::detail::io {
namespace {

#ifdef KILN_HAS_ZLIB
/// It is unpacked as it is read, and again to go back, so that its size does not decide how much memory it takes.
class GzipFile : public InputFile {
public:
    explicit GzipFile(const std::filesystem::path& file) : InputFile(file), gzip_(open(file), gzclose) {
        if (!gzip_) refuse("zlib cannot open it");
        position_ = 0;
        skip_to(limits::kUnpackedBytes + 1);
        size_ = position_;
        if (size_ > limits::kUnpackedBytes)
            refuse("it unpacks to more than {} GiB, which is the limit", limits::kUnpackedBytes >> 30);
    }

    void read(std::uint64_t offset, void* into, std::uint64_t bytes) override {
        if (offset < position_ && gzrewind(gzip_.get()) == 0) position_ = 0;
        skip_to(offset);
        if (position_ != offset || unpack(into, bytes) != bytes)
            refuse("expected {} bytes at offset {}, once unpacked", bytes, offset);
    }

private:
    static gzFile open(const std::filesystem::path& file) {
#ifdef _WIN32
        return gzopen_w(file.c_str(), "rb");
#else
        return gzopen(file.c_str(), "rbe");
#endif
    }

    std::uint64_t unpack(void* into, std::uint64_t bytes) {
        const std::uint64_t count = gzfread(into, 1, bytes, gzip_.get());
        int status = Z_OK;
        const std::string_view problem = gzerror(gzip_.get(), &status);
        if (status != Z_OK) refuse("its gzip data is damaged or cut short:{}", problem.substr(problem.rfind(':') + 1));
        position_ += count;
        return count;
    }

    /// Or to the end, if that comes first.
    void skip_to(std::uint64_t offset) {
        while (position_ < offset) {
            if (unpack(skipped_.data(), std::min<std::uint64_t>(skipped_.size(), offset - position_)) == 0) return;
        }
    }

    std::unique_ptr<gzFile_s, int (*)(gzFile)> gzip_;
    std::vector<char> skipped_ = std::vector<char>(std::size_t{1} << 18);
};
#endif

}  // namespace

std::unique_ptr<InputFile> open_unpacked(const std::filesystem::path& file) {
    auto plain = std::make_unique<InputFile>(file);
    if (plain->size() < 2 || plain->text(0, 2) != "\x1F\x8B") return plain;
#ifdef KILN_HAS_ZLIB
    return std::make_unique<GzipFile>(file);
#else
    plain->refuse(
        "it is in gzip, and this kiln was built without zlib; unpack it first, as in: gunzip < model.ingp > "
        "model.msgpack");
#endif
}

}  // namespace kiln::detail::io
