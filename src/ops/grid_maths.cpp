#include "ops/grid.hpp"

#include "base/half.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace kiln::detail {
namespace {

constexpr std::size_t kMaxDims = 4;
constexpr std::uint64_t kRandomSeed = 1337;
constexpr std::uint32_t kPrimes[] = {1958374283, 2654435761, 805459861, 3674653429, 2097192037, 1434869437, 2165219737};

using Vertex = std::span<const std::uint32_t>;

std::uint32_t random_hash(Vertex vertex) {
    std::uint64_t position = 0;
    for (std::size_t d = 0; d < vertex.size(); ++d) position ^= std::uint64_t{vertex[d]} << (d * (64 / vertex.size()));
    Pcg32 random(kRandomSeed);
    random.advance(position);
    return random.next();
}

std::uint32_t hash_of(GridHash hash, Vertex vertex) {
    std::uint32_t result = 0;
    for (std::size_t d = 0; d < vertex.size(); ++d) {
        switch (hash) {
            case GridHash::coherent_prime: result ^= vertex[d] * (d == 0 ? 1 : kPrimes[d]); break;
            case GridHash::prime: result ^= vertex[d] * kPrimes[d]; break;
            case GridHash::reversed_prime: result ^= vertex[d] * kPrimes[6 - d]; break;
            case GridHash::base_convert: result = (result + vertex[d]) * 2531011; break;
            case GridHash::rng: return random_hash(vertex);
        }
    }
    return result;
}

std::int64_t entry_of(const Grid& grid, const GridLevel& level, Vertex vertex) {
    std::uint32_t index = 0;
    if (level.indexing == LevelIndexing::hashed) {
        index = hash_of(grid.hash, vertex);
    } else if (level.indexing == LevelIndexing::strided) {
        for (std::size_t d = 0; d < vertex.size(); ++d) index += vertex[d] * (d == 0 ? 1 : level.strides[d - 1]);
    }
    return level.first_entry + index % level.size;
}

/// Where a position lies along one axis of a level.
template <class T>
struct Place {
    std::uint32_t cell = 0;
    T fraction = 0;
};

/// The position is a float whatever T is: its rounding decides the cell, so it is part of the format.
template <class T>
Place<T> float_place(float scale, float x) {
    const float position = std::fma(scale, x, 0.5F);
    const float floor = std::floor(position);
    // Saturates as a GPU's conversion does.
    const double cell = std::isnan(floor) ? 0 : std::clamp<double>(floor, -0x1p31, 0x1p31 - 1);
    return {static_cast<std::uint32_t>(static_cast<std::int32_t>(cell)), T(position) - T(floor)};
}

template <class T>
Place<T> fixed_point_place(float scale, float x) {
    const auto cell_size = static_cast<std::uint32_t>(0x1p32F / scale);
    const std::uint32_t position = std::bit_cast<std::uint32_t>(x) + cell_size / 2;
    const bool wrapped = position < cell_size / 2;
    const std::uint32_t cell = position / cell_size + (wrapped ? static_cast<std::uint32_t>(scale) : 0);
    return {cell, T(scale) * T(0x1p-32) * static_cast<T>(position - cell * cell_size)};
}

/// The cell of one level that holds a position. Bit d of a corner says whether it is the upper one along axis d.
template <class T>
class Cell {
public:
    Cell(const Grid& grid, int level, Coordinates position)
        : grid_(grid), level_(grid.levels[level]), n_dims_(position.size()) {
        for (std::size_t d = 0; d < n_dims_; ++d) {
            const auto [cell, fraction] = grid.fixed_point_pos
                                              ? fixed_point_place<Real<T>>(level_.scale, position[d].rounded)
                                              : float_place<Real<T>>(level_.scale, position[d].rounded);
            const T t = changing<T>(fraction, Real<T>(level_.scale) * Real<T>(position[d].direction));
            lowest_[d] = cell;
            blend_[d] = fraction * 0;  // Even Nearest keeps a position that is not finite.
            if (grid.interpolation == Interpolation::nearest) continue;
            const bool smooth = grid.interpolation == Interpolation::smoothstep;
            blend_[d] = smooth ? t * t * (3 - 2 * t) : t;
            blend_slope_[d] = level_.scale * (smooth ? 6 * t * (1 - t) : T(1));
        }
    }

    [[nodiscard]] unsigned corners() const { return grid_.interpolation == Interpolation::nearest ? 1 : 1U << n_dims_; }

    /// Where a corner's features start in the flat vector.
    [[nodiscard]] std::int64_t first_param(unsigned corner) const {
        std::uint32_t vertex[kMaxDims];
        for (std::size_t d = 0; d < n_dims_; ++d) vertex[d] = lowest_[d] + ((corner >> d) & 1);
        return grid_.param_offset + entry_of(grid_, level_, {vertex, n_dims_}) * grid_.n_features;
    }

    [[nodiscard]] T weight(unsigned corner) const { return weight_without(corner, kMaxDims); }

    [[nodiscard]] T weight_slope(unsigned corner, std::size_t axis) const {
        return (is_upper(corner, axis) ? blend_slope_[axis] : -blend_slope_[axis]) * weight_without(corner, axis);
    }

    /// One number decides for all the axes.
    [[nodiscard]] unsigned drawn_corner(std::uint32_t draw) const {
        const float threshold = static_cast<float>(draw >> 9) * 0x1p-23F;
        unsigned corner = 0;
        for (std::size_t d = 0; d < n_dims_; ++d) corner |= (threshold < value_of(blend_[d]) ? 1U : 0U) << d;
        return corner;
    }

private:
    static bool is_upper(unsigned corner, std::size_t axis) { return ((corner >> axis) & 1) != 0; }

    [[nodiscard]] T weight_without(unsigned corner, std::size_t axis) const {
        T product = 1;
        for (std::size_t d = 0; d < n_dims_; ++d) {
            if (d != axis) product *= is_upper(corner, d) ? blend_[d] : 1 - blend_[d];
        }
        return product;
    }

    const Grid& grid_;
    const GridLevel& level_;
    std::size_t n_dims_;
    std::uint32_t lowest_[kMaxDims] = {};
    T blend_[kMaxDims] = {};  ///< The weight of the upper vertex.
    T blend_slope_[kMaxDims] = {};
};

}  // namespace

bool Grid::is_active(int level, float max_level) const {
    const bool cut_off = static_cast<float>(level) >= max_level * static_cast<float>(levels.size()) + 0.001F;
    return level < std::ssize(levels) && !cut_off;
}

Pcg32 Grid::vertex_lottery(std::int64_t first_row, int level, std::int64_t batch_rows) {
    Pcg32 random(kRandomSeed);
    random.advance(static_cast<std::uint64_t>(first_row) + static_cast<std::uint64_t>(batch_rows) * level);
    return random;
}

template <class T>
void Grid::encode(const Sample& sample, Coordinates position, T* features) const {
    std::fill_n(features, levels.size() * n_features, T(0));
    for (int level = 0; is_active(level, sample.max_level); ++level, features += n_features) {
        const Cell<T> cell(*this, level, position);
        for (unsigned corner = 0; corner < cell.corners(); ++corner) {
            const float* entry = sample.params.data() + cell.first_param(corner);
            const T weight = cell.weight(corner);
            for (int f = 0; f < n_features; ++f)
                features[f] += weight * (sample.has_half_range ? in_half_range(entry[f]) : entry[f]);
        }
    }
}

template <class T>
void Grid::add_input_gradient(const Sample& sample, Coordinates position, const T* dy, T* dx) const {
    if (interpolation == Interpolation::nearest) return;
    for (int level = 0; is_active(level, sample.max_level); ++level, dy += n_features) {
        const Cell<T> cell(*this, level, position);
        const float* lowest = sample.params.data() + cell.first_param(0);
        for (unsigned corner = 1; corner < cell.corners(); ++corner) {
            // The weights add up to one, so only the difference from the lowest corner counts.
            const float* entry = sample.params.data() + cell.first_param(corner);
            T pull = 0;
            for (int f = 0; f < n_features; ++f) pull += dy[f] * (T(entry[f]) - lowest[f]);
            for (std::size_t d = 0; d < position.size(); ++d) dx[d] += pull * cell.weight_slope(corner, d);
        }
    }
}

template <class T>
void Grid::add_table_gradient(int level, Coordinates position, std::uint32_t draw, const T* dy,
                              Real<T>* gradients) const {
    if (is_all_zeros(std::span(dy, n_features))) return;
    const Cell<T> cell(*this, level, position);
    const auto add = [&](unsigned corner, T weight) {
        Real<T>* entry = gradients + cell.first_param(corner);
        for (int f = 0; f < n_features; ++f) entry[f] += result_of(weight * dy[f]);
    };
    if (stochastic_interpolation && !kIsDual<T>) return add(cell.drawn_corner(draw), 1 + cell.weight(0) * T(0));
    for (unsigned corner = 0; corner < cell.corners(); ++corner) add(corner, cell.weight(corner));
}

#define KILN_INSTANTIATE(T)                                                                 \
    template void Grid::encode(const Sample&, Coordinates, T*) const;                       \
    template void Grid::add_input_gradient(const Sample&, Coordinates, const T*, T*) const; \
    template void Grid::add_table_gradient(int, Coordinates, std::uint32_t, const T*, Real<T>*) const;
KILN_FOR_EACH_SCALAR(KILN_INSTANTIATE)
#undef KILN_INSTANTIATE

}  // namespace kiln::detail
