// The kernels of an optimizer's unit, and their launches.
#pragma once

#include "optimizers/arguments.cuh"
#include "runtime/optimizer/optimizer.hpp"

#include <map>

namespace kiln::detail {

namespace opt = device::optimizers;

enum class PassKind {
    setter,
    scan,
    sgd,
    adam,
    novograd,
    novograd_elements,
    shampoo_moments,
    shampoo_factors,
    shampoo_precondition,
    shampoo_update,
    shampoo_roots,
    publish,
    restart,
    ema,
    average,
    lookahead,
    batched,
};

struct PassShape {
    std::int64_t blocks = 1;  ///< As many as have work. They loop, so a launch has at most those that fit the GPU.
    std::size_t rows = 1;     ///< The grid's y.
};

class OptimizerKernels {
public:
    OptimizerKernels(const Processor& processor, const Kernels& kernels, const OptimizerSpec& optimizer);

    /// `args` points to the kind's own struct.
    void launch(PassKind kind, PassShape shape, opt::StepArgs step, void* args, Stream stream) const;

private:
    struct Loaded {
        cuda::Function function;
        int shared_bytes;
        std::int64_t most_blocks;
    };

    const Processor& processor_;
    std::map<PassKind, Loaded> loaded_;
};

}  // namespace kiln::detail
