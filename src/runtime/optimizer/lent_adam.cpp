#include "runtime/optimizer/lent_adam.hpp"

#include "base/integers.hpp"
#include "reference/lent_adam.hpp"
#include "stages/unit.hpp"

#include <algorithm>

namespace kiln::detail {

LentAdamPasses::LentAdamPasses(const Backend& backend, const Units& units) : processor_(backend.processor()) {
    if (processor_ == nullptr) return;
    const Unit unit = chosen_unit(*processor_, [&](const Architecture& chosen) { return units.lent_adam(chosen); });
    function_ = processor_->load({unit}).front().at(kLentAdamKernel).function;
}

void LentAdamPasses::run(device::LentAdamArgs args, Stream stream) const {
    if (processor_ == nullptr) return reference::lent_adam(args);
    const int most_blocks = 16 * processor_->sm_count();
    const int rows = args.n_runs == 0 ? 1 : std::min(args.n_instances, most_blocks);
    const std::int64_t params = args.n_runs == 0 ? 1 : args.runs[args.n_runs - 1].end - args.runs[0].first;
    const auto blocks = std::min<std::int64_t>(divide_up<std::int64_t>(params, std::int64_t{4} * device::kLentThreads),
                                               most_blocks / rows);
    void* arguments = &args;
    processor_->launch(function_,
                       {.grid = {static_cast<unsigned>(blocks), static_cast<unsigned>(rows), 1},
                        .block = {device::kLentThreads, 1, 1},
                        .stream = stream,
                        .awaits_previous_launch = processor_->architecture().overlapped_launches},
                       &arguments);
}

}  // namespace kiln::detail
