#include "schedule/encoding_cost.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

/// One for each column and for each grid vertex.
std::int64_t unrolled_size(const Encoding& encoding, bool gathered) {
    const Composite* composite = encoding.composite();
    if (composite == nullptr) {
        const PartTraits traits = encoding.traits();
        return encoding.width + (gathered && traits.lookups != 0 ? 0 : traits.lookups + traits.operations);
    }
    std::int64_t size = 0;
    for (const Encoding& part : composite->parts)
        size += unrolled_size(part, gathered && composite->reduction == Reduction::concatenation);
    return reduces_by_level(encoding) ? size - (std::ssize(composite->parts) - 1) * encoding.width : size;
}

}  // namespace

bool is_unrollable(const Encoding& encoding, bool gathered) {
    return encoding.width <= 256 && unrolled_size(encoding, gathered) <= 512;
}

bool is_light_grid(const Encoding& grid) {
    constexpr int kMostValues = 96;
    const Grid& own = std::get<Grid>(grid.kind);
    return own.width() * (own.interpolation == Interpolation::simplex ? own.n_vertices() : 1 << own.n_dims()) <=
           kMostValues;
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
        return most + (joins || reduces_by_level(encoding) ? 0 : encoding.width);
    }
    const PartTraits traits = encoding.traits();
    return (gathered && traits.lookups != 0 ? PartTraits{} : traits).working_registers;
}

}  // namespace kiln::detail
