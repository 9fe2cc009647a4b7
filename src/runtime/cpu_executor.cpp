#include "runtime/cpu_executor.hpp"

#include "base/fail.hpp"
#include "reference/evaluate.hpp"
#include "reference/gradients.hpp"
#include "reference/second_order.hpp"
#include "runtime/unit_gradient.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace kiln::detail {
namespace {

class CpuExecutor final : public Executor {
public:
    CpuExecutor(const Backend& backend, const Spec& spec, Parameters& parameters)
        : backend_(backend), spec_(spec), parameters_(parameters) {}

    void prepare(const PrepareOptions& /*options*/) override { (void)weights(false); }

    [[nodiscard]] std::size_t workspace_bytes(const Passes& /*passes*/, std::int64_t /*max_rows*/) const override {
        return 0;
    }

    void infer(const Call& call, bool averaged) override {
        reference::evaluate(spec_, weights(averaged), call.input, call.output, call.common.max_level,
                            call.common.row_max_level);
    }

    void infer_with_gradient(Call call, int output_column) override {
        const HostBackend heap;  // Calls do not use the caller's allocator.
        const UnitGradient unit(heap, spec_.n_outputs, call.stream);
        call.signal = unit.view(call.input.rows, output_column);
        infer(call, true);
        run_backward(spec_, call, true);
    }

    void backward(const Call& call) override {
        std::optional<Spec> edited;
        if (call.common.with_loss && call.common.huber_delta != spec_.loss.delta)
            edited.emplace(spec_).loss.delta = call.common.huber_delta;
        clear(call);
        const double loss = run_backward(edited ? *edited : spec_, call, false);
        if (!call.common.with_loss) return;
        // As on a GPU, a loss that is not finite spoils the gradients, where a later, separate optimizer step will see
        // it.
        const std::span<float> sums = gradients_of(call);
        if (!std::isfinite(loss) && !sums.empty()) sums[0] = std::numeric_limits<float>::quiet_NaN();
        const bool is_finite =
            std::isfinite(loss) && std::ranges::all_of(sums, [](float sum) { return std::isfinite(sum); });
        *call.common.record = {loss, is_finite ? 0U : 1U};
    }

    void backward_backward(const Call& call) override {
        clear(call);
        reference::backward_backward(spec_, weights(false),
                                     {call.input, call.signal, call.direction, call.first_order, call.common.max_level,
                                      call.common.row_max_level},
                                     gradients_of(call), call.input_gradient, call.output);
    }

    [[nodiscard]] device::EmbeddedArgs embedded_args(Stream /*stream*/) override {
        fail(ErrorKind::argument, "a model in a CUDA kernel needs a GPU, but this engine's device is cpu");
    }

    void refresh(Stream stream, bool reset_averages) override {
        if (reset_averages && parameters_.has_averages()) parameters_.weights(true).upload(weights(false), stream);
    }

    void load_and_refresh(Stream stream) override { refresh(stream, true); }
    void refresh_after_step(Stream /*stream*/) override {}

    [[nodiscard]] std::unique_ptr<Optimizer> make_optimizer(const Spec& spec, const device::StepRecord* record,
                                                            Stream stream) override {
        const std::lock_guard lock(preparing_);
        if (averages_weights(spec.optimizer) && !parameters_.has_averages()) {
            DeviceFloats averages(backend_, spec.n_params);
            averages.upload(weights(false), stream);
            parameters_.keep_averages(std::move(averages));
        }
        return make_cpu_optimizer(spec, parameters_.optimizer_targets(record, stream));
    }

private:
    [[nodiscard]] std::span<const float> weights(bool averaged) { return parameters_.weights(averaged).span(); }

    static void clear(const Call& call) { std::fill_n(call.clear.gradients, call.clear.count, 0.0F); }

    [[nodiscard]] std::span<float> gradients_of(const Call& call) const {
        return {call.common.gradients, call.common.gradients != nullptr ? static_cast<std::size_t>(spec_.n_params) : 0};
    }

    /// Returns the loss, if the call has one.
    double run_backward(const Spec& spec, const Call& call, bool averaged) {
        return reference::backward(spec, weights(averaged),
                                   {.input = call.input,
                                    .signal = call.signal,
                                    .with_loss = call.common.with_loss,
                                    .pdf = call.pdf,
                                    .max_level = call.common.max_level,
                                    .row_max_level = call.common.row_max_level},
                                   gradients_of(call), call.input_gradient);
    }

    const Backend& backend_;
    const Spec& spec_;
    Parameters& parameters_;
    std::mutex preparing_;
};

}  // namespace

std::unique_ptr<Executor> make_cpu_executor(const Backend& backend, const Spec& spec, Parameters& parameters) {
    return std::make_unique<CpuExecutor>(backend, spec, parameters);
}

}  // namespace kiln::detail
