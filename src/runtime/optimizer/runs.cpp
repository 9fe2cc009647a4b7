#include "runtime/optimizer/runs.hpp"

#include "base/integers.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

bool takes_wide_accesses(const float* vector) {
    return reinterpret_cast<std::uintptr_t>(vector) % (opt::kWide * sizeof(float)) == 0;
}

}  // namespace

std::vector<opt::Run> runs_of(const Spec& spec, const OptimizerTargets& targets, ParamRange slice,
                              std::span<const TrainedRange> ranges) {
    const std::int64_t matrix_end = n_matrix_params(spec);
    const bool is_aligned = takes_wide_accesses(targets.params) && takes_wide_accesses(targets.gradients) &&
                            takes_wide_accesses(targets.inference_params);
    std::vector<opt::Run> runs;
    for (std::int64_t first = slice.first; first < slice.end;) {
        const TrainedRange& range = range_holding(ranges, first);
        if (range.outputs == 0) {
            first = range.end;
            continue;
        }
        opt::Run run{.first_item = runs.empty() ? 0 : runs.back().end_item,
                     .first_param = first,
                     .outputs = range.outputs,
                     .is_matrix = first < matrix_end};
        std::int64_t end = std::min(range.end, slice.end);
        const auto stop_at = [&](std::int64_t boundary) {
            if (boundary > first) end = std::min(end, boundary);
        };
        stop_at(matrix_end);
        for (const TableMirror& mirror : targets.mirrors) {
            stop_at(mirror.first_param);
            stop_at(mirror.first_param + mirror.n_params);
            if (mirror.first_param <= first && first < mirror.first_param + mirror.n_params) {
                run.mirror = mirror.copy;
                run.mirror_origin = mirror.first_param;
            }
        }
        stop_at(round_up(first, opt::kWide));
        run.is_wide = is_aligned && end - first >= opt::kWide;
        const int width = run.is_wide ? opt::kWide : 1;
        const std::int64_t items = (end - first) / width;
        run.end_item = run.first_item + items;
        runs.push_back(run);
        first += items * width;
    }
    return runs;
}

}  // namespace kiln::detail
