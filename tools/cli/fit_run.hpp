// One run of kiln fit, from its first weights to its files.
#pragma once

#include "console.hpp"
#include "fit_plan.hpp"
#include "interrupts.hpp"
#include "quality.hpp"

#include <optional>

namespace kiln::cli {

/// What all the runs share.
struct FitJob {
    const Flags& flags;
    const FitArguments& arguments;
    const std::optional<Image>& image;
    Dataset& data;
    Split split;
    std::optional<Split> probed;  ///< The rows on which curves follow the error, if they do.
    Device device;
    Interrupts interrupts = {};
};

/// Returns the run's report. One that fails throws, and writes nothing.
Json carry_out(const FitJob& job, const FitRun& run);

}  // namespace kiln::cli
