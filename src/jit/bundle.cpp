#include "jit/bundle.hpp"

#include "base/digest.hpp"
#include "base/fail.hpp"
#include "base/os.hpp"
#include "jit/fields.hpp"
#include "jit/files.hpp"

namespace kiln::detail::jit {
namespace {

// After the magic come the fields: the format, the length of the body, its digest, and the body.
constexpr std::string_view kMagic = "kiln bundle\n";
constexpr int kFormat = 1;

}  // namespace

Bundle::Bundle(const std::filesystem::path& file) : name_("the bundle " + os::text_of(file)) {
    const std::optional<std::string> bytes = read_file(file);
    if (!bytes) {
        std::error_code error;
        fail(ErrorKind::io, "cannot read {}: {}", name_,
             std::filesystem::exists(file, error) ? "it is not a readable file of at most 1 GiB"
                                                  : "there is no such file");
    }
    decode(*bytes);
}

Bundle::Bundle(std::string name, std::string_view bytes) : name_(std::move(name)) {
    decode(bytes);
}

void Bundle::decode(std::string_view bytes) {
    const auto refuse = [&](std::string_view cause) { fail(ErrorKind::io, "{} cannot be used: {}", name_, cause); };
    if (bytes.empty()) refuse("it is empty");
    if (bytes.starts_with("kiln bundle\r\n")) refuse("its line endings were converted; copy it as a binary file");
    if (!kMagic.starts_with(bytes.substr(0, kMagic.size()))) refuse("it does not begin as kiln's bundles do");

    FieldReader fields(after(bytes, kMagic));
    const int format = fields.number();
    if (format > kFormat) refuse(fmt::format("it has format {}, which needs a later release of kiln", format));
    const int length = fields.number();
    const std::string_view checksum = fields.text();
    if (format != kFormat || checksum.empty()) refuse("its header is damaged or cut short");
    const std::string_view body = fields.rest();
    if (std::cmp_not_equal(body.size(), length)) {
        refuse(fmt::format("it is {}: expected {} bytes after its header, found {}",
                           std::cmp_less(body.size(), length) ? "cut short" : "too long", length, body.size()));
    }
    if (digest(body) != checksum) refuse("it is damaged: its checksum does not match");

    for (FieldReader encoded(body); !encoded.done();) {
        std::optional<Entry> entry = decode_entry(encoded.text());
        if (!entry) return refuse("it is damaged: one of its entries cannot be read");
        const std::string key = entry->recipe.key();
        entries_.emplace(key, std::move(*entry));
    }
}

void Bundle::add(Entry entry) {
    entry.binary.log.clear();  // It says how long the compile took.
    entry.passed_over.clear();
    const std::lock_guard lock(mutex_);
    const auto [kept, is_new] = entries_.try_emplace(entry.recipe.key(), entry);
    if (!is_new && entry.name <= kept->second.name) kept->second = std::move(entry);
}

std::string Bundle::encode() const {
    const std::lock_guard lock(mutex_);
    FieldWriter body;
    for (const auto& [key, entry] : entries_) body.text(jit::encode(entry));
    FieldWriter header;
    header.number(kFormat).number(body.bytes().size()).text(digest(body.bytes()));
    std::string bytes = std::string(kMagic) + header.bytes() + body.bytes();
    if (bytes.size() > kMostFileBytes) {
        fail(ErrorKind::argument, "the bundle would have {} MiB; the limit is {}", bytes.size() >> 20,
             kMostFileBytes >> 20);
    }
    return bytes;
}

}  // namespace kiln::detail::jit
