// The copy engine of sm_90, and the barriers in shared memory on which it reports.
#pragma once

#include "ptx/memory.cuh"

namespace kiln::device::ptx {

KILN_DEVICE void barrier_init(u64* barrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals) : "memory");
}

/// Lets the copy engine see barriers that this thread has initialised.
KILN_DEVICE void publish_barriers() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

KILN_DEVICE void barrier_arrive(u64* barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}

/// Waits for the end of a phase, counted from 0. It must be the current phase or the one before.
KILN_DEVICE void barrier_wait(u64* barrier, u32 phase) {
    asm volatile(
        "{ .reg .pred over; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1; @!over bra AGAIN; }" ::"r"(
            shared_address(barrier)),
        "r"(phase % 2)
        : "memory");
}

/// Starts a copy, which counts as one arrival at the barrier once its bytes have landed.
KILN_DEVICE void copy_bulk(void* shared, const void* global, int bytes, u64* barrier) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
            shared_address(shared)),
        "l"(global), "r"(bytes), "r"(shared_address(barrier))
        : "memory");
}

}  // namespace kiln::device::ptx
