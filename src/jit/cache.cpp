#include "jit/cache.hpp"

#include "base/digest.hpp"
#include "base/fail.hpp"
#include "base/os.hpp"
#include "jit/fields.hpp"
#include "jit/files.hpp"

#include <algorithm>

namespace kiln::detail::jit {
namespace {

namespace fs = std::filesystem;

// Changes with the layout of an entry or the meaning of a key, so that releases can share a root.
constexpr std::string_view format_folder = "v1";
constexpr std::string_view magic = "kiln cache entry";

fs::path choose_root(const fs::path& given) {
    if (!given.empty()) return given;
    if (fs::path named = os::environment("KILN_CACHE_DIR"); !named.empty()) return named;
    const fs::path caches = os::user_cache_folder();
    return caches.empty() ? caches : caches / "kiln";
}

std::string encode(const Entry& entry) {
    const Binary& binary = entry.binary;
    FieldWriter body;
    body.text(entry.key).text(entry.nvrtc).number(entry.nvrtc_version);
    body.number(static_cast<int>(entry.fit)).text(entry.passed_over);
    body.text(binary.arch).text(binary.compiler).text(binary.log).text(binary.image);
    for (const KernelResources& kernel : binary.kernels) {
        FieldWriter fields;
        fields.text(kernel.name).number(kernel.registers).number(kernel.stack_bytes);
        fields.number(kernel.spill_bytes).number(kernel.static_shared_bytes);
        for (const int bytes : kernel.parameter_bytes) fields.number(bytes);
        body.text(fields.bytes());
    }
    return FieldWriter().text(magic).text(digest(body.bytes())).text(body.bytes()).bytes();
}

KernelResources decode_kernel(FieldReader fields) {
    KernelResources kernel;
    kernel.name = fields.text();
    kernel.registers = fields.number();
    kernel.stack_bytes = fields.number();
    kernel.spill_bytes = fields.number();
    kernel.static_shared_bytes = fields.number();
    while (!fields.done()) kernel.parameter_bytes.push_back(fields.number());
    return kernel;
}

// The driver takes an image without a length and trusts its offsets, so nothing unchecked may reach it.
std::optional<Entry> decode(std::string_view bytes) {
    FieldReader file(bytes);
    if (file.text() != magic) return std::nullopt;
    const std::string_view checksum = file.text();
    const std::string_view checked = file.text();
    if (!file.done() || digest(checked) != checksum) return std::nullopt;

    FieldReader body(checked);
    Entry entry;
    entry.key = body.text();
    entry.nvrtc = body.text();
    entry.nvrtc_version = body.number();
    entry.fit = static_cast<Fit>(body.number());
    entry.passed_over = body.text();
    entry.binary.arch = body.text();
    entry.binary.compiler = body.text();
    entry.binary.log = body.text();
    entry.binary.image = body.text();
    while (!body.done()) entry.binary.kernels.push_back(decode_kernel(FieldReader(body.text())));
    return entry;
}

bool stays_in_folder(const fs::path& name) {
    return name.is_relative() && std::find(name.begin(), name.end(), "..") == name.end();
}

}  // namespace

Cache::Cache(const fs::path& root) {
    std::error_code ignored;
    root_ = fs::absolute(choose_root(root), ignored);
}

std::vector<Entry> Cache::find(const std::string& key) const {
    std::vector<Entry> entries;
    if (root_.empty()) return entries;
    for (const fs::path& file : os::glob(root_ / format_folder / key, "*.bin")) {
        std::optional<Entry> entry = decode(read_file(file).value_or(""));
        if (entry && entry->key == key) entries.push_back(std::move(*entry));
    }
    return entries;
}

void Cache::store(const Entry& entry) const {
    write(fs::path(entry.key) / (entry.nvrtc + ".bin"), encode(entry));
}

void Cache::check_writable() const {
    std::error_code ignored;
    fs::remove(write(random_name() + ".tmp", magic), ignored);
}

fs::path Cache::save_rejected(const std::string& key, const Request& request) const {
    const fs::path folder = fs::path("rejected") / key;
    for (const Header& header : request.headers) {
        if (stays_in_folder(header.name)) write(folder / header.name, header.text);
    }
    return write(folder / "source.cu", request.source);
}

fs::path Cache::write(const fs::path& name, std::string_view bytes) const {
    if (root_.empty()) fail(ErrorKind::io, "there is no cache folder, because HOME is not set; set KILN_CACHE_DIR");
    fs::path file = root_ / format_folder / name;
    try {
        publish_file(file, bytes);
    } catch (const fs::filesystem_error& error) {
        fail(ErrorKind::io, "cannot write to the cache folder {}: {}; set KILN_CACHE_DIR to a writable folder",
             root_.string(), error.code().message());
    }
    return file;
}

}  // namespace kiln::detail::jit
