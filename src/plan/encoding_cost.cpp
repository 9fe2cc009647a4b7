#include "plan/encoding_cost.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

/// One for each column and for each grid vertex.
std::int64_t unrolled_size(const Encoding& encoding, bool gathered) {
    std::int64_t size = encoding.width;
    if (const auto* grid = std::get_if<Grid>(&encoding.kind); grid != nullptr && !gathered) {
        const int vertex_cost = grid->hash == GridHash::rng ? 8 : 1;
        size += (std::ssize(grid->levels) << encoding.n_inputs) * vertex_cost;
    } else if (const auto* composite = std::get_if<Composite>(&encoding.kind)) {
        size = 0;
        for (const Encoding& part : composite->parts)
            size += unrolled_size(part, gathered && composite->reduction == Reduction::concatenation);
    }
    return size;
}

}  // namespace

bool is_unrollable(const Encoding& encoding, bool gathered) {
    return encoding.width <= 256 && unrolled_size(encoding, gathered) <= 512;
}

int working_registers(const Encoding& encoding, bool gathered) {
    if (const auto* grid = std::get_if<Grid>(&encoding.kind); grid != nullptr && !gathered) {
        return 56 + (1 << encoding.n_inputs) * grid->n_features / 2;  // Every vertex of a cell is in flight at once.
    }
    if (std::holds_alternative<SphericalHarmonics>(encoding.kind)) return 8 + encoding.width;
    if (const auto* composite = std::get_if<Composite>(&encoding.kind)) {
        const bool joins = composite->reduction == Reduction::concatenation;
        int most = 0;
        for (const Encoding& part : composite->parts) most = std::max(most, working_registers(part, gathered && joins));
        return most + (joins ? 0 : encoding.width);
    }
    return 8;
}

}  // namespace kiln::detail
