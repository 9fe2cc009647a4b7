#include "reference/grid.hpp"

#include "config/pcg32.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace kiln::detail::reference {
namespace {

constexpr std::size_t max_dims = 4;
constexpr std::uint32_t primes[] = {1958374283, 2654435761, 805459861, 3674653429, 2097192037, 1434869437, 2165219737};

using Vertex = std::span<const std::uint32_t>;

std::uint32_t random_hash(Vertex vertex) {
    std::uint64_t position = 0;
    for (std::size_t d = 0; d < vertex.size(); ++d) position ^= std::uint64_t{vertex[d]} << (d * (64 / vertex.size()));
    Pcg32 random(1337);
    random.advance(position);
    return random.next();
}

std::uint32_t hash_of(GridHash hash, Vertex vertex) {
    std::uint32_t result = 0;
    for (std::size_t d = 0; d < vertex.size(); ++d) {
        switch (hash) {
            case GridHash::coherent_prime: result ^= vertex[d] * (d == 0 ? 1 : primes[d]); break;
            case GridHash::prime: result ^= vertex[d] * primes[d]; break;
            case GridHash::reversed_prime: result ^= vertex[d] * primes[6 - d]; break;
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
        for (std::size_t d = vertex.size(); d-- > 0;) index = index * level.resolution + vertex[d];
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

template <class T>
void add_level(const Grid& grid, const GridLevel& level, const float* table, std::span<const float> position,
               T* features) {
    const std::size_t n_dims = position.size();
    Place<T> places[max_dims];
    for (std::size_t d = 0; d < n_dims; ++d) {
        places[d] = (grid.fixed_point_pos ? fixed_point_place<T> : float_place<T>)(level.scale, position[d]);
        T& t = places[d].fraction;
        if (grid.interpolation == Interpolation::smoothstep) t = t * t * (3 - 2 * t);
        if (grid.interpolation == Interpolation::nearest) t = 0;
    }
    const unsigned corners = grid.interpolation == Interpolation::nearest ? 1 : 1U << n_dims;
    for (unsigned corner = 0; corner < corners; ++corner) {
        std::uint32_t vertex[max_dims];
        T weight = 1;
        for (std::size_t d = 0; d < n_dims; ++d) {
            const unsigned upper = (corner >> d) & 1;
            vertex[d] = places[d].cell + upper;
            weight *= upper != 0 ? places[d].fraction : 1 - places[d].fraction;
        }
        const float* entry = table + entry_of(grid, level, {vertex, n_dims}) * grid.n_features;
        for (int f = 0; f < grid.n_features; ++f) features[f] += weight * entry[f];
    }
}

}  // namespace

template <class T>
void encode_grid(const Grid& grid, std::span<const float> params, float max_level, std::span<const float> position,
                 T* features) {
    const auto n_levels = static_cast<int>(grid.levels.size());
    std::fill_n(features, n_levels * grid.n_features, T(0));
    for (int level = 0; level < n_levels; ++level) {
        if (static_cast<float>(level) >= max_level * static_cast<float>(n_levels) + 0.001F) break;
        add_level(grid, grid.levels[level], params.data() + grid.param_offset, position,
                  features + level * grid.n_features);
    }
}

template void encode_grid(const Grid&, std::span<const float>, float, std::span<const float>, float*);
template void encode_grid(const Grid&, std::span<const float>, float, std::span<const float>, double*);

}  // namespace kiln::detail::reference
