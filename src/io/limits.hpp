// The largest checkpoints and snapshots that kiln reads and writes. docs/files.md states them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kiln::detail::io::limits {

/// These three bound a checkpoint's header, and all of a snapshot but its packed arrays.
inline constexpr std::uint64_t kTreeBytes = std::uint64_t{16} << 20;
inline constexpr std::size_t kTreeValues = std::size_t{1} << 18;
inline constexpr std::size_t kTreeDepth = 128;

inline constexpr std::uint64_t kUnpackedBytes = std::uint64_t{32} << 30;  ///< Of a snapshot in gzip.
inline constexpr std::uint64_t kPackedBytes = 0xFFFF'FFFF;     ///< Of one array. MessagePack can hold no more.
inline constexpr std::int64_t kCount = std::int64_t{1} << 53;  ///< Of steps, which optimizers keep in doubles.

}  // namespace kiln::detail::io::limits
