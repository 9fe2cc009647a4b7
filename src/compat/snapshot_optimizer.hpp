// Optimizer state as tiny-cuda-nn's snapshots hold it.
#pragma once

#include "compat/snapshot_map.hpp"
#include "config/spec.hpp"

#include <cstdint>
#include <string>
#include <vector>

namespace kiln::detail::io {

struct ImportedOptimizer {
    OptimizerState state;
    std::vector<std::string> overrides;  ///< Give the config the snapshot's learning rates.
    std::int64_t steps = 0;
};

/// A snapshot has no place for Shampoo's state.
bool uses_shampoo(const OptimizerSpec& spec);

ImportedOptimizer import_optimizer(const SnapshotMap& map, const Spec& spec);

/// Fails unless a snapshot can hold each array of this optimizer's state.
void require_exportable(const OptimizerSpec& node, const Spec& spec);

Json export_optimizer(const OptimizerState& state, const Spec& spec);

}  // namespace kiln::detail::io
