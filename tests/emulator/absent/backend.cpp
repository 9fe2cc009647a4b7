// Lets test programs link on Windows, to run their cases for the CPU. A case that does reach the emulator fails.
#include "base/fail.hpp"
#include "emulator/emulator.hpp"

namespace kiln::emulator {

// NOLINTNEXTLINE(performance-unnecessary-value-param): the real one keeps the fault.
std::unique_ptr<detail::Backend> make_backend(const detail::Architecture& /*architecture*/,
                                              std::optional<Fault> /*fault*/) {
    detail::fail(ErrorKind::unavailable, "the emulator does not run on Windows");
}

}  // namespace kiln::emulator
