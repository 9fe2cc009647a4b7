// Where tiny-cuda-nn's kernels depart from the formulas, weights that they trained mean something else.
#pragma once

#include <optional>

namespace kiln::detail {

enum class TcnnKernels { none, precompiled, jit };

/// `legacy` is tiny-cuda-nn's before its commit f46b652, where a stride could wrap in 32 bits.
enum class GridIndexing { standard, legacy };

/// What an encoding states. Its parts inherit that.
struct Conventions {
    std::optional<TcnnKernels> kernels = {};
    std::optional<GridIndexing> indexing = {};
};

}  // namespace kiln::detail
