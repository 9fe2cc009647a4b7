#pragma once

#include "prelude.cuh"

namespace kiln::device::ptx {

inline char* shared_memory() {
    return emulator::current->shared;
}

inline u32 shared_address(const void* pointer) {
    return static_cast<u32>(static_cast<const char*>(pointer) - shared_memory());
}

inline u32 base_address(const void* pointer) {
    return shared_address(pointer);
}

template <class T>
T unknown(T value) {
    return value;
}

template <class T>
T load_constant(const T* pointer) {
    if (reinterpret_cast<u64>(pointer) % alignof(T) != 0) __builtin_trap();
    return *pointer;
}

template <class Pair>
void store_streaming(Pair* pointer, Pair pair) {
    if (reinterpret_cast<u64>(pointer) % sizeof(Pair) != 0) __builtin_trap();
    *pointer = pair;
}

template <int Count>
void ldmatrix(HalfPair* pairs, u32 row) {
    emulator::current->ldmatrix(pairs, Count, shared_memory() + row);
}

inline void ldmatrix_transposed(HalfPair* pairs, u32 row) {
    emulator::current->ldmatrix_transposed(pairs, shared_memory() + row);
}

inline void stmatrix(u32 row, const HalfPair* pairs) {
    emulator::current->stmatrix(shared_memory() + row, pairs);
}

template <int Threads>
void sync_some(int barrier) {
    emulator::current->sync_some(barrier, Threads);
}

inline void prefetch(const void* /*global*/) {}
inline void prefetch_near(const void* /*global*/) {}

inline void copy_async(void* shared, const void* global) {
    if constexpr (TCNN_MIN_GPU_ARCH >= 80) {
        emulator::current->copy_async(shared, global);
    } else {
        memcpy(shared, global, 16);
    }
}

inline void commit_copies() {
    emulator::current->commit_copies();
}

template <int Pending>
void wait_for_copies() {
    emulator::current->wait_for_copies(Pending);
}

inline int load_guarded(const int* pointer) {
    return load_constant(pointer);
}

}  // namespace kiln::device::ptx
