// Multi-resolution grids. grid_levels.cpp reads the keys and sizes the levels, and grid_maths.cpp has the maths.
#pragma once

#include "ops/limits.hpp"
#include "ops/part.hpp"
#include "ops/pcg32.hpp"

#include <array>
#include <vector>

namespace kiln::detail {

enum class Interpolation { nearest, linear, smoothstep, simplex };
enum class GridForm { cubes, plane, simplices };
/// Whether a call's level weights have some for a grid, and whether those are the ones of the grid before it.
enum class LevelWeighting { own, shared, none };
enum class GridHash { coherent_prime, prime, reversed_prime, base_convert, rng };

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
    std::array<std::uint32_t, limits::kGridDims - 1> strides =
        {};  ///< Of the axes after x, if it is strided. They count modulo 2^32.

    [[nodiscard]] bool finds_same_entries(const GridLevel& other) const {
        return indexing == other.indexing && strides == other.strides;
    }
};

constexpr float kInitialGridBound = 1e-4F;

struct Grid {
    std::vector<int> axes;  ///< Which of its inputs make up its position: all, unless it is a plane.
    int n_features = 2;     ///< A level.
    Interpolation interpolation = Interpolation::linear;
    GridHash hash = GridHash::coherent_prime;
    bool stochastic_interpolation = false;
    bool fixed_point_pos = false;
    bool is_embedding = false;  ///< Its position is the number of an entry.
    std::vector<GridLevel> levels;
    int n_groups = 1;  ///< As `in_groups` leaves it.
    LevelWeighting weighting = LevelWeighting::own;
    int first_weight = -1;          ///< Among a call's level weights, if it has any there.
    std::int64_t param_offset = 0;  ///< In the model's flat vector.
    std::int64_t n_params = 0;
    float initial_center = 0;  ///< Far from 0 under a product.
    float initial_bound = kInitialGridBound;
    bool is_frozen = false;

    /// Keys that the config leaves to their defaults, where weights from elsewhere may have had other values.
    struct Unstated {
        bool base_resolution = false;
        bool per_level_scale = false;
        bool indexing = false;
    } unstated;
    bool indexings_differ = false;  ///< `Standard` and `Legacy` find other entries.

    static constexpr std::string_view kOtypes[] = {"Grid", "HashGrid", "DenseGrid", "TiledGrid"};

    static Grid read(Keys& keys, const Reading& reading);
    static Grid read_levels(Keys& keys, const Reading& reading, GridForm form);

    [[nodiscard]] int n_dims() const { return static_cast<int>(axes.size()); }
    /// Whether a row reads both ends of edges along x.
    [[nodiscard]] bool has_edges() const {
        return interpolation == Interpolation::linear || interpolation == Interpolation::smoothstep;
    }
    /// How many entries a row reads in a level.
    [[nodiscard]] int n_vertices() const {
        return has_edges() ? 1 << n_dims() : interpolation == Interpolation::simplex ? n_dims() + 1 : 1;
    }
    /// Kernels take 1, 2, 4 or 8 features at a time.
    [[nodiscard]] int group_features() const { return std::min(n_features & -n_features, 8); }
    /// The grid as kernels see it: each level is `n_groups` of them, whose entries interleave.
    [[nodiscard]] Grid in_groups() const;

    [[nodiscard]] int width(int /*n_inputs*/ = 0) const { return static_cast<int>(levels.size()) * n_features; }
    [[nodiscard]] PartTraits traits(int n_inputs) const;

    /// Why training should not start from its initial values. Empty if it may.
    [[nodiscard]] std::string new_model_problem() const;

    template <class T>
    void encode(const Sample& sample, Coordinates position, T* features) const;

    template <class T>
    void add_input_gradient(const Sample& sample, Coordinates position, const T* dy, T* dx) const;

    [[nodiscard]] bool is_active(int level, float max_level) const;
    [[nodiscard]] float weight_of(int level, const float* level_weights) const {
        return level_weights != nullptr && first_weight >= 0 ? level_weights[first_weight + level] : 1;
    }

    /// The draws with which stochastic interpolation picks a level's vertices: one a row, from `first_row` on.
    static Pcg32 vertex_lottery(std::int64_t first_row, int level, std::int64_t batch_rows);

    /// Adds the gradients of one level's features, times its weight, to its entries in `gradients`, which is laid out
    /// like the flat vector.
    template <class T>
    void add_table_gradient(int level, Coordinates position, std::uint32_t draw, const T* dy, float level_weight,
                            Real<T>* gradients) const;

    /// Its type is `Grid<TableN>`, for the place's number N.
    [[nodiscard]] DeviceType device_type(const DevicePlace& place) const;
};

}  // namespace kiln::detail
