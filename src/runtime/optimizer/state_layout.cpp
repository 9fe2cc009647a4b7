#include "runtime/optimizer/state_layout.hpp"

#include "base/fail.hpp"

#include <algorithm>
#include <limits>

namespace kiln::detail {
namespace {

struct ArraysOf {
    std::vector<Layer> layers;
    std::int64_t n;

    using Arrays = std::vector<StateArray>;

    Arrays operator()(const Sgd&) const { return {}; }
    Arrays operator()(const ExponentialDecay&) const { return {}; }
    Arrays operator()(const CompositeOptimizer&) const { return {}; }
    Arrays operator()(const Adam&) const { return {{"first_moments", n}, {"second_moments", n}}; }
    Arrays operator()(const Batched&) const { return {{"averaged_gradients", n}}; }
    Arrays operator()(const Lookahead&) const { return {{"weights_lookahead", n, 1, true}}; }

    Arrays operator()(const Novograd&) const {
        Arrays arrays = {{"first_moments", n}, {"per_layer_second_moments", std::ssize(layers)}};
        std::int64_t others = n;
        for (const Layer& layer : layers) others -= layer.matrix_size();
        if (others > 0) arrays.push_back({kNonMatrixMoments, others});
        return arrays;
    }

    Arrays operator()(const Shampoo&) const {
        std::int64_t weights = 0;
        std::int64_t factors = 0;
        for (const Layer& layer : layers) {
            weights += layer.matrix_size();
            factors += factor_size(layer);
        }
        return {{"first_moments", n},
                {"second_moments", n},
                {"shampoo_moments", weights},
                {"factors", factors},
                {"preconditioners", factors}};
    }

    Arrays operator()(const Ema&) const { return {{"weights_ema", n, 1, true}}; }

    Arrays operator()(const Average& average) const {
        return {{"weights_average", n, 1, true}, {"weights_samples", n, average.n_samples, true}};
    }
};

template <class Arrays>
void check_size(const Arrays& arrays, const std::string& name, std::int64_t expected, const std::string& path) {
    const auto found = arrays.find(name);
    if (found == arrays.end() || std::ssize(found->second) == expected) return;
    fail(ErrorKind::argument, "the state of {} does not fit: {}: expected {} values, found {}", path, name, expected,
         found->second.size());
}

void check_scalar(const OptimizerState& state, const char* name, double most, const std::string& path) {
    const auto found = state.scalars.find(name);
    if (found == state.scalars.end() || (found->second >= 0 && found->second <= most)) return;
    fail(ErrorKind::argument, "the state of {} does not fit: {}: expected a number from 0 to {}, found {}", path, name,
         most, found->second);
}

void check_tree(const Spec& spec, const OptimizerSpec& optimizer, const OptimizerState& state,
                const std::string& path) {
    for (const StateArray& array : state_arrays(spec, optimizer)) {
        check_size(state.arrays, array.name, array.slots * array.length, path);
    }
    check_size(state.counts, kParamSteps, optimizer.n_params, path);
    check_scalar(state, kCurrentStep, 0x1p53, path);
    check_scalar(state, kRateFactor, std::numeric_limits<float>::max(), path);
    if (state.nested.size() > optimizer.nested.size()) {
        fail(ErrorKind::argument, "the state of {} does not fit: expected {} nested optimizers, found {}", path,
             optimizer.nested.size(), state.nested.size());
    }
    const bool is_list = std::holds_alternative<CompositeOptimizer>(optimizer.kind);
    for (std::size_t i = 0; i < state.nested.size(); ++i) {
        check_tree(spec, optimizer.nested[i], state.nested[i],
                   is_list ? fmt::format("{}.nested[{}]", path, i) : path + ".nested");
    }
}

bool keeps_same_state(const Spec& spec, const OptimizerSpec& a, const OptimizerSpec& b) {
    return a.kind.index() == b.kind.index() && a.n_params == b.n_params &&
           state_arrays(spec, a) == state_arrays(spec, b) &&
           std::ranges::equal(a.nested, b.nested, std::bind_front(keeps_same_state, std::cref(spec)));
}

}  // namespace

std::vector<Layer> layers_of(const Spec& spec, const OptimizerSpec& optimizer) {
    std::vector<Layer> layers = spec.layers;
    std::erase_if(layers, [&](const Layer& layer) {
        return layer.param_offset < optimizer.first_param ||
               layer.param_offset >= optimizer.first_param + optimizer.n_params;
    });
    return layers;
}

std::int64_t factor_size(const Layer& layer) {
    return std::int64_t{layer.stored_outputs} * layer.stored_outputs + std::int64_t{layer.inputs} * layer.inputs;
}

std::vector<StateArray> state_arrays(const Spec& spec, const OptimizerSpec& optimizer) {
    return std::visit(ArraysOf{layers_of(spec, optimizer), optimizer.n_params}, optimizer.kind);
}

bool keeps_inference_weights(const OptimizerSpec& optimizer) {
    return std::holds_alternative<Ema>(optimizer.kind) || std::holds_alternative<Average>(optimizer.kind) ||
           std::holds_alternative<Lookahead>(optimizer.kind);
}

void check_state(const Spec& spec, const OptimizerState& state) {
    check_tree(spec, spec.optimizer, state, "optimizer");
}

void check_same_state(const Spec& spec, const OptimizerSpec& edited) {
    if (keeps_same_state(spec, spec.optimizer, edited)) return;
    fail(ErrorKind::argument,
         "otype, nested, n_params_to_optimize and n_samples shape an optimizer's state, so they cannot "
         "change while it trains");
}

const OptimizerState& nested_state(const OptimizerState& state, std::size_t index) {
    static const OptimizerState kEmpty;
    return index < state.nested.size() ? state.nested[index] : kEmpty;
}

float rate_factor_of(const OptimizerState& state) {
    const auto found = state.scalars.find(kRateFactor);
    return found == state.scalars.end() ? 1 : static_cast<float>(found->second);
}

std::map<std::string, double> state_scalars(const OptimizerSpec& optimizer, std::int64_t steps, float rate_factor) {
    if (std::holds_alternative<ExponentialDecay>(optimizer.kind)) return {{kRateFactor, rate_factor}};
    if (!optimizer.nested.empty() && !std::holds_alternative<Batched>(optimizer.kind)) return {};
    return {{kCurrentStep, static_cast<double>(steps)}};
}

std::vector<float> restored_values(const StateArray& array, const OptimizerState& state, std::int64_t steps,
                                   const std::function<std::vector<float>()>& read_params) {
    std::vector<float> values;
    const auto found = state.arrays.find(array.name);
    if (found != state.arrays.end() && (steps > 0 || !array.holds_weights)) {
        values = found->second;
    } else if (array.holds_weights) {
        const std::vector<float> params = read_params();
        for (std::int64_t i = 0; i < array.slots; ++i) values.insert(values.end(), params.begin(), params.end());
    }
    values.resize(static_cast<std::size_t>(array.slots * array.length));
    return values;
}

std::vector<std::uint32_t> restored_param_steps(const OptimizerSpec& optimizer, const OptimizerState& state) {
    const auto found = state.counts.find(kParamSteps);
    if (found != state.counts.end()) return found->second;
    return std::vector<std::uint32_t>(static_cast<std::size_t>(optimizer.n_params));
}

}  // namespace kiln::detail
