// What a Model and its Trainers share.
#pragma once

#include <kiln/model.hpp>

#include "api/engine_state.hpp"
#include "runtime/executor.hpp"

#include <atomic>
#include <memory>
#include <string>
#include <vector>

namespace kiln::detail {

class ModelState {
public:
    /// Without `memory`, it allocates the parameters. Either way it leaves their values alone.
    ModelState(const Engine& owner, const Config& description, float* memory = nullptr, Scheduler scheduler = {});

    void prepare(const PrepareOptions& options);

    /// `averaged` is as for the executor.
    [[nodiscard]] DeviceParams device_params(const DeviceParamsOptions& options, bool averaged) const;

    /// While the optimizer lives, `restart_averages` reaches it.
    void watch(const std::shared_ptr<Optimizer>& optimizer);
    void restart_averages(Stream stream);

    const Engine engine;
    const Config config;
    const Spec& spec;
    const Backend& backend;
    const bool reads_integers;  ///< Some input is a position in fixed point.
    const std::vector<Port> inputs;
    Parameters parameters;
    const std::unique_ptr<Executor> executor;
    std::atomic<int> trainers = 0;  ///< Their optimizers hold the address of the parameters.

    /// Why the parameters, while they have their initial values, should not be trained.
    std::string untrainable_start;

private:
    std::vector<std::weak_ptr<Optimizer>> optimizers_;
};

void check_max_rows(std::int64_t max_rows);

}  // namespace kiln::detail
