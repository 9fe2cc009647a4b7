#pragma once

#include "arguments.cuh"
#include "config/spec.hpp"
#include "queue_arguments.cuh"
#include "runtime/backend.hpp"

namespace kiln::detail {

/// Launches the kernels that no config shapes.
class Housekeeping {
public:
    Housekeeping(const Processor& processor, const Kernels& kernels);

    void pack(device::PackArgs args, int pieces, int n_instances, Stream stream) const;
    void clear(device::ClearArgs args, Stream stream) const;
    void empty_queue(device::EmptyQueueArgs args, Stream stream) const;

    /// Gives the grids in a flat vector the values of `initial_params`.
    void initialize_grids(const Spec& spec, float* params, std::uint64_t seed, Stream stream) const;

private:
    void launch(cuda::Function function, std::int64_t blocks, void* arguments, Stream stream, int rows = 1) const;

    const Processor& processor_;
    cuda::Function pack_;
    cuda::Function clear_;
    cuda::Function randomize_;
    cuda::Function empty_queue_;
};

}  // namespace kiln::detail
