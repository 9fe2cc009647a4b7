#pragma once

#include "optimizers/lent_arguments.cuh"
#include "runtime/backend.hpp"
#include "runtime/units.hpp"

namespace kiln::detail {

/// Runs the passes of `kiln::Adam` on one device. Making it loads the kernel.
class LentAdamPasses {
public:
    LentAdamPasses(const Backend& backend, const Units& units);

    void run(device::LentAdamArgs args, Stream stream) const;

private:
    const Processor* processor_;  ///< Null on the CPU.
    cuda::Function function_ = {};
};

}  // namespace kiln::detail
