// An optimizer tree laid out on a device: its state, and the launches that make a step.
#pragma once

#include "runtime/optimizer/device_memory.hpp"
#include "runtime/optimizer/state_layout.hpp"

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace kiln::detail {

struct Pass {
    PassKind kind;
    PassShape shape;
    opt::StepArgs step;  ///< But for `non_finite` and `closes_step`.
    std::shared_ptr<void> args;
};

struct PlacedNode {
    const OptimizerSpec* optimizer;
    int scheduler;  ///< As in `opt::Node`.
    std::map<std::string, DeviceArray> arrays = {};
    DeviceArray moments = {};  ///< These three are Adam's, which has no `arrays`.
    DeviceArray low_counts = {};
    DeviceArray high_counts = {};
};

struct OptimizerSchedule {
    std::vector<PlacedNode> nodes;  ///< Each is followed by those inside it.
    opt::Node* device_nodes = nullptr;
    opt::Control* control = nullptr;
    Pass scan = {};
    std::vector<Pass> passes;      ///< Never empty.
    std::vector<Pass> restarts;    ///< These set every average to the parameters.
    std::vector<Pass> publishing;  ///< These alone fill all of `inference_params`. Their arguments are `PublishArgs`.
};

/// The result points into `spec`.
OptimizerSchedule make_optimizer_schedule(const Spec& spec, const OptimizerTargets& targets, OptimizerMemory& memory);

}  // namespace kiln::detail
