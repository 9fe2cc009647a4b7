// A config once it is validated: defaults filled in, padding handed down to the parts, parameters laid out.
#pragma once

#include <kiln/config.hpp>

#include "config/training.hpp"

#include <array>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace kiln::detail {

enum class Precision { fp16, fp32, bf16 };
enum class Accumulate { automatic, fp32, fp16 };
enum class Activation {
    none,
    relu,
    leaky_relu,
    sigmoid,
    silu,
    tanh,
    exponential,
    sine,
    softplus,
    squareplus,
    gelu,
    elu
};
enum class Interpolation { nearest, linear, smoothstep };
enum class GridHash { coherent_prime, prime, reversed_prime, base_convert, rng };
enum class Reduction { concatenation, sum, product };

/// How a level turns a vertex into an index, before the modulo by its size.
enum class LevelIndexing {
    strided,
    hashed,
    first_entry,  ///< A Tiled or Dense level whose strides would overflow 32 bits.
};

struct GridLevel {
    float scale = 0;
    std::uint32_t resolution = 0;  ///< Vertices an axis.
    std::uint32_t size = 0;        ///< Entries, each of `n_features` values.
    std::int64_t first_entry = 0;  ///< Counted from the start of this grid.
    LevelIndexing indexing = LevelIndexing::strided;
    std::array<std::uint32_t, 3> strides = {};  ///< Of the axes after x, if it is strided. They count modulo 2^32.

    [[nodiscard]] bool finds_same_entries(const GridLevel& other) const {
        return indexing == other.indexing && strides == other.strides;
    }
};

struct Grid {
    int n_features = 2;  ///< A level.
    Interpolation interpolation = Interpolation::linear;
    GridHash hash = GridHash::coherent_prime;
    bool stochastic_interpolation = false;
    bool fixed_point_pos = false;
    std::vector<GridLevel> levels;
    std::int64_t param_offset = 0;  ///< In the model's flat vector.
    std::int64_t n_params = 0;
    float initial_center = 0;  ///< 1 in a product's later factors.

    /// Keys that the config leaves to their defaults, where weights from elsewhere may have had other values.
    struct Unstated {
        bool base_resolution = false;
        bool per_level_scale = false;
        bool indexing = false;
    } unstated;
    bool indexings_differ = false;  ///< `Standard` and `Legacy` find other entries.
};

struct Identity {
    float scale = 1;
    float offset = 0;
};

struct Frequency {
    int n_frequencies = 12;
};

struct TriangleWave {
    int n_frequencies = 12;
};

struct OneBlob {
    int n_bins = 16;
    bool warp_wrapped = false;  ///< As in tiny-cuda-nn's precompiled kernel: see `WarpWrappedOneBlob`.
};

struct SphericalHarmonics {
    int degree = 4;
    bool pads_after = false;
};

struct Empty {
    bool pads_with_zeros = false;
};

struct Encoding;

/// NRC is one too. It has at least one part, and no padding of its own.
struct Composite {
    Reduction reduction = Reduction::concatenation;
    std::vector<Encoding> parts;
    bool includes_input = false;  ///< It stands for `include_input`: an Identity, then the encoding that has the key.
};

struct Encoding {
    std::variant<Identity, Frequency, TriangleWave, OneBlob, SphericalHarmonics, Empty, Grid, Composite> kind;
    int first_input = 0;  ///< Counted among the model's inputs, however deep the nesting.
    int n_inputs = 0;
    int width = 0;    ///< Columns, padding included.
    int padding = 0;  ///< Zeros after a grid, ones before SphericalHarmonics, ones after the others.
};

/// One matrix, row-major with shape (`stored_outputs`, `inputs`), and perhaps `stored_outputs` biases.
struct Layer {
    int inputs = 0;
    int outputs = 0;
    int stored_outputs = 0;  ///< The last layer's rows are padded to a multiple of 16.
    Activation activation = Activation::none;
    /// Sine's frequency, Softplus's sharpness or LeakyReLU's slope. 0 for the others.
    float activation_parameter = 0;
    bool bias = false;
    int skip_inputs = 0;  ///< How many of `inputs`, from the first on, are the encoded input: none or all of its width.
    std::int64_t param_offset = 0;
    std::int64_t bias_offset = 0;
};

/// The values of one input that the encoding sees as 0 and 1.
struct InputRange {
    float low = 0;
    float high = 1;

    [[nodiscard]] bool is_unit() const { return low == 0 && high == 1; }
    [[nodiscard]] float scale() const { return 1 / (high - low); }
};

struct Spec {
    Parts parts = Parts::both;
    int alignment = 1;  ///< As in `ConfigOptions`.
    int n_inputs = 0;
    int n_outputs = 0;                     ///< For an encoding alone, its width.
    std::vector<InputRange> input_ranges;  ///< One for each input, or none if all are the unit range.
    Precision precision = Precision::fp16;
    Accumulate accumulate = Accumulate::automatic;
    bool deterministic = false;
    Encoding encoding;                 ///< For a network alone, Identity.
    bool states_tcnn_kernels = false;  ///< Some part of the encoding has that key.
    bool has_tcnn_quirks = false;      ///< Some part follows tiny-cuda-nn's kernels, or its legacy indexing.
    std::vector<Layer> layers;         ///< Empty for an encoding alone.
    bool siren_init = false;           ///< The network's `activation` is Sine, even if no layer applies it.
    float siren_frequency = 0;         ///< Above 0 if the config gives that Sine a frequency.
    std::int64_t n_params = 0;
    Loss loss;
    OptimizerSpec optimizer;
    std::string training_problem;  ///< Why the loss or the optimizer does not suit this model. Empty if they do.
    std::string resolved_json;
    std::vector<std::filesystem::path> files;
};

/// A layer's `activation_parameter` when no key sets it.
float default_parameter(Activation activation);

/// Every grid of an encoding, in parameter order. Each holds a `Grid`.
std::vector<const Encoding*> grids_of(const Encoding& encoding);

/// Why training should not start from this model's initial values. Empty if it may.
std::string new_model_problem(const Spec& spec);

/// How many parameters belong to matrices. They come first in the flat vector.
std::int64_t n_matrix_params(const Spec& spec);

/// How many belong to matrices and to the biases, which follow them. The grids come last.
std::int64_t n_network_params(const Spec& spec);

}  // namespace kiln::detail
