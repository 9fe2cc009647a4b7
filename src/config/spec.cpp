#include "config/spec.hpp"

namespace kiln::detail {

std::vector<const Encoding*> grids_of(const Encoding& encoding) {
    if (std::holds_alternative<Grid>(encoding.kind)) return {&encoding};
    std::vector<const Encoding*> grids;
    if (const auto* composite = std::get_if<Composite>(&encoding.kind)) {
        for (const Encoding& part : composite->parts) {
            for (const Encoding* grid : grids_of(part)) grids.push_back(grid);
        }
    }
    return grids;
}

}  // namespace kiln::detail
