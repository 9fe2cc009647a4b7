// A block's threads as fibers on one host thread, with its barriers.
#pragma once

#include "emulator/device/thread.hpp"
#include "emulator/stack_switch.hpp"

#include <boost/context/fiber.hpp>

#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace kiln::emulator {

constexpr int kWarp = 32;

struct Barrier {
    int members = 0;
    int arrived = 0;
    unsigned generation = 0;
};

/// An mbarrier: arriving does not block, and waiting does not arrive.
struct SplitBarrier : Barrier {
    std::function<void()> landing = {};  ///< A bulk copy, which the first thread to be through the wait performs.
};

/// What each lane of a warp brought to a collective instruction.
using Offers = std::array<std::array<std::byte, 32>, kWarp>;

class Block;

/// A thread's scheduling. Its instructions are in `Lane`.
class Fiber : public Thread {
public:
    void sync_block() override;
    void sync_some(int barrier, int threads) override;
    void sync_warp() override;
    [[nodiscard]] int lane() const override { return number_ % kWarp; }

    void barrier_init(const void* barrier, int arrivals) override;
    void barrier_arrive(const void* barrier) override;
    void barrier_wait(const void* barrier, unsigned parity) override;

protected:
    void sync_warpgroup();
    [[nodiscard]] int warp_in_group() const { return number_ / kWarp % 4; }
    SplitBarrier& split_barrier(const void* address);

    /// Waits until every lane of the warp has offered its bytes.
    const Offers& exchange(const void* offer, std::size_t bytes);

    /// Ends the launch with an error, unless `condition` holds.
    void require(bool condition, const char* complaint);

    [[nodiscard]] std::size_t shared_bytes() const;

    /// Called when the kernel returns.
    virtual void retire() = 0;

private:
    friend class Block;

    void start(const Entry& entry, void** arguments);
    void resume();
    void wait_at(Barrier& barrier);
    void wait_for(const Barrier& barrier, unsigned generation);
    [[nodiscard]] bool can_run() const;

    Block* block_ = nullptr;
    int number_ = 0;
    boost::context::fiber context_;
    boost::context::fiber scheduler_;
    StackSwitch to_fiber_;
    StackSwitch to_scheduler_;
    const Barrier* waiting_at_ = nullptr;
    unsigned waiting_for_ = 0;
    unsigned exchanges_ = 0;
};

class Block {
public:
    Block(Index grid_size, Index block_size, Index block_index, std::size_t shared_bytes);
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block();

    /// Runs each warp as far ahead of the others as barriers let it, so that a missing one shows.
    /// Throws on a deadlock or a misused instruction.
    void run(const Entry& entry, void** arguments);

private:
    friend class Fiber;

    struct Warp {
        Barrier barrier;
        std::array<Offers, 2> offers = {};  ///< Two, as a lane can be one instruction ahead of the others.
    };

    bool run_warp(const Entry& entry, std::size_t warp);

    std::shared_ptr<void> shared_;
    std::size_t shared_bytes_;
    bool backwards_;
    bool abandoned_ = false;
    Barrier barrier_;
    std::array<Barrier, 16> numbered_barriers_;
    std::vector<Warp> warps_;
    std::vector<Barrier> warpgroups_;
    std::map<const void*, SplitBarrier> split_barriers_;
    std::string complaint_;
    std::vector<std::unique_ptr<Fiber>> threads_;
};

std::unique_ptr<Fiber> make_lane();

}  // namespace kiln::emulator
