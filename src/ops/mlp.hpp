#pragma once

#include "ops/activation.hpp"

#include <cstdint>
#include <vector>

namespace kiln::detail {

/// An MLP's first matrix has a multiple of this many columns, and its last as many rows.
inline constexpr int kNetworkAlignment = 16;

/// One matrix, row-major with shape (`stored_outputs`, `inputs`), and perhaps `stored_outputs` biases.
struct Layer {
    int inputs = 0;
    int outputs = 0;
    int stored_outputs = 0;  ///< The last layer's rows are padded to a multiple of 16.
    Activation activation = {};
    bool bias = false;
    int skip_inputs = 0;  ///< How many of `inputs`, from the first on, are its MLP's features: none or all of those.
    int depth = 0;        ///< How many layers of its MLP come before it.
    int mlp_layers = 1;
    bool is_frozen = false;
    std::int64_t param_offset = 0;
    std::int64_t bias_offset = 0;

    [[nodiscard]] bool is_first() const { return depth == 0; }
    [[nodiscard]] bool is_last() const { return depth + 1 == mlp_layers; }
    [[nodiscard]] std::int64_t matrix_size() const { return std::int64_t{stored_outputs} * inputs; }
};

struct Mlp {
    std::size_t first_layer = 0;  ///< Among the model's.
    std::size_t n_layers = 0;
    bool siren_init = false;    ///< Its `activation` is Sine, even if no layer applies it.
    float siren_frequency = 0;  ///< Above 0 if the config gives that Sine a frequency.
    bool is_geometric = false;  ///< Its first output starts as the distance to a sphere.
    float radius = 0;           ///< Of that sphere. 0 leaves it to the range of the positions.

    /// They all name the same function.
    static constexpr std::string_view kOtypes[] = {"MLP", "CutlassMLP", "FullyFusedMLP", "MegakernelMLP"};

    /// Appends its layers to the model's. Their parameters are not laid out yet. `features` counts padding too.
    static Mlp read(Keys& keys, int features, int n_outputs, std::vector<Layer>& layers);
};

}  // namespace kiln::detail
