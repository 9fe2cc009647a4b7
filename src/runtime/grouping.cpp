#include "runtime/grouping.hpp"

#include "base/integers.hpp"
#include "stages/unit.hpp"

namespace kiln::detail {

Grouping::Grouping(const Processor& processor, const Housekeeping& housekeeping, const Kernels& kernels)
    : processor_(processor),
      housekeeping_(housekeeping),
      count_(kernels.at(kCountRowsKernel).function),
      list_(kernels.at(kListRowsKernel).function) {}

void Grouping::run(device::GroupArgs args, Stream stream) const {
    housekeeping_.clear({reinterpret_cast<float*>(args.directory.words), args.directory.n_counters()}, stream);
    void* arguments = &args;
    for (const cuda::Function function : {count_, list_}) {
        processor_.launch(function,
                          {.grid = {static_cast<unsigned>(divide_up(args.rows, device::kGroupRows)), 1, 1},
                           .block = {device::kGroupThreads, 1, 1},
                           .shared_bytes = function == count_ ? unsigned{device::kGroupSharedBytes} : 0,
                           .stream = stream,
                           .awaits_previous_launch = processor_.architecture().overlapped_launches},
                          &arguments);
    }
}

}  // namespace kiln::detail
