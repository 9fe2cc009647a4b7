// The engine that the shared flags ask for.
#pragma once

#include "commands.hpp"

namespace kiln::cli {

struct Device {
    Engine engine;
    bool is_cpu = false;
};

/// Opens the device. If `auto` finds no GPU it takes the CPU, and says so.
Device open_device(const Flags& flags);

/// For work that needs no device, such as compiling for a named architecture. Leaves CUDA untouched.
Engine unopened_engine(const Flags& flags);

/// The same, for work that compiles too much to announce each unit.
Engine quiet_engine(const Flags& flags);

/// For a command that has nothing to do without a target: `--arch` if `arch_named`, else the GPU.
Engine engine_with_target(const Flags& flags, bool arch_named);

}  // namespace kiln::cli
