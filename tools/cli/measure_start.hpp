// Times the way from a parsed config to the first results, with an empty cache and then with a full one.
#pragma once

#include "workloads.hpp"

namespace kiln::cli {

/// In milliseconds. Training follows inference, so it leaves out making the model, unless it is the only pass.
struct StartUp {
    double inference = 0;
    double training = 0;
};

struct StartUps {
    StartUp cold;
    StartUp warm;
};

/// `engine` keeps the device open, and holds the data. The timed engines are new, with `options` and a cache of their
/// own.
StartUps measure_start_up(const Engine& engine, EngineOptions options, const Workload& workload, const Passes& passes,
                          std::int64_t rows);

}  // namespace kiln::cli
