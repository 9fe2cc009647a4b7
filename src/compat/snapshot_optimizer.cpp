// Two things differ from kiln's own state. A snapshot holds learning rates, each already multiplied by the schedules
// above it. And its gradients carry tiny-cuda-nn's fixed loss scale.
#include "compat/snapshot_optimizer.hpp"

#include "reference/optimizer.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <optional>

namespace kiln::detail::io {
namespace {

template <class Kind>
bool is(const OptimizerSpec& node) {
    return std::holds_alternative<Kind>(node.kind);
}

/// An array of floats, called `name` in kiln and `name_binary` in a snapshot.
struct Array {
    std::string name;
    Packing packing;
    std::size_t length;
    float scale = 1;  ///< What a snapshot's values are multiplied by.
};

std::vector<Array> arrays_of(const OptimizerSpec& node, const Spec& spec) {
    const auto n = static_cast<std::size_t>(node.n_params);
    if (is<Adam>(node)) return {{"first_moments", Packing::fp32, n}, {"second_moments", Packing::fp32, n}};
    if (is<Novograd>(node)) {
        const auto matrices = std::ranges::count_if(spec.layers, [&](const Layer& layer) {
            return layer.param_offset >= node.first_param && layer.param_offset < node.first_param + node.n_params;
        });
        return {{"first_moments", Packing::fp32, n},
                {"per_layer_second_moments", Packing::fp32, static_cast<std::size_t>(matrices)}};
    }
    if (is<Ema>(node)) return {{"weights_ema", Packing::fp16, n}};
    if (const auto* average = std::get_if<Average>(&node.kind)) {
        return {{"weights_samples", Packing::fp16, n * average->n_samples}, {"weights_average", Packing::fp16, n}};
    }
    if (is<Lookahead>(node)) return {{"weights_lookahead", Packing::fp16, n}};
    const float loss_scale = spec.precision == Precision::fp32 ? 1 : 128;
    if (is<Batched>(node)) return {{"averaged_gradients", Packing::fp32, n, loss_scale}};
    return {};
}

bool counts_steps(const OptimizerSpec& node) {
    return node.nested.empty() || is<Batched>(node);
}

const char* rate_key(const OptimizerSpec& leaf) {
    return is<Sgd>(leaf) ? "learning_rate" : "base_learning_rate";
}

/// A wrapper's rate is its nested optimizer's. A composite's is a factor on its entries'.
double configured_rate(const OptimizerSpec& node) {
    const auto rate_of = [&](const auto& kind) -> double {
        if constexpr (requires { kind.learning_rate; }) {
            return kind.learning_rate;
        } else {
            return is<CompositeOptimizer>(node) ? 1 : configured_rate(node.nested.front());
        }
    };
    return std::visit(rate_of, node.kind);
}

class Importer {
public:
    Importer(const Spec& spec, std::vector<std::string>& overrides) : spec_(spec), overrides_(overrides) {}

    /// `rate` is the configured one, if something above this node has stated it. The outermost statement is undecayed.
    OptimizerState read(const SnapshotMap& map, const OptimizerSpec& node, const std::string& path,
                        std::optional<double> rate) {
        OptimizerState state = read_own(map, node);
        if (node.nested.empty()) {
            const auto value = static_cast<float>(rate ? *rate : map.number(rate_key(node)));
            overrides_.push_back(fmt::format("{}.learning_rate={}", path, value));
        } else if (is<CompositeOptimizer>(node)) {
            map.require_list("nested", node.nested.size());
            const double factor = rate ? *rate : map.number("learning_rate_factor");
            for (std::size_t i = 0; i < node.nested.size(); ++i) {
                state.nested.push_back(read(map.map(fmt::format("nested/{}", i)), node.nested[i],
                                            fmt::format("{}.nested[{}]", path, i),
                                            factor * map.number(fmt::format("base_learning_rates/{}", i))));
            }
        } else {
            if (is<ExponentialDecay>(node) && !rate) rate = map.number("learning_rate");
            state.nested.push_back(read(map.map("nested"), node.nested.front(), path + ".nested", rate));
        }
        return state;
    }

private:
    [[nodiscard]] OptimizerState read_own(const SnapshotMap& map, const OptimizerSpec& node) const {
        OptimizerState state;
        if (counts_steps(node)) state.scalars["current_step"] = map.count("current_step");
        if (is<ExponentialDecay>(node)) {
            const std::string key = "learning_rate_factor";
            state.scalars[key] = map.has(key) ? map.number(key) : 1;
        }
        for (const Array& array : arrays_of(node, spec_)) {
            std::vector<float>& values = state.arrays[array.name];
            values = map.floats(array.name + "_binary", array.packing, array.length);
            for (float& value : values) value /= array.scale;
        }
        // tiny-cuda-nn's mean has the initial weights added to it for good, so it starts again from the parameters.
        if (is<Average>(node)) state.arrays.clear();
        if (is<Adam>(node) && map.has("param_steps_binary")) {
            state.counts["param_steps"] = map.counts("param_steps_binary", static_cast<std::size_t>(node.n_params));
        }
        return state;
    }

    const Spec& spec_;
    std::vector<std::string>& overrides_;
};

double scalar_or(const OptimizerState& state, const std::string& name, double fresh) {
    return state.scalars.contains(name) ? state.scalars.at(name) : fresh;
}

template <class Value>
std::vector<Value> values_or_zeros(const std::map<std::string, std::vector<Value>>& all, const std::string& name,
                                   std::size_t length) {
    if (!all.contains(name)) return std::vector<Value>(length);
    if (all.at(name).size() != length) {
        fail(ErrorKind::io, "the optimizer's {}: expected {} values, found {}", name, length, all.at(name).size());
    }
    return all.at(name);
}

Json export_own(const OptimizerState& state, const OptimizerSpec& node, const Spec& spec) {
    const auto n = static_cast<std::size_t>(node.n_params);
    Json map = Json::object();
    if (counts_steps(node)) {
        map["current_step"] =
            static_cast<std::uint32_t>(std::fmin(std::fmax(scalar_or(state, "current_step", 0), 0), 0x1p32 - 1));
    }
    for (const Array& array : arrays_of(node, spec)) {
        std::vector<float> values = values_or_zeros(state.arrays, array.name, array.length);
        for (float& value : values) value *= array.scale;
        map[array.name + "_binary"] = pack(array.name, values, array.packing);
    }
    if (is<Adam>(node)) {
        map["param_steps_binary"] = pack(bytes_of(values_or_zeros(state.counts, "param_steps", n)));
    }
    // Only scratch: tiny-cuda-nn fills it again before each use.
    if (is<Batched>(node))
        map["averaged_gradients_half_binary"] = pack("scratch", std::vector<float>(n), Packing::fp16);
    return map;
}

/// `factor` is the product of the decays above this node.
Json export_node(const OptimizerState& state, const OptimizerSpec& node, const Spec& spec, double factor) {
    Json map = export_own(state, node, spec);
    const auto rate = static_cast<float>(configured_rate(node) * factor);
    if (node.nested.empty()) {
        map[rate_key(node)] = rate;
    } else if (is<CompositeOptimizer>(node)) {
        map["learning_rate_factor"] = rate;
        for (std::size_t i = 0; i < node.nested.size(); ++i) {
            map["base_learning_rates"].push_back(configured_rate(node.nested[i]));
            map["nested"].push_back(export_node(state.nested.at(i), node.nested[i], spec, factor));
        }
    } else {
        if (is<ExponentialDecay>(node)) {
            const double decay = scalar_or(state, "learning_rate_factor", 1);
            map["learning_rate"] = rate;
            map["learning_rate_factor"] = decay;
            factor *= decay;
        }
        map["nested"] = export_node(state.nested.at(0), node.nested.front(), spec, factor);
    }
    return map;
}

}  // namespace

bool uses_shampoo(const OptimizerSpec& spec) {
    return is<Shampoo>(spec) || std::ranges::any_of(spec.nested, uses_shampoo);
}

ImportedOptimizer import_optimizer(const SnapshotMap& map, const Spec& spec) {
    ImportedOptimizer imported;
    imported.state = Importer(spec, imported.overrides).read(map, spec.optimizer, "optimizer", std::nullopt);
    imported.steps = reference::steps_taken(spec.optimizer, imported.state);
    return imported;
}

void require_exportable(const OptimizerSpec& node, const Spec& spec) {
    for (const Array& array : arrays_of(node, spec)) require_packable(array.name, array.length, array.packing);
    for (const OptimizerSpec& nested : node.nested) require_exportable(nested, spec);
}

Json export_optimizer(const OptimizerState& state, const Spec& spec) {
    return export_node(state, spec.optimizer, spec, 1);
}

}  // namespace kiln::detail::io
