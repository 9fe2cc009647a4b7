#include "reference/optimizer.hpp"
#include "runtime/optimizer/optimizer.hpp"
#include "runtime/optimizer/schedule.hpp"
#include "runtime/optimizer/settings.hpp"

#include <algorithm>
#include <utility>

namespace kiln::detail {
namespace {

constexpr const char* kMoments[] = {"first_moments", "second_moments"};

/// Within `adam.moments`, for a parameter that counts from the optimizer's first.
std::size_t place_of(const PlacedNode& adam, std::size_t param, int moment) {
    const std::int64_t index =
        opt::moment_index(adam.optimizer->first_param + static_cast<std::int64_t>(param), moment);
    return static_cast<std::size_t>(index - adam.moments.first_param);
}

/// The walks through the tree below visit optimizers in the order of `OptimizerSchedule::nodes`, and `next` counts
/// them.
class GpuOptimizer final : public Optimizer {
public:
    GpuOptimizer(const Backend& backend, const Kernels& kernels, const Spec& spec, const OptimizerTargets& targets,
                 Stream stream)
        : backend_(backend),
          spec_(spec),
          targets_(targets),
          kernels_(*backend.processor(), kernels, spec.optimizer),
          memory_(backend, stream),
          schedule_(make_optimizer_schedule(spec_, targets, memory_)) {
        restart_averages(stream);
        backend.synchronize(stream);
    }

    void step(Origin origin, Stream stream) override {
        const unsigned* non_finite = &schedule_.control->non_finite;
        launch(schedule_.scan, non_finite, false, stream);
        for (const Pass& pass : schedule_.passes)
            launch(pass, non_finite, &pass == &schedule_.passes.back(), stream, origin);
    }

    void step_on(const device::StepSums& sums, Stream stream) override {
        for (const Pass& usual : schedule_.passes) {
            Pass pass = usual;
            if (pass.step.gradients.data == targets_.gradients) pass.step.gradients.data = sums.gradients;
            launch(pass, &sums.record->non_finite, &usual == &schedule_.passes.back(), stream, Origin::recorded);
        }
    }

    [[nodiscard]] unsigned* skip_flag() const override { return &schedule_.control->non_finite; }

    void set_hyperparameters(const OptimizerSpec& spec, Stream stream) override {
        check_same_state(spec_, spec);
        std::size_t next = 0;
        send_settings(spec, next, stream);
    }

    void restart_averages(Stream stream) override {
        for (const Pass& pass : schedule_.restarts) launch(pass, nullptr, false, stream);
    }

    [[nodiscard]] StepCounts counts(Stream stream) const override {
        opt::Control control;
        backend_.download(&control, schedule_.control, sizeof control, stream);
        return {static_cast<std::int64_t>(control.applied), static_cast<std::int64_t>(control.skipped)};
    }

    [[nodiscard]] OptimizerState state(Stream stream) const override {
        std::size_t next = 0;
        return read_state(read_nodes(stream), next, stream);
    }

    void restore(const OptimizerState& state, StepCounts counts, Stream stream) override {
        check_state(spec_, state);
        std::vector<opt::Node> nodes = read_nodes(stream);
        std::size_t next = 0;
        write_state(state, nodes, next, stream);
        backend_.upload(schedule_.device_nodes, nodes.data(), nodes.size() * sizeof(opt::Node), stream);
        const opt::Control control{static_cast<std::uint64_t>(counts.applied),
                                   static_cast<std::uint64_t>(counts.skipped)};
        backend_.upload(schedule_.control, &control, sizeof control, stream);

        for (Pass pass : schedule_.publishing) {
            // No step is under way, so the kernel must not look at which optimizers are due.
            auto args = *std::static_pointer_cast<opt::PublishArgs>(pass.args);
            const int node = std::exchange(args.source.node, opt::kNone);
            if (node != opt::kNone && nodes[static_cast<std::size_t>(node)].steps == 0) {
                args.source.weights = pass.step.params;
            }
            pass.args = std::make_shared<opt::PublishArgs>(args);
            launch(pass, &schedule_.control->non_finite, false, stream);
        }
        backend_.synchronize(stream);
    }

private:
    void launch(const Pass& pass, const unsigned* non_finite, bool closes_step, Stream stream,
                Origin origin = Origin::unknown) const {
        opt::StepArgs step = pass.step;
        step.control = schedule_.control;
        step.nodes = schedule_.device_nodes;
        step.n_nodes = static_cast<int>(schedule_.nodes.size());
        step.non_finite = non_finite;
        step.outputs = origin == Origin::recorded ? targets_.gradient_outputs : nullptr;
        step.instances.has_rows = origin == Origin::recorded ? targets_.has_rows : nullptr;
        step.closes_step = closes_step;
        kernels_.launch(pass.kind, pass.shape, step, pass.args.get(), stream);
    }

    void send_settings(const OptimizerSpec& optimizer, std::size_t& next, Stream stream) const {
        opt::SetterArgs args{&schedule_.device_nodes[next++].settings, device_settings(optimizer)};
        kernels_.launch(PassKind::setter, {}, {}, &args, stream);
        for (const OptimizerSpec& nested : optimizer.nested) send_settings(nested, next, stream);
    }

    [[nodiscard]] std::vector<opt::Node> read_nodes(Stream stream) const {
        std::vector<opt::Node> nodes(schedule_.nodes.size());
        backend_.download(nodes.data(), schedule_.device_nodes, nodes.size() * sizeof(opt::Node), stream);
        return nodes;
    }

    OptimizerState read_state(const std::vector<opt::Node>& nodes, std::size_t& next, Stream stream) const {
        const PlacedNode& placed = schedule_.nodes[next];
        const opt::Node& node = nodes[next++];
        OptimizerState state{state_scalars(*placed.optimizer, node.steps, node.rate_factor)};
        for (const auto& [name, array] : placed.arrays) state.arrays[name] = memory_.read<float>(array, stream);
        if (std::holds_alternative<Adam>(placed.optimizer->kind)) {
            const std::vector<float> moments = memory_.read<float>(placed.moments, stream);
            for (int moment = 0; const char* name : kMoments) {
                std::vector<float>& values = state.arrays[name];
                values.resize(static_cast<std::size_t>(placed.optimizer->n_params));
                for (std::size_t i = 0; i < values.size(); ++i) values[i] = moments[place_of(placed, i, moment)];
                ++moment;
            }
            const auto low = memory_.read<std::uint16_t>(placed.low_counts, stream);
            const auto high = memory_.read<std::uint16_t>(placed.high_counts, stream);
            std::vector<std::uint32_t>& counts = state.counts[kParamSteps];
            counts.resize(low.size());
            for (std::size_t i = 0; i < low.size(); ++i) counts[i] = std::uint32_t{high[i]} << 16 | low[i];
        }
        state.nested.resize(placed.optimizer->nested.size());
        for (OptimizerState& nested : state.nested) nested = read_state(nodes, next, stream);
        return state;
    }

    void write_state(const OptimizerState& state, std::vector<opt::Node>& nodes, std::size_t& next, Stream stream) {
        const PlacedNode& placed = schedule_.nodes[next];
        const OptimizerSpec& optimizer = *placed.optimizer;
        opt::Node& node = nodes[next++];
        node.steps = reference::steps_taken(optimizer, state);
        node.rate_factor = rate_factor_of(state);
        node.batch_outputs = state.batch_outputs;
        const auto read_params = [&] {
            return memory_.read<float>({{targets_.params}, optimizer.first_param, optimizer.n_params}, stream);
        };
        const std::vector<StateArray> arrays = state_arrays(spec_, optimizer);
        if (!std::holds_alternative<Adam>(optimizer.kind)) {
            for (const StateArray& array : arrays) {
                const std::vector<float> values = restored_values(array, state, node.steps, read_params);
                memory_.write(placed.arrays.at(array.name), values, stream);
            }
        } else {
            std::vector<float> moments(static_cast<std::size_t>(placed.moments.length));
            for (const StateArray& array : arrays) {
                const std::vector<float> values = restored_values(array, state, node.steps, read_params);
                const int moment = array.name == kMoments[0] ? 0 : 1;
                for (std::size_t i = 0; i < values.size(); ++i) moments[place_of(placed, i, moment)] = values[i];
            }
            memory_.write(placed.moments, moments, stream);
            const std::vector<std::uint32_t> counts = restored_param_steps(optimizer, state);
            node.has_long_counts = std::ranges::any_of(counts, [&](std::uint32_t k) { return k > node.steps; });
            write_count_bits(placed.low_counts, counts, 0, stream);
            write_count_bits(placed.high_counts, counts, 16, stream);
        }
        for (std::size_t i = 0; i < optimizer.nested.size(); ++i) {
            write_state(nested_state(state, i), nodes, next, stream);
        }
    }

    void write_count_bits(const DeviceArray& array, const std::vector<std::uint32_t>& counts, int lowest_bit,
                          Stream stream) const {
        std::vector<std::uint16_t> bits(counts.size());
        for (std::size_t i = 0; i < counts.size(); ++i) bits[i] = static_cast<std::uint16_t>(counts[i] >> lowest_bit);
        memory_.write(array, bits, stream);
    }

    const Backend& backend_;
    Spec spec_;  ///< Only for its shapes: the hyperparameters in force are on the device.
    OptimizerTargets targets_;
    OptimizerKernels kernels_;
    OptimizerMemory memory_;
    OptimizerSchedule schedule_;
};

}  // namespace

std::unique_ptr<Optimizer> make_gpu_optimizer(const Backend& backend, const Kernels& kernels, const Spec& spec,
                                              const OptimizerTargets& targets, Stream stream) {
    return std::make_unique<GpuOptimizer>(backend, kernels, spec, targets, stream);
}

}  // namespace kiln::detail
