#include <kiln/adam.hpp>

#include "api/model_state.hpp"
#include "base/access.hpp"
#include "base/fail.hpp"
#include "runtime/optimizer/lent_adam.hpp"

#include <algorithm>

namespace kiln {
namespace detail {

struct AdamState {
    /// Neighbouring blocks that are treated alike.
    struct Run : ParamRange, AdamBlock {
        bool is_sparse = false;

        [[nodiscard]] bool leads_into(const Run& next) const {
            return end == next.first && rate_factor == next.rate_factor && weight_decay == next.weight_decay &&
                   is_sparse == next.is_sparse;
        }
    };

    Model model;
    std::vector<Run> runs;
    LentAdamPasses passes;
};

}  // namespace detail

Adam::Adam(const Model& model, std::span<const AdamBlock> blocks) {
    const detail::ModelState& own = *detail::Access::state(model);
    const detail::Spec& spec = own.spec;
    const std::vector<detail::NamedBlock> all = blocks_of(spec);
    if (!blocks.empty() && blocks.size() != all.size())
        detail::fail(ErrorKind::argument, "the model has {} blocks, but was given settings for {}", all.size(),
                     blocks.size());
    std::vector<detail::AdamState::Run> runs;
    for (std::size_t i = 0; i < all.size(); ++i) {
        const detail::NamedBlock& block = all[i];
        if (block.is_fixed || spec.is_frozen(block.node)) continue;
        const detail::AdamState::Run run{{block.offset, block.offset + block.size()},
                                         blocks.empty() ? AdamBlock{} : blocks[i],
                                         spec.has_instances() || spec.mlp(block.node) == nullptr};
        if (!runs.empty() && runs.back().leads_into(run)) {
            runs.back().end = run.end;
        } else {
            runs.push_back(run);
        }
    }
    state_ = std::make_shared<detail::AdamState>(
        detail::AdamState{model, std::move(runs), {own.backend, detail::Access::state(own.engine)->units()}});
}

void Adam::step(const AdamVectors& vectors, const AdamOptions& options) const {
    const detail::ModelState& model = *detail::Access::state(state_->model);
    if (model.spec.n_params == 0) return;
    const float* const flat[] = {vectors.params, vectors.gradients, vectors.first_moments, vectors.second_moments};
    if (vectors.steps == nullptr || std::ranges::count(flat, nullptr) != 0)
        detail::fail(ErrorKind::argument, "Adam needs all five of its vectors, but one is null");
    for (const double beta : {options.beta1, options.beta2}) {
        const bool is_valid = beta >= 0 && beta < 1;
        if (!is_valid) detail::fail(ErrorKind::argument, "a beta is {}; expected 0 or more, and below 1", beta);
    }
    const auto is_aligned = [](const float* vector) { return reinterpret_cast<std::uintptr_t>(vector) % 16 == 0; };
    device::LentAdamArgs args{.params = vectors.params,
                              .gradients = vectors.gradients,
                              .first_moments = vectors.first_moments,
                              .second_moments = vectors.second_moments,
                              .steps = vectors.steps,
                              .rate_factor = options.rate_factor,
                              .loss_scale = options.loss_scale,
                              .skips = options.skips,
                              .first_share = static_cast<float>(1 - options.beta1),
                              .second_share = static_cast<float>(1 - options.beta2),
                              .epsilon = options.epsilon,
                              .decouples_decay = options.decouples_decay,
                              .maximizes = options.maximizes,
                              .is_aligned = std::ranges::all_of(flat, is_aligned),
                              .n_instances = model.spec.n_instances,
                              .instance_params = model.spec.instance_params};
    for (const detail::AdamState::Run& run : state_->runs) {
        args.runs[args.n_runs++] = {run.first, run.end, options.learning_rate * run.rate_factor,
                                    run.weight_decay.value_or(options.weight_decay), run.is_sparse};
        if (args.n_runs < device::kMostLentRuns && &run != &state_->runs.back()) continue;
        state_->passes.run(args, options.stream);
        args.n_runs = 0;
    }
    state_->passes.run(args, options.stream);
}

}  // namespace kiln
