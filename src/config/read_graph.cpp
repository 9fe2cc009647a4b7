#include "config/read_graph.hpp"

#include "config/references.hpp"
#include "config/spelling.hpp"
#include "ops/formula_parser.hpp"
#include "ops/geometric_init.hpp"
#include "ops/limits.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

namespace kiln::detail {
namespace {

constexpr std::string_view kFormulaOtype = "Formula";
constexpr std::string_view kInstancesKey = "n_instances";
constexpr std::string_view kInstanceInput = "instance";

std::vector<std::string_view> node_otypes() {
    std::vector<std::string_view> names = encoding_otypes();
    names.insert(names.end(), std::begin(Mlp::kOtypes), std::end(Mlp::kOtypes));
    std::ranges::copy(Activation::names(), std::back_inserter(names));
    names.push_back(kFormulaOtype);
    return names;
}

std::string_view read_otype(Section& section) {
    static const std::vector<std::string_view> otypes = node_otypes();
    return otypes[section.choose("otype", "", otypes)];
}

bool is_among(std::string_view name, std::span<const std::string_view> names) {
    return std::ranges::find(names, name) != names.end();
}

class GraphReader {
public:
    GraphReader(Section& top, Spec& spec) : top_(top), spec_(spec) {}

    void read() && {
        for (Section& input : top_.objects("inputs", limits::kNamedValues)) read_input(input);
        if (numbers_.contains(std::string(kInstanceInput)) && top_.has(kInstancesKey))
            top_.refuse_key(kInstancesKey,
                            fmt::format("adds an input named {}, so the graph may not list one", kInstanceInput));
        if (read_instances(top_, spec_)) add_name(std::string(kInstanceInput));
        std::vector<Section> nodes = top_.objects("nodes", limits::kNodes);
        // All names first, so that a message can tell a cycle from a wrong order and from a typo.
        for (Section& node : nodes) {
            declare(node);
            reads_.back() = references_of(node);
        }
        for (Section& node : nodes) {
            read_node(node);
            top_.close_element("nodes", node);
        }
        read_outputs();

        const std::vector<bool> is_needed = spec_.needed();
        const std::size_t first = spec_.nodes.size() - nodes.size();
        for (std::size_t i = nodes.size(); i-- > 0;) {
            if (is_needed[first + i]) continue;
            nodes[i].refuse(
                fmt::format("no output depends on the node {}; read it, list it among the outputs, or remove it",
                            names_[first + i]));
        }
    }

private:
    void declare(Section& section) {
        const std::string name = read_name(section);
        if (numbers_.contains(name))
            section.refuse_key("name", fmt::format("{} is already the name of an input or a node", name));
        add_name(name);
    }

    void add_name(const std::string& name) {
        numbers_.emplace(name, names_.size());
        names_.push_back(name);
        reads_.emplace_back();
    }

    static std::vector<Reference> references_of(Section& node) {
        if (read_otype(node) != kFormulaOtype) return read_references(node, "input", limits::kSlices);
        std::vector<Reference> references;
        for (const std::string& name : names_in_formula(read_formula_text(node))) references.push_back({name, name});
        return references;
    }

    void read_input(Section& section) {
        declare(section);
        const int width = required_width(section, "n_dims");
        spec_.add({.name = names_.back(), .width = width}, {});
        if (spec_.n_inputs > limits::kWidth)
            section.refuse(
                fmt::format("the inputs have {} columns so far, and the limit is {}", spec_.n_inputs, limits::kWidth));
        top_.close_element("inputs", section);
    }

    static int required_width(Section& section, std::string_view key) {
        return section.required_integer(key, {1, limits::kWidth});
    }

    /// The nodes through which `from` reads `to`, with both ends. None if it does not.
    std::vector<std::string_view> path(std::size_t from, std::size_t to, std::vector<bool>& is_seen) const {
        if (from == to) return {names_[to]};
        is_seen[from] = true;
        for (const Reference& reference : reads_[from]) {
            const auto next = numbers_.find(reference.name);
            if (next == numbers_.end() || is_seen[next->second]) continue;
            std::vector<std::string_view> rest = path(next->second, to, is_seen);
            if (rest.empty()) continue;
            rest.insert(rest.begin(), names_[from]);
            return rest;
        }
        return {};
    }

    /// Nothing unless it is an input or an earlier node.
    [[nodiscard]] std::optional<Slice> find(std::string_view name) const {
        const auto found = numbers_.find(std::string(name));
        if (found == numbers_.end() || found->second >= spec_.nodes.size()) return {};
        return spec_.whole(found->second);
    }

    /// Why `find` gives nothing.
    [[nodiscard]] std::string explain(std::string_view name) const {
        const auto found = numbers_.find(std::string(name));
        if (found == numbers_.end()) {
            const std::vector<std::string_view> known(names_.begin(), names_.end());
            return fmt::format("no input or node is named {}{}", in_quotes(name), suggestion(name, known));
        }
        const std::size_t reader = spec_.nodes.size();
        std::vector<bool> is_seen(names_.size());
        const std::vector<std::string_view> cycle = path(found->second, reader, is_seen);
        if (cycle.empty())
            return fmt::format("{} comes later; list it before {}, which reads it", name, names_[reader]);
        return fmt::format("these nodes form a cycle: {} reads {}", names_[reader], fmt::join(cycle, ", which reads "));
    }

    Slices resolve(std::span<const Reference> references, const Section& section, std::string_view key) const {
        Slices slices;
        for (const Reference& reference : references) {
            const std::optional<Slice> value = find(reference.name);
            if (!value) section.refuse_key(key, explain(reference.name));
            slices.push_back(slice_of(spec_, value->node, reference, section, key));
        }
        if (width_of(slices) > limits::kWidth)
            section.refuse_key(
                key, fmt::format("comes to {} columns, and the limit is {}", width_of(slices), limits::kWidth));
        return slices;
    }

    void add_formula(Section& section, Node node) {
        const FormulaNames names{[&](std::string_view name) { return find(name); },
                                 [&](std::string_view name) { return explain(name); }};
        ParsedFormula parsed = parse_formula(section, read_formula_text(section), names);
        if (parsed.formula.n_inputs > limits::kFormulaValues)
            section.refuse_key("formula", fmt::format("reads across {} columns, and the limit is {}",
                                                      parsed.formula.n_inputs, limits::kFormulaValues));
        node.inputs = std::move(parsed.inputs);
        node.width = parsed.formula.width();
        const int n_inputs = width_of(node.inputs);
        spec_.add(std::move(node),
                  Encoding::of(FormulaNode{std::make_shared<Formula>(std::move(parsed.formula))}, 0, n_inputs));
    }

    void read_node(Section& section) {
        const std::size_t number = spec_.nodes.size();
        const std::string_view otype = read_otype(section);
        Node node{names_[number], otype == kFormulaOtype ? Slices() : resolve(reads_[number], section, "input")};
        if (otype == kFormulaOtype) {
            add_formula(section, std::move(node));
        } else if (is_among(otype, Mlp::kOtypes)) {
            node.width = required_width(section, "n_output_dims");
            add_mlp(section, std::move(node), spec_);
        } else if (is_among(otype, Activation::names())) {
            node.width = width_of(node.inputs);
            Encoding activated = Encoding::of(Activated{Activation::read(section, "otype", "")}, 0, node.width);
            spec_.add(std::move(node), std::move(activated));
        } else {
            const int alignment = section.has("alignment") ? section.integer("alignment", 1, {1, limits::kWidth}) : 1;
            add_encoding(section, std::move(node), {.alignment = alignment}, spec_);
            check_encoding(section, number);
        }
        if (section.flag("frozen")) freeze(number);

        columns_ += spec_.nodes.back().width;
        if (columns_ > limits::kGraphWidth)
            section.refuse(
                fmt::format("the nodes so far give {} columns, and the limit is {}", columns_, limits::kGraphWidth));
        if (spec_.layers.size() > limits::kGraphLayers) {
            section.refuse(fmt::format("the MLPs so far have {} layers, and the limit is {}", spec_.layers.size(),
                                       limits::kGraphLayers));
        }
    }

    void check_encoding(const Section& section, std::size_t node) const {
        if (spec_.nodes[node].width == 0) section.refuse("gives no features");
        for (const Encoding* grid : grids_of(*spec_.encoding(node))) {
            for (const Slice& slice : columns_of(spec_.nodes[node].inputs, grid->first_input, grid->n_inputs)) {
                if (std::get<Grid>(grid->kind).fixed_point_pos && !spec_.nodes[slice.node].is_input())
                    section.refuse(
                        "a grid with fixed_point_pos takes integers, so it can read only the model's inputs");
            }
        }
    }

    void freeze(std::size_t node) {
        if (auto* encoding = std::get_if<Encoding>(&spec_.operators[node]))
            return for_each_part<Grid>(*encoding, [](Grid& grid) { grid.is_frozen = true; });
        for (Layer& layer : std::span(spec_.layers).subspan(spec_.mlp(node)->first_layer)) layer.is_frozen = true;
    }

    void read_outputs() {
        constexpr std::string_view kKey = "outputs";
        const Slices outputs = resolve(read_references(top_, kKey, limits::kNamedValues), top_, kKey);
        for (const Slice& output : outputs) {
            const std::string name = spec_.name_of(output);
            if (spec_.nodes[output.node].is_input())
                top_.refuse_key(kKey,
                                fmt::format("{} is an input; pass it through an Identity node to give it out", name));
            if (std::ranges::count(outputs, output) > 1) top_.refuse_key(kKey, fmt::format("{} is listed twice", name));
        }
        spec_.set_outputs(outputs);
    }

    Section& top_;
    Spec& spec_;
    std::vector<std::string> names_;  ///< These two are by node, inputs included.
    std::vector<std::vector<Reference>> reads_;
    std::map<std::string, std::size_t> numbers_;
    int columns_ = 0;
};

}  // namespace

void read_graph(Section& top, Spec& spec) {
    GraphReader(top, spec).read();
}

bool read_instances(Section& top, Spec& spec) {
    if (!top.has(kInstancesKey)) return false;
    spec.n_instances = top.integer(kInstancesKey, 1, {1, limits::kInstances});
    spec.instance_node = spec.add({.name = std::string(kInstanceInput), .width = 1}, {});
    return true;
}

std::size_t add_encoding(Section& section, Node node, EncodingOptions options, Spec& spec) {
    options.n_inputs = width_of(node.inputs);
    Encoding encoding = read_encoding(section, options, spec.stated);
    node.width = encoding.width;
    return spec.add(std::move(node), std::move(encoding));
}

std::size_t add_mlp(Section& section, Node node, Spec& spec) {
    const Mlp mlp = Mlp::read(section, spec.mlp_features(node.inputs).encoding.width, node.width, spec.layers);
    const auto layers = std::span(spec.layers).subspan(mlp.first_layer);
    if (const std::string problem = mlp.is_geometric ? geometric_problem(spec, node.inputs, layers) : "";
        !problem.empty())
        section.refuse_key("initialization", fmt::format("cannot be geometric: {}", problem));
    return spec.add(std::move(node), mlp);
}

}  // namespace kiln::detail
