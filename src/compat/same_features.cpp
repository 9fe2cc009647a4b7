#include "compat/same_features.hpp"

#include "config/padding.hpp"

#include <algorithm>
#include <cmath>

namespace kiln::detail::io {
namespace {

/// Scales that differ by less move a feature by less than fp16 rounds it.
constexpr float kNegligibleCells = 0x1p-10F;

bool same_level(const GridLevel& a, const GridLevel& b) {
    return a.finds_same_entries(b) && std::abs(a.scale - b.scale) < kNegligibleCells;
}

struct SameFeatures {
    Compared compared;

    bool operator()(const Encoding& a, const Encoding& b) const {
        const bool same_padding = a.padding == 0 || (first_padding_column(a) == first_padding_column(b) &&
                                                     padding_value(a) == padding_value(b));
        return same_padding &&
               std::visit([&](const auto& x, const auto& y) { return same_kind(x, y); }, a.kind, b.kind);
    }

    [[nodiscard]] static bool same_kind(const Grid& a, const Grid& b) {
        return a.fixed_point_pos == b.fixed_point_pos && std::ranges::equal(a.levels, b.levels, same_level);
    }

    [[nodiscard]] bool same_kind(const OneBlob& a, const OneBlob& b) const {
        return a.warp_wrapped == b.warp_wrapped || (compared == Compared::in_range && a.n_bins <= 32);
    }

    [[nodiscard]] bool same_kind(const Composite& a, const Composite& b) const {
        return std::ranges::equal(a.parts, b.parts, *this);
    }

    template <class A, class B>
    [[nodiscard]] static bool same_kind(const A& /*a*/, const B& /*b*/) {
        return true;
    }
};

}  // namespace

bool same_features(const Encoding& a, const Encoding& b, Compared compared) {
    return SameFeatures{compared}(a, b);
}

}  // namespace kiln::detail::io
