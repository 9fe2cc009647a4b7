#include "schedule/encoding_cost.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

/// One for each column and for each grid vertex.
std::int64_t unrolled_size(const Encoding& encoding, bool gathered) {
    const Composite* composite = encoding.composite();
    if (composite == nullptr) return encoding.width + (gathered ? 0 : encoding.traits().lookups);
    std::int64_t size = 0;
    for (const Encoding& part : composite->parts)
        size += unrolled_size(part, gathered && composite->reduction == Reduction::concatenation);
    return size;
}

}  // namespace

bool is_unrollable(const Encoding& encoding, bool gathered) {
    return encoding.width <= 256 && unrolled_size(encoding, gathered) <= 512;
}

bool is_light_grid(const Encoding& grid) {
    constexpr int kMostValues = 96;
    return std::get<Grid>(grid.kind).width() << grid.n_inputs <= kMostValues;
}

bool is_for_rays(const Subgraph& subgraph) {
    bool has_direction = false;
    for_each_part<SphericalHarmonics>(subgraph.encoding, [&](const SphericalHarmonics&) { has_direction = true; });
    return has_direction && subgraph.wiring.has_value();
}

int working_registers(const Encoding& encoding, bool gathered) {
    if (const auto* composite = std::get_if<Composite>(&encoding.kind)) {
        const bool joins = composite->reduction == Reduction::concatenation;
        int most = 0;
        for (const Encoding& part : composite->parts) most = std::max(most, working_registers(part, gathered && joins));
        return most + (joins ? 0 : encoding.width);
    }
    const PartTraits traits = encoding.traits();
    return (gathered && traits.lookups != 0 ? PartTraits{} : traits).working_registers;
}

}  // namespace kiln::detail
