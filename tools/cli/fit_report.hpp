// The reports of kiln fit's runs, as people read them: tables and a plot.
#pragma once

#include "console.hpp"
#include "fit_plan.hpp"

#include <span>
#include <string>

namespace kiln::cli {

/// A row for each run. With several seeds, a second table has a row for each variant.
std::string format_fits(const FitArguments& arguments, std::span<const FitRun> runs, const Json& results);

/// Error against the time of training, as SVG.
std::string plot_fits(const FitArguments& arguments, std::span<const FitRun> runs, const Json& results);

}  // namespace kiln::cli
