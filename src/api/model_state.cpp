#include "api/model_state.hpp"

#include "api/calls.hpp"
#include "base/access.hpp"
#include "base/fail.hpp"

#include <cstring>

namespace kiln::detail {

ModelState::ModelState(const Engine& owner, const Config& description, float* memory, Scheduler scheduler)
    : engine(owner),
      config(description),
      spec(*Access::state(config)),
      backend(Access::state(engine)->backend()),
      reads_integers(std::ranges::any_of(input_uses(spec), &InputUse::as_integer)),
      inputs(config.inputs()),
      parameters(backend, spec, memory),
      executor(Access::state(engine)->make_executor(spec, parameters, std::move(scheduler))) {}

void ModelState::prepare(const PrepareOptions& options) {
    check_max_rows(options.max_rows);
    output_set(spec, options.outputs);  // It fails on a wrong name.
    const Passes& passes = options.passes;
    if (passes.train || ((passes.backward || passes.second) && !options.own_gradients))
        parameters.gradients(options.stream);
    executor->prepare(options);
}

DeviceParams ModelState::device_params(const DeviceParamsOptions& options, bool averaged) const {
    check_max_level(options.max_level);
    device::EmbeddedArgs args = executor->embedded_args(output_set(spec, options.outputs), averaged, options.stream);
    args.max_level = options.max_level;
    args.level_weights = checked_level_weights(spec, options.level_weights);
    DeviceParams params;
    static_assert(sizeof args == sizeof params.opaque);
    std::memcpy(params.opaque.data(), &args, sizeof args);
    return params;
}

void ModelState::watch(const std::shared_ptr<Optimizer>& optimizer) {
    std::erase_if(optimizers_, [](const std::weak_ptr<Optimizer>& old) { return old.expired(); });
    optimizers_.push_back(optimizer);
}

void ModelState::restart_averages(Stream stream) {
    for (const std::weak_ptr<Optimizer>& watched : optimizers_) {
        if (const std::shared_ptr<Optimizer> optimizer = watched.lock()) optimizer->restart_averages(stream);
    }
}

void check_max_rows(std::int64_t max_rows) {
    if (max_rows < 0) fail(ErrorKind::argument, "max_rows is {}; expected a count of rows, or 0 for any", max_rows);
}

}  // namespace kiln::detail
