// Times one workload, and verifies what the timed calls computed.
#pragma once

#include "workloads.hpp"

#include <cstdint>
#include <span>
#include <vector>

namespace kiln::cli {

struct Timing {
    std::int64_t rows = 0;
    double microseconds = 0;  ///< A call.
    double error = 0;         ///< Relative to the cpu device, on a sample of rows.
};

struct Measurement {
    double tolerance = 0;  ///< For each timing's error.
    std::size_t scratch_bytes = 0;
    std::vector<Timing> timings;
};

Measurement measure_inference(const Engine& engine, const Workload& workload, std::span<const std::int64_t> row_counts,
                              std::uint32_t seed);

struct StepTiming {
    double microseconds = 0;  ///< A whole step.
    double first_loss = 0;    ///< As the cpu device finds it on a sample of one batch, before and after the steps.
    double last_loss = 0;
    std::int64_t skipped_steps = 0;
    std::size_t scratch_bytes = 0;
};

/// The comparison of `kiln check` for a step that comes nearest to its tolerance, with its `name`, `error` and
/// `tolerance`. Null if the config has no such check.
Json worst_gradient(const Engine& engine, const Config& config, std::uint32_t seed);

StepTiming measure_training(const Engine& engine, const Workload& workload, std::int64_t rows, std::uint32_t seed);

}  // namespace kiln::cli
