// What an encoding asks of the compiler and of the register file.
#pragma once

#include "ops/encoding.hpp"
#include "stages/subgraph.hpp"

namespace kiln::detail {

// With `gathered`, an earlier launch looks up the grids that stand alone.

/// Whether its loops can be unrolled and still compile quickly. Only then can it feed a network from registers.
bool is_unrollable(const Encoding& encoding, bool gathered);

/// An estimate of the registers it needs while it runs, beyond its results.
int working_registers(const Encoding& encoding, bool gathered);

/// Whether a grid has so few lookups that they wait for instructions, and not for memory.
bool is_light_grid(const Encoding& grid);

/// Whether it is a graph that takes a direction, as a radiance field is. Its rows then most likely come along rays.
bool is_for_rays(const Subgraph& subgraph);

}  // namespace kiln::detail
