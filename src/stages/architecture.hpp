#pragma once

#include <span>
#include <string>
#include <string_view>

namespace kiln::detail {

/// What an architecture offers. Plans read this, and never compare version numbers.
struct Architecture {
    int compute_capability = 0;  ///< 86 for 8.6.
    int shared_bytes = 0;        ///< The most that a block can have.
    int threads_per_sm = 1536;   ///< At least.
    bool bfloat16 = true;
    bool wgmma = false;
    bool bulk_copies = false;
    bool overlapped_launches = false;  ///< As kernels/ptx/launch.cuh has them.
    bool half_rate_fp32_sums = false;  ///< As on this architecture's GeForce cards.
    bool is_portable = false;          ///< Its code is PTX, for this and every later GPU.

    /// `sm_90` or `compute_80`, as users name it.
    [[nodiscard]] std::string name() const;

    /// `sm_90a`, as NVRTC must be asked for it.
    [[nodiscard]] std::string target() const;
};

std::span<const Architecture> known_architectures();

/// Their plans ask for no more than every later GPU has.
std::span<const Architecture> portable_architectures();

/// A GPU that is not in the table gets the features and the shared memory that every recent one has.
Architecture architecture_of(int compute_capability);

/// From `sm_86`, `sm_90`, `sm_90a` or `compute_80`.
Architecture parse_architecture(std::string_view name);

}  // namespace kiln::detail
