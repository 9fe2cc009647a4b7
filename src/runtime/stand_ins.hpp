// Code that was made for another architecture, for a GPU whose own can be neither found nor compiled.
#pragma once

#include "cuda/device.hpp"
#include "jit/compiler.hpp"
#include "stages/architecture.hpp"

#include <functional>
#include <string>
#include <vector>

namespace kiln::detail {

/// Units that come from one plan, and so must all be of one architecture.
struct Code {
    std::vector<jit::Request> requests;
    int shared_bytes = 0;  ///< The most that a block of theirs is launched with.
};

using CodeFor = std::function<Code(const Architecture&)>;

struct Choice {
    Architecture architecture;
    jit::Request::Advice advice = {};  ///< For its requests: why no other architecture's code served.
};

/// The GPU's own architecture, unless `own` is not at hand and another's code is stored, runs here and fits. Cubins
/// come before PTX, and later architectures before earlier ones. The compiler must outlive the advice.
Choice choose_architecture(const jit::Compiler& compiler, const cuda::Properties& gpu, const Code& own, CodeFor others);

}  // namespace kiln::detail
