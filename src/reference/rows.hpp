// Reading and writing the rows of views in host memory, and sharing them among threads.
#pragma once

#include <kiln/view.hpp>

#include "base/half.hpp"

#include <algorithm>
#include <cstdint>
#include <future>
#include <thread>
#include <vector>

namespace kiln::detail::reference {

inline float load(const ConstView& view, std::int64_t row, std::int64_t col) {
    const std::int64_t at = row * view.row_stride + col * view.col_stride;
    if (view.type == DType::fp32) return static_cast<const float*>(view.data)[at];
    const std::uint16_t bits = static_cast<const std::uint16_t*>(view.data)[at];
    return view.type == DType::fp16 ? from_half(bits) : from_bfloat(bits);
}

inline void store(const View& view, std::int64_t row, std::int64_t col, float value) {
    const std::int64_t at = row * view.row_stride + col * view.col_stride;
    if (view.type == DType::fp32) {
        static_cast<float*>(view.data)[at] = value;
    } else {
        static_cast<std::uint16_t*>(view.data)[at] = view.type == DType::fp16 ? to_half(value) : to_bfloat(value);
    }
}

/// Rows that a thread takes at a time. A call with no more than these starts no thread.
inline constexpr std::int64_t kTaskRows = 256;

/// At least one.
inline int threads_for(std::int64_t tasks) {
    if (tasks <= 1) return 1;  // Asking how many threads there are costs more than a small task.
    return static_cast<int>(std::clamp<std::int64_t>(std::thread::hardware_concurrency(), 1, tasks));
}

/// Calls `work(thread, task)` for every task. Each goes to a fixed thread, so that sums repeat from run to run.
template <class Work>
void share_tasks(std::int64_t tasks, int threads, const Work& work) {
    const auto run = [&](int thread) {
        for (std::int64_t task = thread; task < tasks; task += threads) work(thread, task);
    };
    // Futures carry a thread's exception back, and wait for it when this function unwinds.
    std::vector<std::future<void>> others;
    for (int thread = 1; thread < threads && thread < tasks; ++thread) {
        others.push_back(std::async(std::launch::async, run, thread));
    }
    run(0);
    for (std::future<void>& other : others) other.get();
}

}  // namespace kiln::detail::reference
