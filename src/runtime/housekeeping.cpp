#include "runtime/housekeeping.hpp"

#include "base/integers.hpp"
#include "ops/initial_params.hpp"
#include "stages/unit.hpp"

#include <algorithm>

namespace kiln::detail {

Housekeeping::Housekeeping(const Processor& processor, const Kernels& kernels)
    : processor_(processor),
      pack_(kernels.at(kPackKernel).function),
      clear_(kernels.at(kClearKernel).function),
      randomize_(kernels.at(kRandomizeKernel).function),
      empty_queue_(kernels.at(kEmptyQueueKernel).function) {}

void Housekeeping::pack(device::PackArgs args, int pieces, int n_instances, Stream stream) const {
    constexpr int kMostRows = 1 << 15;
    const int blocks = pieces + divide_up(args.hand_over.count, device::kHandOverPiece);
    for (; blocks != 0 && args.first_instance < n_instances; args.first_instance += kMostRows)
        launch(pack_, blocks, &args, stream, std::min(kMostRows, n_instances - args.first_instance));
}

void Housekeeping::clear(device::ClearArgs args, Stream stream) const {
    launch(clear_, divide_up<std::int64_t>((args.count - args.overwritten.size()) / 4, device::kPackThreads), &args,
           stream);
}

void Housekeeping::empty_queue(device::EmptyQueueArgs args, Stream stream) const {
    launch(empty_queue_, 1, &args, stream);
}

void Housekeeping::initialize_grids(const Spec& spec, float* params, std::uint64_t seed, Stream stream) const {
    for (const Encoding* encoding : grids_of(spec)) {
        const Grid& grid = std::get<Grid>(encoding->kind);
        device::RandomizeArgs args{.values = params + grid.param_offset,
                                   .count = grid.n_params,
                                   .seed = seed,
                                   .first_draw = grid.param_offset,
                                   .stride = initial_grid_stride(grid),
                                   .bound = grid.initial_bound,
                                   .center = grid.initial_center};
        launch(randomize_, divide_up<std::int64_t>(args.stride, device::kPackThreads), &args, stream);
    }
}

void Housekeeping::launch(cuda::Function function, std::int64_t blocks, void* arguments, Stream stream,
                          int rows) const {
    const auto grid =
        static_cast<unsigned>(std::clamp<std::int64_t>(blocks, 1, divide_up(8 * processor_.sm_count(), rows)));
    processor_.launch(function,
                      {.grid = {grid, static_cast<unsigned>(rows), 1},
                       .block = {device::kPackThreads, 1, 1},
                       .shared_bytes = function == pack_ ? unsigned{device::kPackSharedBytes} : 0,
                       .stream = stream,
                       .awaits_previous_launch = processor_.architecture().overlapped_launches},
                      &arguments);
}

}  // namespace kiln::detail
