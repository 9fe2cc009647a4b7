// What an encoding asks of the compiler and of the register file.
#pragma once

#include "ops/encoding.hpp"

namespace kiln::detail {

// With `gathered`, an earlier launch looks up the grids that stand alone.

/// Whether its loops can be unrolled and still compile quickly. Only then can it feed a network from registers.
bool is_unrollable(const Encoding& encoding, bool gathered);

/// An estimate of the registers it needs while it runs, beyond its results.
int working_registers(const Encoding& encoding, bool gathered);

}  // namespace kiln::detail
