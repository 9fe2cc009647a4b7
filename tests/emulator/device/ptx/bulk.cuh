#pragma once

#include "ptx/memory.cuh"

namespace kiln::device::ptx {

inline void barrier_init(u64* barrier, int arrivals) {
    emulator::current->barrier_init(barrier, arrivals);
}
inline void publish_barriers() {}
inline void barrier_arrive(u64* barrier) {
    emulator::current->barrier_arrive(barrier);
}
inline void barrier_wait(u64* barrier, u32 phase) {
    emulator::current->barrier_wait(barrier, phase % 2);
}

inline void copy_bulk(void* shared, const void* global, int bytes, u64* barrier) {
    emulator::current->copy_bulk(shared, global, bytes, barrier);
}

}  // namespace kiln::device::ptx
