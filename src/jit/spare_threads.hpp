#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <system_error>
#include <thread>
#include <vector>

namespace kiln::detail::jit {

/// Lends a thread for each core but one, however many callers there are.
class SpareThreads {
public:
    /// Calls `work`, which must not throw, with each number below `count`. The caller's thread takes part.
    void for_each(std::size_t count, const std::function<void(std::size_t)>& work) {
        std::atomic<std::size_t> next = 0;
        const auto work_through = [&] {
            for (std::size_t number = next++; number < count; number = next++) work(number);
        };
        std::vector<std::thread> threads;
        threads.reserve(count);
        while (threads.size() + 1 < count && borrow()) {
            try {
                threads.emplace_back([&] {
                    work_through();
                    ++spare_;
                });
            } catch (const std::system_error&) {  // The process may have no more.
                ++spare_;
                break;
            }
        }
        work_through();
        for (std::thread& thread : threads) thread.join();
    }

private:
    bool borrow() {
        int spare = spare_;
        while (spare > 0 && !spare_.compare_exchange_weak(spare, spare - 1)) {
        }
        return spare > 0;
    }

    std::atomic<int> spare_ = static_cast<int>(std::thread::hardware_concurrency()) - 1;
};

}  // namespace kiln::detail::jit
