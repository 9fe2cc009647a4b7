#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

namespace kiln::test {

/// Ends a run of the `gpu` suite with the status that CTest reports as skipped.
[[noreturn]] inline void skip_run(const std::string& reason) {
    std::printf("skipped: %s\n", reason.c_str());
    std::fflush(stdout);
    std::_Exit(77);
}

}  // namespace kiln::test
