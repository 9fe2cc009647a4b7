#pragma once

#include "runtime/backend.hpp"
#include "runtime/housekeeping.hpp"

#include "instances/directory.cuh"

namespace kiln::detail {

/// Launches the kernels that sort a chunk's rows by instance.
class Grouping {
public:
    /// The first two must outlive it.
    Grouping(const Processor& processor, const Housekeeping& housekeeping, const Kernels& kernels);

    void run(device::GroupArgs args, Stream stream) const;

private:
    const Processor& processor_;
    const Housekeeping& housekeeping_;
    cuda::Function count_;
    cuda::Function list_;
};

}  // namespace kiln::detail
