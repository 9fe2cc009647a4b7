#include "jit/entry.hpp"

#include "base/digest.hpp"
#include "base/os.hpp"
#include "jit/fields.hpp"
#include "jit/files.hpp"

namespace kiln::detail::jit {
namespace {

constexpr std::string_view kMagic = "kiln cache entry";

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

}  // namespace

// The driver takes an image without a length and trusts its offsets, so nothing unchecked may reach it.
std::optional<Entry> decode_entry(std::string_view bytes) {
    FieldReader file(bytes);
    if (file.text() != kMagic) return std::nullopt;
    const std::string_view checksum = file.text();
    const std::string_view checked = file.text();
    if (!file.done() || digest(checked) != checksum) return std::nullopt;

    FieldReader body(checked);
    Entry entry;
    entry.name = body.text();
    entry.recipe = Recipe::decode(FieldReader(body.text()));
    entry.nvrtc = body.text();
    // A copy is stored under this field, which thus must never be a path.
    if (entry.nvrtc.find_first_not_of("0123456789abcdef") != std::string::npos) return std::nullopt;
    entry.nvrtc_version = body.number();
    entry.fit = static_cast<Fit>(body.number());
    if (entry.fit <= Fit::none || entry.fit > Fit::exact) return std::nullopt;
    entry.passed_over = body.text();
    entry.binary.arch = body.text();
    entry.binary.compiler = body.text();
    entry.binary.log = body.text();
    entry.binary.image = body.text();
    while (!body.done()) entry.binary.kernels.push_back(decode_kernel(FieldReader(body.text())));
    return entry;
}

std::string encode(const Entry& entry) {
    const Binary& binary = entry.binary;
    FieldWriter body;
    body.text(entry.name).text(entry.recipe.encode()).text(entry.nvrtc).number(entry.nvrtc_version);
    body.number(static_cast<int>(entry.fit)).text(entry.passed_over);
    body.text(binary.arch).text(binary.compiler).text(binary.log).text(binary.image);
    for (const KernelResources& kernel : binary.kernels) {
        FieldWriter fields;
        fields.text(kernel.name).number(kernel.registers).number(kernel.stack_bytes);
        fields.number(kernel.spill_bytes).number(kernel.static_shared_bytes);
        for (const int bytes : kernel.parameter_bytes) fields.number(bytes);
        body.text(fields.bytes());
    }
    return FieldWriter().text(kMagic).text(digest(body.bytes())).text(body.bytes()).bytes();
}

std::optional<Entry> read_entry(const std::filesystem::path& file) {
    std::optional<Entry> entry = decode_entry(read_file(file).value_or(""));
    if (!entry || file.parent_path().filename() != entry->recipe.key()) return std::nullopt;
    if (os::text_of(file.filename()) != entry->nvrtc + ".bin") return std::nullopt;
    entry->file = file;
    return entry;
}

}  // namespace kiln::detail::jit
