#include "emulator/block.hpp"

#include "base/fail.hpp"
#include "emulator/guarded_memory.hpp"

#include <boost/context/pooled_fixedsize_stack.hpp>

#include <algorithm>
#include <cstring>

namespace kiln::emulator {
namespace {

constexpr int kWarpgroup = 128;

/// Unwinds a thread whose block has failed.
struct Abandoned {};

void arrive(Barrier& barrier) {
    if (++barrier.arrived < barrier.members) return;
    barrier.arrived = 0;
    ++barrier.generation;
}

}  // namespace

void Fiber::sync_block() {
    wait_at(block_->barrier_);
}

void Fiber::sync_some(int barrier, int threads) {
    require(barrier > 0 && barrier < 16, "a barrier's number is out of range");
    block_->numbered_barriers_[barrier].members = threads;
    wait_at(block_->numbered_barriers_[barrier]);
}

void Fiber::sync_warp() {
    wait_at(block_->warps_[number_ / kWarp].barrier);
}

void Fiber::sync_warpgroup() {
    wait_at(block_->warpgroups_[number_ / kWarpgroup]);
}

const Offers& Fiber::exchange(const void* offer, std::size_t bytes) {
    Offers& offers = block_->warps_[number_ / kWarp].offers[exchanges_++ % 2];
    std::memcpy(offers[lane()].data(), offer, bytes);
    sync_warp();
    return offers;
}

void Fiber::require(bool condition, const char* complaint) {
    if (condition) return;
    block_->complaint_ = complaint;
    Barrier never{.members = 2};
    wait_at(never);
}

std::size_t Fiber::shared_bytes() const {
    return block_->shared_bytes_;
}

SplitBarrier& Fiber::split_barrier(const void* address) {
    require(block_->split_barriers_.contains(address), "an mbarrier was used before it was initialised");
    return block_->split_barriers_[address];
}

void Fiber::barrier_init(const void* barrier, int arrivals) {
    require(static_cast<const char*>(barrier) + 8 <= shared + shared_bytes(), "an mbarrier outside shared memory");
    block_->split_barriers_[barrier] = {{.members = arrivals}};
}

void Fiber::barrier_arrive(const void* barrier) {
    arrive(split_barrier(barrier));
}

void Fiber::barrier_wait(const void* address, unsigned parity) {
    SplitBarrier& barrier = split_barrier(address);
    if (barrier.generation % 2 == parity) wait_for(barrier, barrier.generation + 1);
    if (barrier.landing) std::exchange(barrier.landing, {})();
}

void Fiber::start(const Entry& entry, void** arguments) {
    static boost::context::pooled_fixedsize_stack stacks(std::size_t{256} << 10);
    const auto body = [this, &entry, arguments](boost::context::fiber&& scheduler) {
        to_scheduler_.arrive();
        scheduler_ = std::move(scheduler);
        try {
            if (block_->abandoned_) throw Abandoned();
            entry.run(arguments);
            retire();
        } catch (const Abandoned&) {
            // The launch has reported why.
        }
        to_scheduler_.leave_for_good();
        return std::move(scheduler_);
    };
    const boost::context::stack_context stack = stacks.allocate();
    to_fiber_.aim_at_new_stack(stack.sp, stack.size);
    context_ = boost::context::fiber(std::allocator_arg, boost::context::preallocated(stack.sp, stack.size, stack),
                                     boost::context::pooled_fixedsize_stack(stacks), body);
}

void Fiber::resume() {
    to_fiber_.leave();
    context_ = std::move(context_).resume();
    to_fiber_.arrive();
}

void Fiber::wait_at(Barrier& barrier) {
    const unsigned next = barrier.generation + 1;
    arrive(barrier);
    wait_for(barrier, next);
}

void Fiber::wait_for(const Barrier& barrier, unsigned generation) {
    waiting_at_ = &barrier;
    waiting_for_ = generation;
    to_scheduler_.leave();
    scheduler_ = std::move(scheduler_).resume();
    to_scheduler_.arrive();
    if (block_->abandoned_) throw Abandoned();
    waiting_at_ = nullptr;
}

bool Fiber::can_run() const {
    return context_ && (waiting_at_ == nullptr || waiting_at_->generation == waiting_for_);
}

Block::Block(Index grid_size, Index block_size, Index block_index, std::size_t shared_bytes)
    : shared_(allocate_guarded(shared_bytes)), shared_bytes_(shared_bytes), backwards_(block_index.x % 2 != 0) {
    const auto count = static_cast<int>(block_size.x * block_size.y * block_size.z);
    barrier_.members = count;
    warps_.resize((count + kWarp - 1) / kWarp);
    warpgroups_.resize((count + kWarpgroup - 1) / kWarpgroup, {.members = kWarpgroup});
    for (int number = 0; number < count; ++number) {
        const auto flat = static_cast<unsigned>(number);
        Fiber& thread = *threads_.emplace_back(make_lane());
        thread.thread_index = {flat % block_size.x, flat / block_size.x % block_size.y,
                               flat / block_size.x / block_size.y};
        thread.block_index = block_index;
        thread.block_size = block_size;
        thread.grid_size = grid_size;
        thread.shared = static_cast<char*>(shared_.get());
        thread.block_ = this;
        thread.number_ = number;
        ++warps_[number / kWarp].barrier.members;
    }
}

// Boost would unwind them too, but by a switch of stacks that a sanitizer cannot be told of.
Block::~Block() {
    abandoned_ = true;
    for (const auto& thread : threads_) {
        if (thread->context_) thread->resume();
    }
}

void Block::run(const Entry& entry, void** arguments) {
    for (const auto& thread : threads_) thread->start(entry, arguments);
    for (bool progress = true; progress;) {
        progress = false;
        for (std::size_t i = 0; i < warps_.size(); ++i) {
            while (run_warp(entry, backwards_ ? warps_.size() - 1 - i : i)) progress = true;
        }
    }
    if (std::ranges::any_of(threads_, [](const auto& thread) { return static_cast<bool>(thread->context_); })) {
        detail::fail(ErrorKind::device, "emulator: threads wait at a barrier that others never reach");
    }
    if (std::ranges::any_of(split_barriers_, [](const auto& pair) { return pair.second.landing != nullptr; })) {
        detail::fail(ErrorKind::device, "emulator: a block ended with a bulk copy in flight");
    }
}

bool Block::run_warp(const Entry& entry, std::size_t warp) {
    bool progress = false;
    const std::size_t lanes = warps_[warp].barrier.members;
    for (std::size_t i = 0; i < lanes; ++i) {
        Fiber& thread = *threads_[warp * kWarp + (backwards_ ? lanes - 1 - i : i)];
        if (!thread.can_run()) continue;
        *entry.current = &thread;
        thread.resume();
        if (!complaint_.empty()) detail::fail(ErrorKind::device, "emulator: {}", complaint_);
        progress = true;
    }
    return progress;
}

}  // namespace kiln::emulator
