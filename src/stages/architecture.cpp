#include "stages/architecture.hpp"

#include "base/fail.hpp"

#include <array>
#include <charconv>

namespace kiln::detail {
namespace {

constexpr int kKiB = 1024;

constexpr std::array<Architecture, 11> kArchitectures = {{
    {.compute_capability = 75,
     .shared_bytes = 64 * kKiB,
     .threads_per_sm = 1024,
     .bfloat16 = false,
     .half_rate_fp32_sums = true},
    {.compute_capability = 80, .shared_bytes = 163 * kKiB},
    {.compute_capability = 86, .shared_bytes = 99 * kKiB, .half_rate_fp32_sums = true},
    {.compute_capability = 87, .shared_bytes = 163 * kKiB},
    {.compute_capability = 89, .shared_bytes = 99 * kKiB, .half_rate_fp32_sums = true},
    {.compute_capability = 90,
     .shared_bytes = 227 * kKiB,
     .wgmma = true,
     .bulk_copies = true,
     .overlapped_launches = true},
    {.compute_capability = 100, .shared_bytes = 227 * kKiB},
    {.compute_capability = 103, .shared_bytes = 227 * kKiB},
    {.compute_capability = 110, .shared_bytes = 227 * kKiB},
    {.compute_capability = 120, .shared_bytes = 99 * kKiB, .half_rate_fp32_sums = true},
    {.compute_capability = 121, .shared_bytes = 99 * kKiB},
}};

constexpr std::array<Architecture, 2> kPortable = {{
    {.compute_capability = 75,
     .shared_bytes = 64 * kKiB,
     .threads_per_sm = 1024,
     .bfloat16 = false,
     .is_portable = true},
    {.compute_capability = 80, .shared_bytes = 99 * kKiB, .is_portable = true},
}};

}  // namespace

std::string Architecture::name() const {
    return fmt::format("{}_{}", is_portable ? "compute" : "sm", compute_capability);
}

std::string Architecture::target() const {
    return wgmma ? name() + "a" : name();
}

std::span<const Architecture> known_architectures() {
    return kArchitectures;
}

std::span<const Architecture> portable_architectures() {
    return kPortable;
}

Architecture architecture_of(int compute_capability) {
    for (const Architecture& row : kArchitectures) {
        if (row.compute_capability == compute_capability) return row;
    }
    if (compute_capability < 80) {
        fail(ErrorKind::unavailable, "this GPU is sm_{}; kiln needs sm_75 (Turing) or later", compute_capability);
    }
    return {.compute_capability = compute_capability, .shared_bytes = 99 * kKiB};
}

Architecture parse_architecture(std::string_view name) {
    for (const Architecture& portable : kPortable) {
        if (name == portable.name()) return portable;
    }
    int number = 0;
    if (name.starts_with("sm_")) std::from_chars(name.data() + 3, name.data() + name.size(), number);
    if (number == 75 || (number >= 80 && number < 1000)) {
        const Architecture architecture = architecture_of(number);
        if (name == architecture.name() || name == architecture.target()) return architecture;
    }
    fail(ErrorKind::argument,
         "unknown architecture \"{}\"; expected sm_75, or sm_80 or later, such as sm_86 or sm_120, or compute_75 or "
         "compute_80 for PTX",
         name);
}

}  // namespace kiln::detail
