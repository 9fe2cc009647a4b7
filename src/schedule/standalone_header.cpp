#include "schedule/standalone_header.hpp"

#include "base/digest.hpp"
#include "base/replaced.hpp"
#include "stages/unit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace kiln::detail {
namespace {

/// Each model names its own precision, so the one that is defined here counts for nothing.
constexpr std::string_view kPrologue =
    R"(// The model "{name}", with {inputs} inputs and {outputs} outputs, as CUDA device functions. They are at the end of this file.
// `kiln header` wrote it, for nvcc or NVRTC with -std=c++20. Write it again when the config or kiln changes.
#pragma once

#ifndef KILN_IN_USER_KERNEL
#define KILN_IN_USER_KERNEL
#define KILN_HALF_PRECISION 1
#define KILN_BFLOAT16 0
#ifdef __CUDA_ARCH__
#define KILN_MIN_GPU_ARCH (__CUDA_ARCH__ / 10)
#else
#define KILN_MIN_GPU_ARCH 80
#endif
#endif

#if KILN_MIN_GPU_ARCH < {oldest}
#error "the model {name} needs sm_{oldest} or later"
#endif
)";

/// Appends a device header after those that it includes, unless it is there already.
void append_header(std::string_view name, std::set<std::string_view>& appended, std::string& source) {
    constexpr std::string_view kInclude = "#include \"";
    const DeviceHeader& header = *std::ranges::find(device_headers(), name, &DeviceHeader::name);
    if (!appended.insert(header.name).second) return;
    std::string own;
    for (std::string_view rest = header.text; !rest.empty();) {
        const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
        rest.remove_prefix(line.size());
        if (line.starts_with(kInclude)) {
            append_header(line.substr(kInclude.size(), line.rfind('"') - kInclude.size()), appended, source);
        } else if (!line.starts_with("#pragma once")) {
            own += line;
        }
    }
    // The program may have tiny-cuda-nn's own macros.
    source += fmt::format("\n#ifndef KILN_FILE_{0}\n#define KILN_FILE_{0}\n{1}#endif\n", digest(own).substr(0, 16),
                          replaced(own, "TCNN_", "KILN_"));
}

}  // namespace

std::string standalone_header(const EmbeddedModel& model) {
    std::string source = fmt::format(kPrologue, fmt::arg("name", model.name), fmt::arg("inputs", model.graph.n_inputs),
                                     fmt::arg("outputs", model.graph.n_outputs),
                                     fmt::arg("oldest", model.graph.precision == Precision::bf16 ? 80 : 75));
    const auto [includes, functions] = model_source(model);
    std::set<std::string_view> appended;
    for (const std::string& name : includes) append_header(name, appended, source);
    return source + functions;
}

}  // namespace kiln::detail
