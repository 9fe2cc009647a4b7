#include "compat/same_features.hpp"

#include "ops/padding.hpp"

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
                                                     a.traits().padding_value == b.traits().padding_value);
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

bool same_features(const Spec& a, const Spec& b, Compared compared) {
    for (std::size_t node = a.inputs().size(); node < a.nodes.size(); ++node) {
        if (!SameFeatures{compared}(a.features_of(node).encoding, b.features_of(node).encoding)) return false;
    }
    return true;
}

}  // namespace kiln::detail::io
