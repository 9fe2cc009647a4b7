#include "runtime/cpu_executor.hpp"

#include "base/fail.hpp"
#include "reference/evaluate.hpp"
#include "reference/forward_pass.hpp"
#include "reference/gradients.hpp"
#include "reference/rows.hpp"
#include "reference/second_order.hpp"
#include "runtime/unit_gradient.hpp"
#include "runtime/views.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace kiln::detail {
namespace {

[[noreturn]] void refuse_kernels() {
    fail(ErrorKind::argument, "a model in a CUDA kernel needs a GPU, but this engine's device is cpu");
}

std::int64_t counted_rows(const Call& call) {
    const int* count = call.common.row_count;
    return count != nullptr ? std::clamp<std::int64_t>(*count, 0, call.rows()) : call.rows();
}

/// Gives a call whole views, of the rows that count, in place of those that it has.
class JoinedViews : public ByRole<View> {
public:
    explicit JoinedViews(const Call& call) : ByRole<View>(call.views), parts_(call.parts) {
        for (View& view : all) view.rows = std::min(view.rows, counted_rows(call));
        for (ViewPart& part : parts_) {
            part.view.rows = counted_rows(call);
            View& whole = (*this)[part.role];
            floats_[part.role].resize(static_cast<std::size_t>(whole.rows * whole.cols));
            whole.data = floats_[part.role].data();
            if (!is_written(part.role)) copy(part.view, columns_of(part));
        }
    }

    JoinedViews(const JoinedViews&) = delete;
    JoinedViews& operator=(const JoinedViews&) = delete;

    void hand_back() const {
        for (const ViewPart& part : parts_) {
            if (is_written(part.role)) copy(columns_of(part), part.view);
        }
    }

private:
    [[nodiscard]] View columns_of(const ViewPart& part) const {
        return block_of((*this)[part.role], 0, part.view.rows, part.first, static_cast<int>(part.view.cols));
    }

    static void copy(const View& from, const View& to) {
        for (std::int64_t row = 0; row < to.rows; ++row) {
            for (std::int64_t col = 0; col < to.cols; ++col)
                reference::store(to, row, col, reference::load(from, row, col));
        }
    }

    std::vector<ViewPart> parts_;
    ByRole<std::vector<float>> floats_;
};

class CpuExecutor final : public Executor {
public:
    CpuExecutor(const Backend& backend, const Spec& spec, Parameters& parameters)
        : backend_(backend), spec_(spec), parameters_(parameters) {}

    void prepare(const PrepareOptions& /*options*/) override { (void)weights(false); }

    [[nodiscard]] std::size_t workspace_bytes(const Passes& /*passes*/, std::int64_t /*max_rows*/,
                                              OutputSet /*outputs*/) override {
        return 0;
    }

    void infer(Call& call, bool averaged) override {
        run(call, [&](const Spec& spec, const ByRole<View>& views) {
            reference::evaluate(spec, weights(averaged), views[Role::input], views[Role::output], call.common.max_level,
                                call.common.row_max_level, call.common.level_weights);
        });
    }

    void infer_with_gradient(Call& call, int output_column) override {
        const HostBackend heap;  // Calls do not use the caller's allocator.
        const UnitGradient unit(heap, spec_.n_outputs, call.stream);
        call.views[Role::signal] = unit.view(call.rows(), call.views[Role::output].cols, output_column);
        run(call, [&](const Spec& spec, const ByRole<View>& views) {
            reference::evaluate(spec, weights(true), views[Role::input], views[Role::output], call.common.max_level,
                                call.common.row_max_level, call.common.level_weights);
            run_backward(spec, call, views, true);
        });
    }

    void backward(Call& call) override {
        clear(call);
        double loss = 0;
        run(call, [&](const Spec& spec, const ByRole<View>& views) { loss = run_backward(spec, call, views, false); });
        if (!call.common.with_loss) return;
        // As on a GPU, a loss that is not finite spoils the gradients, where a later, separate optimizer step will see
        // it.
        const std::span<float> sums = gradients_of(call);
        if (!std::isfinite(loss) && !sums.empty()) sums[0] = std::numeric_limits<float>::quiet_NaN();
        const bool is_finite =
            std::isfinite(loss) && std::ranges::all_of(sums, [](float sum) { return std::isfinite(sum); });
        const bool is_empty = call.common.row_count != nullptr && counted_rows(call) == 0;
        *call.common.record = {loss, is_finite && !is_empty ? 0U : 1U};
    }

    void backward_backward(Call& call) override {
        clear(call);
        run(call, [&](const Spec& spec, const ByRole<View>& views) {
            reference::backward_backward(
                spec, weights(false),
                {views[Role::input], views[Role::signal], views[Role::direction], views[Role::first_order],
                 call.common.max_level, call.common.row_max_level, call.common.level_weights},
                gradients_of(call), views[Role::input_gradient], views[Role::output]);
        });
    }

    [[nodiscard]] device::EmbeddedArgs embedded_args(OutputSet /*outputs*/, bool /*averaged*/,
                                                     Stream /*stream*/) override {
        refuse_kernels();
    }

    void empty_queue(const device::EmptyQueueArgs& /*args*/, Stream /*stream*/) override { refuse_kernels(); }

    void refresh(Stream stream, bool reset_averages) override {
        if (reset_averages && parameters_.has_averages()) parameters_.weights(true).upload(weights(false), stream);
    }

    void load_and_refresh(Stream stream, const ChangeNote& note) override {
        if (note.place != nullptr) *note.place = note.value;
        refresh(stream, true);
    }

    void refresh_after_step(Stream /*stream*/) override {}

    void step(Call& call, Optimizer& optimizer) override {
        backward(call);
        optimizer.step_on({call.common.gradients, call.common.record}, call.stream);
    }

    [[nodiscard]] std::unique_ptr<Optimizer> make_optimizer(const Spec& spec, Stream stream) override {
        const std::lock_guard lock(preparing_);
        if (averages_weights(spec.optimizer) && !parameters_.has_averages()) {
            DeviceFloats averages(backend_, spec.n_params);
            averages.upload(weights(false), stream);
            parameters_.keep_averages(std::move(averages));
        }
        return make_cpu_optimizer(spec, parameters_.optimizer_targets(stream));
    }

private:
    [[nodiscard]] std::span<const float> weights(bool averaged) { return parameters_.weights(averaged).span(); }

    static void clear(const Call& call) {
        const device::ClearArgs& args = call.clear;
        std::fill_n(args.gradients, args.count, 0.0F);
        std::fill_n(args.has_rows, args.n_instances, 0U);
        if (args.outputs != nullptr) *args.outputs = (args.count == 0 ? *args.outputs : 0) | args.added_outputs;
    }

    [[nodiscard]] std::span<float> gradients_of(const Call& call) const {
        return {call.common.gradients, call.common.gradients != nullptr ? static_cast<std::size_t>(spec_.n_params) : 0};
    }

    /// Calls `work(spec, views)` with the model as this call has it.
    template <class Work>
    void run(const Call& call, const Work& work) const {
        std::optional<Spec> edited;
        if (call.outputs != kAllOutputs || (call.common.with_loss && call.common.huber_delta != spec_.loss.delta)) {
            edited.emplace(spec_).loss.delta = call.common.huber_delta;
            keep_outputs(*edited, outputs_in(spec_, call.outputs));
        }
        const JoinedViews views(call);
        work(edited ? *edited : spec_, views);
        if (call.has_rows != nullptr) {
            const reference::RowsByInstance rows(spec_, views[Role::input], call.common.row_weights);
            for (const auto& [instance, own] : rows.of_instances) call.has_rows[instance] = 1;
        }
        views.hand_back();
    }

    /// Returns the loss, if the call has one.
    double run_backward(const Spec& spec, const Call& call, const ByRole<View>& views, bool averaged) {
        return reference::backward(spec, weights(averaged),
                                   {.input = views[Role::input],
                                    .signal = views[Role::signal],
                                    .with_loss = call.common.with_loss,
                                    .pdf = views[Role::pdf],
                                    .max_level = call.common.max_level,
                                    .row_max_level = call.common.row_max_level,
                                    .level_weights = call.common.level_weights,
                                    .row_weights = call.common.row_weights},
                                   gradients_of(call), views[Role::input_gradient]);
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
