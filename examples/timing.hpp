#pragma once

#include <kiln/kiln.hpp>

#include <algorithm>
#include <functional>
#include <vector>

/// The time that the device takes for a frame.
inline double median_milliseconds(const kiln::Engine& engine, const std::function<void()>& render) {
    std::vector<double> seconds(11);
    for (double& frame : seconds) frame = engine.time(render);
    std::ranges::sort(seconds);
    return 1e3 * seconds[seconds.size() / 2];
}
