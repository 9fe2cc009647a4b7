// A cache entry is a miss or is stored again as it was read. Listing, verifying and explaining a miss never fail.
#include <kiln/cache.hpp>

#include "base/digest.hpp"
#include "fuzz/target.hpp"
#include "jit/cache.hpp"
#include "jit/miss.hpp"

namespace kiln::fuzz {
namespace {

namespace jit = detail::jit;

jit::Entry sample_entry() {
    jit::Entry entry;
    entry.name = "fill.cu";
    entry.recipe = {"sm_80", detail::digest("source"), "", {"A=1", "B"}, {"-lineinfo"}, {{"a.cuh", "0"}}, "", "1"};
    entry.nvrtc = detail::digest("nvrtc");
    entry.nvrtc_version = 12090;
    entry.binary = {"image", "sm_80", "12.9.86", "log", {{"fill", 32, 8, 4, 1024, {8, 4}}, {"empty", 4, 0, 0, 0, {}}}};
    return entry;
}

std::vector<std::string> cache_seeds() {
    jit::Entry other = sample_entry();
    other.recipe = {"sm_90a", "", "name", {"B", "A=1", "C", "D", "E", "F", "G"}, {}, {}, "id", ""};
    other.fit = jit::Fit::ptx;
    other.passed_over = detail::digest("older");
    return {jit::encode(sample_entry()), jit::encode(other)};
}

/// The magic, the checksum and the body, or the fields of any of those.
std::vector<std::string> fields_of(std::string_view bytes) {
    std::vector<std::string> fields;
    for (jit::FieldReader reader(bytes); !reader.done();) fields.emplace_back(reader.text());
    return fields;
}

std::string joined(const std::vector<std::string>& fields) {
    jit::FieldWriter writer;
    for (const std::string& field : fields) writer.text(field);
    return writer.bytes();
}

std::string mutate_field(const std::string& bytes, Random& random) {
    std::vector<std::string> fields = fields_of(bytes);
    if (fields.empty() || joined(fields) != bytes || one_in(16, random)) return mutate_bytes(bytes);
    const auto field = fields.begin() + static_cast<std::ptrdiff_t>(random() % fields.size());
    switch (random() % 12) {
        case 0: fields.erase(field); break;
        case 1: fields.push_back(std::string(*field)); break;
        case 2: *field = std::to_string((std::int64_t{one_in(2, random) ? 1 : -1} << random() % 33) - 1); break;
        default: *field = mutate_field(*field, random);
    }
    return joined(fields);
}

std::string mutate_entry(const std::string& input, Random& random) {
    const std::vector<std::string> fields = fields_of(input);
    if (fields.size() != 3) return {};
    const std::string body = mutate_field(fields[2], random);
    return joined({fields[0], detail::digest(body), body});
}

/// The key and the NVRTC under which kiln would look for these bytes.
std::pair<std::string, std::string> place_of(std::string_view input) {
    const std::vector<std::string> file = fields_of(input);
    std::vector<std::string> body = fields_of(file.size() > 2 ? file[2] : "");
    body.resize(3);
    const std::string key = jit::Recipe::decode(jit::FieldReader(body[1])).key();
    const bool is_digest =
        body[2].size() == key.size() && body[2].find_first_not_of("0123456789abcdef") == std::string::npos;
    return {key, is_digest ? body[2] : key};
}

bool run_entry(std::string_view input) {
    const jit::Cache cache(scratch().path() / "cache");
    std::filesystem::remove_all(cache.root());
    const auto [key, nvrtc] = place_of(input);
    const auto file = scratch().write(cache.root() / jit::kFormatFolder / key / (nvrtc + ".bin"), input);
    const std::vector<jit::Entry> found = cache.find(key);

    const auto names_file = [&](const std::string& report) { return report.find(file.string()) != std::string::npos; };
    expect(names_file(verify_cache({.dir = cache.root()})) == found.empty(), "what is not read is reported as damaged");
    expect(names_file(list_cache({.dir = cache.root()})) != found.empty(), "what is read is listed");
    const std::string why = jit::explain_miss("fill.cu", sample_entry().recipe, nullptr, {&cache, 1}, 12000);
    expect(why.starts_with("Searched"), "a miss is explained");
    if (found.empty()) return false;

    // Warming copies an entry from a read-only layer in this way.
    const jit::Cache other(cache.root() / "other");
    const std::filesystem::path expected = other.root() / jit::kFormatFolder / key;
    expect((expected / (found[0].nvrtc + ".bin")).parent_path() == expected, "a copy stays in the folder of its key");
    const std::optional<jit::Entry> again = jit::read_entry(other.store(found[0]));
    expect(again && jit::encode(*again) == jit::encode(found[0]), "a copy reads the same");
    return true;
}

}  // namespace

const Target cache_target = {cache_seeds, mutate_entry, run_entry};

}  // namespace kiln::fuzz
