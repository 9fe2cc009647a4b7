#pragma once

#include <cstddef>
#include <memory>

namespace kiln::emulator {

/// Memory that starts out as NaN in either precision, and ends within 16 bytes of pages that fault when touched.
std::shared_ptr<void> allocate_guarded(std::size_t bytes);

}  // namespace kiln::emulator
