#include "schedule/cut.hpp"

#include "schedule/subgraph_builder.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

/// Takes the nodes in order. MLPs, and activations and formulas of their values, join an open group for as long as it
/// can be fused. An encoding runs inside the MLPs that read it whole, and by itself only if something else needs its
/// value.
class Cutter {
public:
    Cutter(const LoweredGraph& model, const CanFuse& can_fuse)
        : model_(model), can_fuse_(can_fuse), is_needed_(model.needed()), builder_(model) {}

    std::vector<Subgraph> cut() && {
        for (std::size_t node = 0; node < model_.nodes.size(); ++node) {
            if (!is_needed_[node]) continue;
            if (model_.mlp(node) != nullptr) add_mlp(node);
            if (model_.encoding(node) != nullptr) add_encoding(node);
        }
        if (!end_with_outputs()) {
            close_group();
            if (subgraphs_.back().outputs != model_.outputs) subgraphs_.push_back(builder_.copying(model_.outputs));
        }
        subgraphs_.back().loss = model_.loss;
        return std::move(subgraphs_);
    }

private:
    void add_mlp(std::size_t node) {
        const auto encodes_group = [&](const Slice& input) {
            return builder_.encodes(node, input) && reads_group(input.node);
        };
        if (std::ranges::any_of(model_.nodes[node].inputs, encodes_group) || !join(node)) {
            close_group();
            group_ = {node};
        }
    }

    void add_encoding(std::size_t node) {
        const auto is_in_registers = [&](const Slice& input) { return is_in(group_, input); };
        if (model_.encoding(node)->is_computed() && std::ranges::all_of(model_.nodes[node].inputs, is_in_registers) &&
            join(node)) {
            return builder_.keep_in_registers(node);
        }
        if (!is_read_from_outside(node, {})) return;
        if (reads_group(node)) close_group();
        subgraphs_.push_back(builder_.single(node));
    }

    static bool is_in(std::span<const std::size_t> group, const Slice& slice) {
        return std::ranges::find(group, slice.node) != group.end();
    }

    [[nodiscard]] bool reads_group(std::size_t node) const {
        return std::ranges::any_of(model_.nodes[node].inputs, [&](const Slice& input) { return is_in(group_, input); });
    }

    /// Whether its value must be stored, if the group holds it. An encoding that no group holds needs no storing for
    /// the MLPs that work it out themselves.
    [[nodiscard]] bool is_read_from_outside(std::size_t node, std::span<const std::size_t> group) const {
        for (std::size_t reader = node + 1; reader < model_.nodes.size(); ++reader) {
            if (!is_needed_[reader] || is_in(group, model_.whole(reader))) continue;
            for (const Slice& input : model_.nodes[reader].inputs) {
                if (input.node == node && (!group.empty() || !builder_.encodes(reader, input))) return true;
            }
        }
        return std::ranges::count(model_.outputs, node, &Slice::node) != 0;
    }

    [[nodiscard]] Slices stored_values(std::span<const std::size_t> group) const {
        Slices values;
        for (const std::size_t node : group) {
            if (is_read_from_outside(node, group)) values.push_back(model_.whole(node));
        }
        return values;
    }

    [[nodiscard]] std::optional<Subgraph> fused(std::span<const std::size_t> group, const Slices& outputs) const {
        if (group.size() == 1 && outputs == Slices{model_.whole(group.front())}) return builder_.single(group.front());
        std::optional<Subgraph> subgraph = builder_.wired(group, outputs);
        return subgraph && can_fuse_(*subgraph) ? subgraph : std::nullopt;
    }

    bool join(std::size_t node) {
        std::vector<std::size_t> grown = group_;
        grown.push_back(node);
        if (!fused(grown, stored_values(grown))) return false;
        group_ = std::move(grown);
        return true;
    }

    void close_group() {
        if (group_.empty()) return;
        const Slices values = stored_values(group_);
        subgraphs_.push_back(group_.size() == 1 ? builder_.single(group_.front()) : *builder_.wired(group_, values));
        group_.clear();
    }

    /// Lets the open group give the model's outputs, if it holds them all.
    bool end_with_outputs() {
        if (!std::ranges::all_of(model_.outputs, [&](const Slice& output) { return is_in(group_, output); }))
            return false;
        std::optional<Subgraph> last = fused(group_, model_.outputs);
        if (last) subgraphs_.push_back(std::move(*last));
        return last.has_value();
    }

    const ModelGraph& model_;
    const CanFuse& can_fuse_;
    std::vector<bool> is_needed_;
    SubgraphBuilder builder_;
    std::vector<std::size_t> group_;
    std::vector<Subgraph> subgraphs_;
};

}  // namespace

std::vector<Subgraph> cut_into_subgraphs(const ModelGraph& model, const CanFuse& can_fuse) {
    return Cutter(lowered(model), can_fuse).cut();
}

}  // namespace kiln::detail
