// An encoding is a tree: composites, whose leaves are the parts of part.hpp.
#pragma once

#include "ops/activated.hpp"
#include "ops/empty.hpp"
#include "ops/formula_node.hpp"
#include "ops/frequency.hpp"
#include "ops/grid.hpp"
#include "ops/harmonics.hpp"
#include "ops/identity.hpp"
#include "ops/one_blob.hpp"
#include "ops/random_fourier.hpp"
#include "ops/triangle_wave.hpp"

#include <variant>
#include <vector>

namespace kiln::detail {

enum class Reduction { concatenation, sum, product };

struct Encoding;

/// NRC is one too. It has at least one part, and no padding of its own.
struct Composite {
    Reduction reduction = Reduction::concatenation;
    std::vector<Encoding> parts;
    bool includes_input = false;  ///< It stands for `include_input`: an Identity, then the encoding that has the key.
};

/// The list of parts. Messages name them in this order.
using EncodingKind = std::variant<Grid, Identity, Frequency, TriangleWave, OneBlob, SphericalHarmonics, RandomFourier,
                                  Empty, Activated, FormulaNode, Composite>;

/// A formula that a plan has folded into a leaf. The leaf then reads its results.
struct Warp {
    std::shared_ptr<const Formula> formula;
    int first_input = 0;  ///< Of the formula, in place of the leaf's own.
};

struct Encoding {
    EncodingKind kind;
    int first_input = 0;  ///< Counted among the inputs of the whole tree, however deep the nesting.
    int n_inputs = 0;
    int width = 0;    ///< Columns, padding included.
    int padding = 0;  ///< Where it lies and what it holds is among the part's traits.
    std::optional<Warp> warp = {};

    template <class Part>
    static Encoding of(Part part, int first_input, int n_inputs) {
        const int width = part.width(n_inputs);
        return {std::move(part), first_input, n_inputs, width};
    }

    [[nodiscard]] const Composite* composite() const { return std::get_if<Composite>(&kind); }

    /// Whether it is an activation or a formula, which can take values that lie in registers.
    [[nodiscard]] bool is_computed() const {
        return std::holds_alternative<Activated>(kind) || std::holds_alternative<FormulaNode>(kind);
    }
    /// Calls `use(part)`, unless it is a composite.
    template <class Use>
    void with_part(const Use& use) const {
        std::visit(
            [&]<class Part>(const Part& part) {
                if constexpr (!std::is_same_v<Part, Composite>) use(part);
            },
            kind);
    }

    /// Of a leaf.
    [[nodiscard]] PartTraits traits() const;
};

/// Calls `visit(leaf)` in parameter order. It may change the leaves of a tree that is not const.
template <class Tree, class Visit>
void for_each_leaf(Tree& encoding, const Visit& visit) {
    auto* composite = std::get_if<Composite>(&encoding.kind);
    if (composite == nullptr) return visit(encoding);
    for (Tree& part : composite->parts) for_each_leaf(part, visit);
}

/// The same for the parts of one kind.
template <class Part, class Tree, class Visit>
void for_each_part(Tree& encoding, const Visit& visit) {
    for_each_leaf(encoding, [&](Tree& leaf) {
        if (auto* part = std::get_if<Part>(&leaf.kind)) visit(*part);
    });
}

/// Every grid of an encoding, in parameter order. Each holds a `Grid`.
std::vector<const Encoding*> grids_of(const Encoding& encoding);

/// Whether it is a sum or a product of grids that have equally many levels and features, as planes do.
bool reduces_by_level(const Encoding& encoding);

/// The same encoding of inputs that lie so many columns further on.
Encoding shifted(Encoding encoding, int columns);

/// How much code it compiles to, in the points that docs/config.md defines. NVRTC's time follows this.
int code_points(const Encoding& encoding);

}  // namespace kiln::detail
