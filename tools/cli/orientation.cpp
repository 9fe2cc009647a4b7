#include "orientation.hpp"

#include "console.hpp"
#include "files.hpp"

#ifdef KILN_HAS_EXIF
#include <libexif/exif-data.h>
#endif

#include <algorithm>
#include <memory>

namespace kiln::cli {
namespace {

constexpr std::string_view kExifMark("Exif\0\0", 6);
constexpr std::string_view kPngMark = "\x89PNG\r\n\x1A\n";

/// What libexif takes: a whole JPEG, or a marked block. It does not look into a PNG, whose chunks hold one.
std::string exif_carrier(const std::string& file) {
    std::string bytes(std::filesystem::file_size(file), '\0');
    open_input(file).read(bytes.data(), std::ssize(bytes));
    if (!bytes.starts_with(kPngMark)) return bytes;
    // A chunk is its length, its type, its data and a checksum.
    for (std::size_t at = kPngMark.size(); at + 8 <= bytes.size();) {
        std::size_t length = 0;
        for (std::size_t i = at; i < at + 4; ++i) length = length << 8 | static_cast<unsigned char>(bytes[i]);
        if (bytes.compare(at + 4, 4, "eXIf") == 0) return std::string(kExifMark) + bytes.substr(at + 8, length);
        at += length + 12;
    }
    return {};
}

#ifdef KILN_HAS_EXIF
int read_orientation(const std::string& file) {
    const std::string carrier = exif_carrier(file);
    const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
        exif_data_new_from_data(reinterpret_cast<const unsigned char*>(carrier.data()),
                                static_cast<unsigned>(carrier.size())),
        exif_data_unref);
    if (!exif) throw std::bad_alloc();
    // Any other directory's is the thumbnail's.
    const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry == nullptr || entry->size < 2) return 1;
    const ExifByteOrder order = exif_data_get_byte_order(exif.get());
    const bool is_long = entry->format == EXIF_FORMAT_LONG && entry->size >= 4;
    return is_long ? static_cast<int>(exif_get_long(entry->data, order)) : exif_get_short(entry->data, order);
}
#else
int read_orientation(const std::string& file) {
    if (exif_carrier(file).find(kExifMark) == std::string::npos) return 1;
    reject("{} has EXIF data, which may turn it, and kiln was built without libexif; install that and build again",
           file);
}
#endif

}  // namespace

void turn_upright(Image& image, const std::string& file) {
    const int orientation = read_orientation(file);
    if (orientation < 2 || orientation > 8) return;
    const bool transposes = orientation >= 5;
    const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
    const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    const Image stored = image;
    if (transposes) std::swap(image.width, image.height);
    for (int y = 0; y < stored.height; ++y) {
        for (int x = 0; x < stored.width; ++x) {
            const std::size_t from =
                stored.index(from_right ? stored.width - 1 - x : x, from_bottom ? stored.height - 1 - y : y);
            std::copy_n(&stored.values[from], image.channels,
                        &image.values[transposes ? image.index(y, x) : image.index(x, y)]);
        }
    }
}

}  // namespace kiln::cli
