#include "runtime/optimizer/schedule.hpp"

#include "base/integers.hpp"
#include "runtime/optimizer/runs.hpp"
#include "runtime/optimizer/settings.hpp"
#include "stages/subgraph.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

/// Up to this size one block takes a whole root in one launch. Above it, each stage is a launch of many blocks.
constexpr int kLargestOneBlockRoot = 128;

/// So many, with their gradients and the state of Adam, stay in a large second-level cache.
constexpr std::int64_t kCachedParams = 1 << 20;

struct ParamSlice {
    std::int64_t first = 0;
    std::int64_t count = 0;
};

/// Parameters whose inference weights have one source.
struct Segment {
    ParamSlice slice;
    opt::Source source;
};

using Segments = std::vector<Segment>;

/// Where an optimizer stands in the tree.
struct Place {
    int scheduler = opt::kNone;
    opt::Array gradients;
    bool fills_inference = true;  ///< No wrapper above it hides its inference weights, or makes it skip steps.
};

/// One optimizer while its passes are added.
struct Site : Place {
    const OptimizerSpec& optimizer;
    int node;

    [[nodiscard]] ParamSlice slice() const { return {optimizer.first_param, optimizer.n_params}; }
};

class Builder {
public:
    Builder(const Spec& spec, const OptimizerTargets& targets, OptimizerMemory& memory)
        : spec_(spec), targets_(targets), memory_(memory), params_{targets.params} {}

    OptimizerSchedule build() && {
        const Site root{{.gradients = {const_cast<float*>(targets_.gradients)}}, spec_.optimizer, 0};
        const Segments segments = add_node(spec_.optimizer, root);
        for (std::size_t i = 0; averages_weights(spec_.optimizer) && i < segments.size(); ++i) {
            const auto& [slice, source] = segments[i];
            const Pass pass =
                over(slice, PassKind::publish, root, opt::PublishArgs{source, {targets_.inference_params}});
            schedule_.publishing.push_back(pass);
            if (std::ranges::count(self_publishing_, source.node) == 0) schedule_.passes.push_back(pass);
        }
        schedule_.control = memory_.copy_of(std::vector<opt::Control>(1));
        schedule_.scan = over(root.slice(), PassKind::scan, root, opt::ScanArgs{&schedule_.control->non_finite});

        std::vector<opt::Node> nodes;
        for (const PlacedNode& node : schedule_.nodes) {
            nodes.push_back({.scheduler = node.scheduler,
                             .is_decay = std::holds_alternative<ExponentialDecay>(node.optimizer->kind),
                             .is_batched = std::holds_alternative<Batched>(node.optimizer->kind),
                             .settings = device_settings(*node.optimizer)});
        }
        schedule_.device_nodes = memory_.copy_of(nodes);
        return std::move(schedule_);
    }

private:
    /// Adds the state and the passes of a subtree. Returns its inference weights, covering its whole slice.
    Segments add_node(const OptimizerSpec& optimizer, const Place& place) {
        const Site site{place, optimizer, static_cast<int>(schedule_.nodes.size())};
        schedule_.nodes.emplace_back(PlacedNode{&optimizer, place.scheduler});
        const std::vector<StateArray> arrays = state_arrays(spec_, optimizer);
        // Adam interleaves its arrays.
        if (!std::holds_alternative<Adam>(optimizer.kind)) add_state(site, arrays);
        Segments nested;
        std::visit([&](const auto& kind) { add(kind, site, nested); }, optimizer.kind);
        if (keeps_inference_weights(optimizer)) {
            return {{site.slice(), {site.node, state(site, arrays.front().name).view}}};
        }
        return averages_weights(optimizer) ? nested : Segments{{site.slice(), {opt::kNone, params_}}};
    }

    void add_state(const Site& site, std::span<const StateArray> arrays) {
        for (const StateArray& array : arrays) {
            // A shorter array of values by parameter is for the last parameters.
            const std::int64_t skipped = array.name == kNonMatrixMoments ? site.optimizer.n_params - array.length : 0;
            const DeviceArray& values = placed(site).arrays[array.name] =
                memory_.zeros(site.optimizer.first_param + skipped, array.length, array.slots);
            if (!array.holds_weights) continue;
            const opt::RestartArgs args{values.view, values.slot_stride(), values.slots};
            schedule_.restarts.push_back(over(site.slice(), PassKind::restart, site, args));
        }
    }

    void add(const Sgd&, const Site& site, Segments&) { add_pass(PassKind::sgd, site, opt::SgdArgs{}); }

    void add(const Adam&, const Site& site, Segments&) {
        PlacedNode& node = placed(site);
        node.low_counts = memory_.zeros(site.optimizer.first_param, site.optimizer.n_params, 1, sizeof(std::uint16_t));
        node.high_counts = memory_.zeros(site.optimizer.first_param, site.optimizer.n_params, 1, sizeof(std::uint16_t));
        const auto [first, count] = site.slice();
        const std::int64_t start = first / opt::kMomentRun * opt::kMomentRun;
        node.moments = memory_.zeros(2 * start, 2 * round_up(first + count - start, opt::kMomentRun));
        opt::AdamArgs args{node.moments.view, node.low_counts.view, node.high_counts.view, count > kCachedParams};
        if (!can_follow_marks(site)) return add_pass(PassKind::adam, site, args);
        const device::ParamRun marked = targets_.marks.params;
        for (const ParamSlice rest :
             {ParamSlice{first, marked.first - first}, {marked.end, first + count - marked.end}}) {
            if (rest.count != 0) schedule_.passes.push_back(over(rest, PassKind::adam, site, args));
        }
        args.marks = targets_.marks;
        args.is_large = true;
        schedule_.passes.push_back(over({marked.first, marked.size()}, PassKind::adam, site, args));
    }

    [[nodiscard]] bool can_follow_marks(const Site& site) const {
        const device::ParamRun marked = targets_.marks.params;
        const auto [first, count] = site.slice();
        if (site.gradients.data != targets_.gradients || marked.first < first || marked.end > first + count)
            return false;
        const std::vector<opt::Run> runs = runs_of(spec_, targets_, {marked.first, marked.end}, trained_);
        return runs.size() == 1 && (runs.front().end_item - runs.front().first_item) * opt::kWide == marked.size();
    }

    void add(const Novograd&, const Site& site, Segments&) {
        const std::vector<opt::Matrix> matrices = matrices_of(site);
        const opt::Array first_moments = state(site, "first_moments").view;
        if (!matrices.empty()) {
            add_pass(PassKind::novograd, {1, matrices.size()}, site,
                     opt::NovogradArgs{memory_.copy_of(matrices), first_moments,
                                       state(site, "per_layer_second_moments").floats()});
        }
        const auto found = placed(site).arrays.find(kNonMatrixMoments);
        const DeviceArray others = found != placed(site).arrays.end() ? found->second : DeviceArray{};
        // With nothing to update, an empty pass still counts the step.
        if (others.length == 0 && !matrices.empty()) return;
        schedule_.passes.push_back(over({others.first_param, others.length}, PassKind::novograd_elements, site,
                                        opt::NovogradElementsArgs{first_moments, others.view}));
    }

    void add(const Shampoo&, const Site& site, Segments&) {
        const std::vector<opt::Matrix> matrices = matrices_of(site);
        const DeviceArray& moments = state(site, "shampoo_moments");
        const DeviceArray& factors = state(site, "factors");
        const auto like_moments = [&] { return memory_.zeros(moments.first_param, moments.length).view; };
        const opt::ShampooArgs args{.matrices = memory_.copy_of(matrices),
                                    .n_groups = matrices.back().group + 1,
                                    .first_moments = state(site, "first_moments").view,
                                    .second_moments = state(site, "second_moments").view,
                                    .shampoo_moments = moments.view,
                                    .factors = factors.floats(),
                                    .preconditioners = state(site, "preconditioners").floats(),
                                    .directions = like_moments(),
                                    .statistics = like_moments(),
                                    .half_preconditioned = like_moments(),
                                    .root_buffers = memory_.zeros(0, opt::kRootBuffers * factors.length).floats()};
        int side = 0;
        for (const opt::Matrix& matrix : matrices) side = std::max({side, matrix.rows, matrix.cols});
        const std::int64_t tiles = std::int64_t{divide_up(side, opt::kMatmulTile)} * divide_up(side, opt::kMatmulTile);
        const std::size_t n = matrices.size();

        add_pass(PassKind::shampoo_moments, site, opt::ShampooMomentsArgs{args});
        add_pass(PassKind::shampoo_factors, {tiles, 2 * n}, site, opt::ShampooFactorsArgs{args});
        add_pass(PassKind::shampoo_precondition, {tiles, n}, site, opt::ShampooPreconditionArgs{args});
        add_pass(PassKind::shampoo_update, {1, n}, site, opt::ShampooUpdateArgs{args});
        const bool is_small = side <= kLargestOneBlockRoot;
        const int stages = is_small ? opt::kRootStages : 1;
        for (int first = 0; first < opt::kRootStages; first += stages) {
            add_pass(PassKind::shampoo_roots, {is_small ? 1 : tiles, 2 * n}, site,
                     opt::ShampooRootsArgs{args, first, first + stages});
        }
    }

    void add(const CompositeOptimizer&, const Site& site, Segments& segments) {
        std::int64_t next = site.optimizer.first_param;
        for (const OptimizerSpec& entry : site.optimizer.nested) {
            std::ranges::copy(add_node(entry, site), std::back_inserter(segments));
            next += entry.n_params;
        }
        const std::int64_t unowned = site.optimizer.first_param + site.optimizer.n_params - next;
        if (unowned > 0) segments.push_back({{next, unowned}, {opt::kNone, params_}});
    }

    void add(const ExponentialDecay&, const Site& site, Segments& segments) {
        segments = add_node(site.optimizer.nested.front(), {site.node, site.gradients, site.fills_inference});
    }

    void add(const Batched&, const Site& site, Segments& segments) {
        const opt::Array mean = state(site, "averaged_gradients").view;
        add_pass(PassKind::batched, site, opt::BatchedArgs{mean});
        segments = add_node(site.optimizer.nested.front(), {site.node, mean, false});
    }

    void add(const Ema&, const Site& site, Segments&) {
        const opt::Array inference{site.fills_inference ? targets_.inference_params : nullptr};
        if (site.fills_inference) self_publishing_.push_back(site.node);
        for (const auto& [slice, source] : add_hidden(site)) {
            const opt::EmaArgs args{source, state(site, "weights_ema").view, inference};
            schedule_.passes.push_back(over(slice, PassKind::ema, site, args));
        }
    }

    void add(const Average&, const Site& site, Segments&) {
        add_hidden(site);
        const DeviceArray& samples = state(site, "weights_samples");
        add_pass(PassKind::average, site,
                 opt::AverageArgs{samples.view, samples.slot_stride(), state(site, "weights_average").view});
    }

    void add(const Lookahead&, const Site& site, Segments&) {
        add_pass(PassKind::lookahead, site, opt::LookaheadArgs{state(site, "weights_lookahead").view});
        add_hidden(site);
    }

    /// Adds the optimizer inside a wrapper that has inference weights of its own.
    Segments add_hidden(const Site& site) {
        return add_node(site.optimizer.nested.front(), {site.scheduler, site.gradients, false});
    }

    PlacedNode& placed(const Site& site) { return schedule_.nodes[static_cast<std::size_t>(site.node)]; }
    const DeviceArray& state(const Site& site, const std::string& name) { return placed(site).arrays.at(name); }

    [[nodiscard]] std::vector<opt::Matrix> matrices_of(const Site& site) const {
        std::vector<opt::Matrix> matrices;
        opt::Matrix next{.group = -1};
        for (const Layer& layer : layers_of(spec_, site.optimizer)) {
            if (layer.stored_outputs != next.rows || layer.inputs != next.cols) ++next.group;
            next = {layer.param_offset, next.first_factor, layer.stored_outputs,
                    layer.inputs,       next.group,        range_holding(trained_, layer.param_offset).outputs};
            matrices.push_back(next);
            next.first_factor += factor_size(layer);
        }
        return matrices;
    }

    template <class Args>
    [[nodiscard]] Pass shaped(PassKind kind, PassShape shape, const Site& site, const Args& args) const {
        return {kind,
                shape,
                {.node = site.node, .params = params_, .gradients = site.gradients},
                std::make_shared<Args>(args)};
    }

    /// A pass that takes each parameter of a slice by itself. Only those that copy take the ones that nothing trains.
    template <class Args>
    Pass over(ParamSlice slice, PassKind kind, const Site& site, const Args& args) {
        const bool is_copy = kind == PassKind::publish || kind == PassKind::restart;
        const std::vector<TrainedRange> everything = {{{0, spec_.instance_params}, kAllOutputs}};
        if (spec_.has_instances()) slice.count = spec_.instance_params;
        const std::vector<opt::Run> runs =
            runs_of(spec_, targets_, {slice.first, slice.first + slice.count}, is_copy ? everything : trained_);
        const std::int64_t items = runs.empty() ? 0 : runs.back().end_item;
        constexpr int kMostRows = 1 << 12;
        Pass pass = shaped(
            kind, {divide_up(items, opt::kThreads), static_cast<std::size_t>(std::min(spec_.n_instances, kMostRows))},
            site, args);
        pass.step.instances = {spec_.n_instances, spec_.instance_params, table_elements(spec_)};
        pass.step.runs = memory_.copy_of(runs);
        pass.step.n_items = items;
        return pass;
    }

    template <class Args>
    void add_pass(PassKind kind, const Site& site, const Args& args) {
        schedule_.passes.push_back(over(site.slice(), kind, site, args));
    }

    template <class Args>
    void add_pass(PassKind kind, PassShape shape, const Site& site, const Args& args) {
        schedule_.passes.push_back(shaped(kind, shape, site, args));
    }

    const Spec& spec_;
    const OptimizerTargets& targets_;
    OptimizerMemory& memory_;
    opt::Array params_;
    std::vector<TrainedRange> trained_ = trained_ranges(spec_);
    std::vector<int> self_publishing_;  ///< EMAs whose own pass fills their part of `inference_params`.
    OptimizerSchedule schedule_;
};

}  // namespace

OptimizerSchedule make_optimizer_schedule(const Spec& spec, const OptimizerTargets& targets, OptimizerMemory& memory) {
    return Builder(spec, targets, memory).build();
}

}  // namespace kiln::detail
