#include "schedule/lowering.hpp"

#include "ops/formula_builder.hpp"
#include "ops/limits.hpp"

#include <algorithm>
#include <utility>

namespace kiln::detail {
namespace {

/// A node's inputs in terms of what its formulas read.
class Unfolding {
public:
    Unfolding(LoweredGraph& graph, std::size_t node) : graph_(graph), node_(node) {}

    void fold_into_formula() {
        constexpr int kMostValues = 512;
        const Slice result = builder_.include(*formula_of(node_), graph_.nodes[node_].inputs,
                                              [&](const Slice& input) { return value_of(input); });
        if (builder_.n_steps() > limits::kFormulaSteps || builder_.n_values() > kMostValues) return;
        BoundFormula whole = builder_.finish(result);
        const int n_inputs = whole.formula.n_inputs;
        if (n_inputs > kMostValues) return;
        become(Encoding::of(FormulaNode{std::make_shared<Formula>(std::move(whole.formula))}, 0, n_inputs),
               whole.inputs);
    }

    /// Each launch over a grid's levels works the formula out again, and the input gradient runs on dual numbers with
    /// a slope for each input. So it must be small.
    void fold_into_encoding() {
        constexpr int kMostInputs = 8;
        constexpr int kMostValues = 160;
        Slices values;
        for (const Slice& input : graph_.nodes[node_].inputs) values.push_back(value_of(input));
        const Slice joined = builder_.join(values);
        const Slices inputs = builder_.finish(joined).inputs;
        if (width_of(inputs) > kMostInputs || builder_.n_values() > kMostValues) return;

        Encoding encoding = *graph_.encoding(node_);
        bool takes_integers = false;
        for_each_part<Grid>(encoding,
                            [&](const Grid& grid) { takes_integers = takes_integers || grid.fixed_point_pos; });
        for_each_leaf(encoding, [&](Encoding& leaf) {
            const Slice own{joined.node, joined.first + std::exchange(leaf.first_input, 0), leaf.n_inputs};
            leaf.warp = Warp{std::make_shared<Formula>(builder_.finish(own).formula)};
        });
        if (!takes_integers && code_points(encoding) <= limits::kCodePoints) become(std::move(encoding), inputs);
    }

    [[nodiscard]] const Formula* formula_of(std::size_t node) const {
        const Encoding* encoding = graph_.encoding(node);
        const auto* own = encoding != nullptr ? std::get_if<FormulaNode>(&encoding->kind) : nullptr;
        return own != nullptr ? own->formula.get() : nullptr;
    }

private:
    Slice value_of(const Slice& input) {
        const Formula* formula = formula_of(input.node);
        if (formula == nullptr) return builder_.read(input);
        folded_.push_back(input.node);
        std::ranges::copy(graph_.folded[input.node], std::back_inserter(folded_));
        const Slice whole = builder_.include(*formula, graph_.nodes[input.node].inputs,
                                             [&](const Slice& inner) { return builder_.read(inner); });
        return {whole.node, whole.first + input.first, input.count};
    }

    void become(Encoding encoding, Slices inputs) {
        graph_.operators[node_] = std::move(encoding);
        graph_.nodes[node_].inputs = std::move(inputs);
        std::ranges::sort(folded_);
        folded_.erase(std::unique(folded_.begin(), folded_.end()), folded_.end());
        graph_.folded[node_] = std::move(folded_);
    }

    LoweredGraph& graph_;
    std::size_t node_;
    FormulaBuilder builder_;
    std::vector<std::size_t> folded_;
};

}  // namespace

LoweredGraph lowered(const ModelGraph& model) {
    LoweredGraph graph{model, std::vector<std::vector<std::size_t>>(model.nodes.size())};
    for_each_part_in<Grid>(graph, [](Grid& grid) { grid = grid.in_groups(); });
    for (std::size_t node = 0; node < graph.nodes.size(); ++node) {
        Unfolding unfolding(graph, node);
        const auto is_formula = [&](const Slice& input) { return unfolding.formula_of(input.node) != nullptr; };
        if (graph.encoding(node) == nullptr || std::ranges::none_of(graph.nodes[node].inputs, is_formula)) continue;
        if (unfolding.formula_of(node) != nullptr) {
            unfolding.fold_into_formula();
        } else if (!graph.encoding(node)->is_computed()) {
            unfolding.fold_into_encoding();
        }
    }
    return graph;
}

}  // namespace kiln::detail
