// The largest configs that kiln accepts. docs/config.md states them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kiln::detail::limits {

inline constexpr std::size_t kFileBytes = std::size_t{4} << 20;  ///< Of a config and its parents together.
inline constexpr std::size_t kNesting = 64;
inline constexpr std::size_t kParents = 32;
inline constexpr int kWidth = 16384;  ///< Of the inputs, the outputs, an encoding and a layer.
inline constexpr int kNodes = 256;
inline constexpr int kNamedValues = 64;  ///< Inputs of a graph, and outputs. A call names its outputs by as many bits.
inline constexpr int kSlices = 256;      ///< That one node reads.
inline constexpr std::size_t kNameLength = 64;
inline constexpr int kGraphWidth = 1 << 16;  ///< Of all a graph's values together.
inline constexpr std::size_t kGraphLayers = 1024;
inline constexpr int kHiddenLayers = 256;
inline constexpr int kLayerShapes = 12;
inline constexpr int kCompositeParts = 1024;  ///< Over all the composites of one encoding.
inline constexpr std::size_t kGrids = 12;     ///< Each has code of its own in several kernels.
inline constexpr int kCodePoints = 640;
inline constexpr int kFrequencies = 32;
inline constexpr int kBins = 4096;
inline constexpr int kLevels = 128;
inline constexpr int kGridDims = 7;
inline constexpr int kSimplexDims = 8;
inline constexpr int kPlaneFeatures = 64;
inline constexpr int kEmbeddingEntries = 1 << 24;  ///< A float holds every index.
inline constexpr int kEmbeddingWidth = 1024;
inline constexpr int kProjectedInputs = 32;
inline constexpr int kInstances = 1 << 16;
inline constexpr int kBaseResolution = 1 << 24;
inline constexpr float kLevelScale = 0x1p31F;  ///< Cells of the unit cube then fit a signed 32-bit integer.
inline constexpr std::int64_t kParams = 0x7FFF'FFFF;
inline constexpr std::size_t kFormulaLength = 4096;
inline constexpr int kFormulaDepth = 64;
inline constexpr int kFormulaSteps = 256;
inline constexpr int kFormulaValues = 4096;   ///< The widths of its steps together. A thread may hold them all.
inline constexpr int kMixedLossOutputs = 16;  ///< One step of a tile.
inline constexpr int kOptimizers = 256;       ///< In one tree, wrappers included.
inline constexpr int kShampooSide = 1024;
inline constexpr std::uint32_t kAverageSamples = 65536;
inline constexpr std::int64_t kAverageRing = std::int64_t{1} << 35;  ///< Samples times parameters.

}  // namespace kiln::detail::limits
