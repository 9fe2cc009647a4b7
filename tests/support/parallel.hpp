#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <functional>
#include <string>
#include <thread>
#include <vector>

namespace kiln::test {

/// Runs `body(0)` to `body(count - 1)` on every core, for tests that spend their time compiling.
inline void in_parallel(std::size_t count, const std::function<void(std::size_t)>& body) {
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
        for (std::size_t i = next++; i < count; i = next++) {
            try {
                body(i);
            } catch (const std::exception& error) {
                FAIL_CHECK("case ", i, " threw: ", std::string(error.what()));
            }
        }
    };
#ifdef __MINGW32__
    work();  // mingw frees a thread's variables before it destroys them, and doctest has such variables.
#else
    std::vector<std::jthread> workers(std::max(1U, std::thread::hardware_concurrency()));
    for (std::jthread& worker : workers) worker = std::jthread(work);
#endif
}

}  // namespace kiln::test
