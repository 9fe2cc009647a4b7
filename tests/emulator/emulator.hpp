// Runs the generated source on the CPU: the host compiler builds it, with only kernels/ptx/ and the built-ins replaced.
#pragma once

#include "runtime/backend.hpp"

#include <memory>
#include <optional>
#include <string>

namespace kiln::emulator {

/// A fault to plant in a device header, to show that the tests would notice it.
struct Fault {
    std::string header;
    std::string right;
    std::string wrong;
};

/// A GPU of two multiprocessors that each hold one block.
std::unique_ptr<detail::Backend> make_backend(const detail::Architecture& architecture,
                                              std::optional<Fault> fault = {});

}  // namespace kiln::emulator
