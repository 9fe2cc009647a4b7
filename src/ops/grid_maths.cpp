#include "ops/grid.hpp"

#include "base/fused.hpp"
#include "base/half.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace kiln::detail {
namespace {

constexpr std::size_t kMaxDims = limits::kSimplexDims;
constexpr std::uint64_t kRandomSeed = 1337;
constexpr std::uint32_t kPrimes[] = {1958374283, 2654435761, 805459861,  3674653429,
                                     2097192037, 1434869437, 2165219737, 2870177453};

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
            case GridHash::reversed_prime: result ^= vertex[d] * kPrimes[d < 7 ? 6 - d : d]; break;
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
    const float position = fused_multiply_add(scale, x, 0.5F);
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

/// The number of an entry. Any other value spoils the row.
template <class T>
Place<T> named_place(const GridLevel& level, float x) {
    const bool is_entry = x >= 0 && x < static_cast<float>(level.size) && x == std::floor(x);
    return {is_entry ? static_cast<std::uint32_t>(x) : 0, is_entry ? 0 : std::numeric_limits<T>::quiet_NaN()};
}

/// The cell of one level that holds a position. Bit d of a corner says whether it is the upper one along axis d.
template <class T>
class Cell {
public:
    Cell(const Grid& grid, int level, Coordinates position)
        : grid_(grid), level_(grid.levels[level]), n_dims_(grid.axes.size()) {
        for (std::size_t d = 0; d < n_dims_; ++d) {
            const Coordinate& x = position[grid.axes[d]];
            const auto [cell, fraction] = grid.is_embedding      ? named_place<Real<T>>(level_, x.rounded)
                                          : grid.fixed_point_pos ? fixed_point_place<Real<T>>(level_.scale, x.rounded)
                                                                 : float_place<Real<T>>(level_.scale, x.rounded);
            const T t = changing<T>(fraction, Real<T>(level_.scale) * Real<T>(x.direction));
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

/// The same in a permutohedral lattice. Skewed along the diagonal, that is a grid whose cubes are each cut into
/// simplices. One is a walk from the cube's lowest vertex, along the axes in the order of the position's fractions.
template <class T>
class Simplex {
public:
    Simplex(const Grid& grid, int level, Coordinates position)
        : grid_(grid),
          level_(grid.levels[level]),
          n_dims_(position.size()),
          skew_(static_cast<float>((std::sqrt(static_cast<double>(n_dims_) + 1) - 1) / static_cast<double>(n_dims_))) {
        float sum = 0;
        double speed = 0;
        for (const Coordinate& x : position) {
            sum += x.rounded;
            speed += x.direction;
        }
        for (std::size_t d = 0; d < n_dims_; ++d) {
            const auto [cell, fraction] =
                float_place<Real<T>>(level_.scale, fused_multiply_add(sum, skew_, position[d].rounded));
            lowest_[d] = cell;
            fractions_[d] =
                changing<T>(fraction, static_cast<Real<T>>(level_.scale * (position[d].direction + skew_ * speed)));
            // An insertion sort, which NaN cannot lead astray.
            std::size_t place = d;
            for (; place > 0 && value_of(fractions_[walk_[place - 1]]) < fraction; --place)
                walk_[place] = walk_[place - 1];
            walk_[place] = d;
        }
    }

    [[nodiscard]] unsigned corners() const { return static_cast<unsigned>(n_dims_) + 1; }
    [[nodiscard]] std::int64_t first_param(unsigned corner) const {
        std::uint32_t vertex[kMaxDims];
        std::copy_n(lowest_, n_dims_, vertex);
        for (unsigned step = 0; step < corner; ++step) ++vertex[walk_[step]];
        return grid_.param_offset + entry_of(grid_, level_, {vertex, n_dims_}) * grid_.n_features;
    }
    [[nodiscard]] T weight(unsigned corner) const {
        return (corner > 0 ? fractions_[walk_[corner - 1]] : T(1)) -
               (corner < n_dims_ ? fractions_[walk_[corner]] : T(0));
    }
    [[nodiscard]] T weight_slope(unsigned corner, std::size_t axis) const {
        const auto slope = [&](std::size_t step) {
            return Real<T>(level_.scale) * (Real<T>(skew_) + (walk_[step] == axis ? 1 : 0));
        };
        return (corner > 0 ? slope(corner - 1) : 0) - (corner < n_dims_ ? slope(corner) : 0);
    }

private:
    const Grid& grid_;
    const GridLevel& level_;
    std::size_t n_dims_;
    float skew_;
    std::uint32_t lowest_[kMaxDims] = {};
    T fractions_[kMaxDims] = {};
    std::size_t walk_[kMaxDims] = {};
};

template <class T, class Use>
void with_cell(const Grid& grid, int level, Coordinates position, const Use& use) {
    if (grid.interpolation == Interpolation::simplex) return use(Simplex<T>(grid, level, position));
    use(Cell<T>(grid, level, position));
}

}  // namespace

bool Grid::is_active(int level, float max_level) const {
    const bool cut_off =
        !is_embedding && static_cast<float>(level) >= max_level * static_cast<float>(levels.size()) + 0.001F;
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
        with_cell<T>(*this, level, position, [&](const auto& cell) {
            for (unsigned corner = 0; corner < cell.corners(); ++corner) {
                const float* entry = sample.params.data() + cell.first_param(corner);
                const T weight = cell.weight(corner) * weight_of(level, sample.level_weights);
                for (int f = 0; f < n_features; ++f)
                    features[f] += weight * (sample.has_half_range ? in_half_range(entry[f]) : entry[f]);
            }
        });
    }
}

template <class T>
void Grid::add_input_gradient(const Sample& sample, Coordinates position, const T* dy, T* dx) const {
    if (interpolation == Interpolation::nearest) return;
    for (int level = 0; is_active(level, sample.max_level); ++level, dy += n_features) {
        with_cell<T>(*this, level, position, [&](const auto& cell) {
            const float* lowest = sample.params.data() + cell.first_param(0);
            for (unsigned corner = 1; corner < cell.corners(); ++corner) {
                // The weights add up to one, so only the difference from the lowest corner counts.
                const float* entry = sample.params.data() + cell.first_param(corner);
                T pull = 0;
                for (int f = 0; f < n_features; ++f) pull += dy[f] * (T(entry[f]) - lowest[f]);
                pull = pull * weight_of(level, sample.level_weights);
                for (std::size_t d = 0; d < axes.size(); ++d) dx[axes[d]] += pull * cell.weight_slope(corner, d);
            }
        });
    }
}

template <class T>
void Grid::add_table_gradient(int level, Coordinates position, std::uint32_t draw, const T* dy, float level_weight,
                              Real<T>* gradients) const {
    if (is_all_zeros(std::span(dy, n_features))) return;
    if (is_embedding && std::isnan(named_place<float>(levels.front(), position.front().rounded).fraction)) return;
    const auto add = [&](std::int64_t first_param, T weight) {
        for (int f = 0; f < n_features; ++f) gradients[first_param + f] += result_of(weight * level_weight * dy[f]);
    };
    if (stochastic_interpolation && !kIsDual<T>) {
        const Cell<T> cell(*this, level, position);
        return add(cell.first_param(cell.drawn_corner(draw)), 1 + cell.weight(0) * T(0));
    }
    with_cell<T>(*this, level, position, [&](const auto& cell) {
        for (unsigned corner = 0; corner < cell.corners(); ++corner) add(cell.first_param(corner), cell.weight(corner));
    });
}

#define KILN_INSTANTIATE(T)                                                                 \
    template void Grid::encode(const Sample&, Coordinates, T*) const;                       \
    template void Grid::add_input_gradient(const Sample&, Coordinates, const T*, T*) const; \
    template void Grid::add_table_gradient(int, Coordinates, std::uint32_t, const T*, float, Real<T>*) const;
KILN_FOR_EACH_SCALAR(KILN_INSTANTIATE)
#undef KILN_INSTANTIATE

}  // namespace kiln::detail
