#pragma once

#include <kiln/kiln.hpp>

#include <algorithm>
#include <array>

constexpr int kSets = 4;

/// As `kiln bench` times a call, which is given the number of a set of rows.
template <class Call>
double microseconds(const kiln::Engine& engine, const Call& call) {
    constexpr int kCalls = 20;
    const auto run = [&] {
        for (int i = 0; i < kCalls; ++i) call(i % kSets);
    };
    run();
    std::array<double, 7> seconds = {};
    for (double& elapsed : seconds) elapsed = engine.time(run);
    std::ranges::sort(seconds);
    return seconds[3] / kCalls * 1e6;
}
