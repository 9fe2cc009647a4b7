// One emulated GPU thread, as the host-compiled kernels see it. It includes nothing, to keep them quick to compile.
#pragma once

namespace kiln::emulator {

struct Index {
    unsigned x = 0;
    unsigned y = 0;
    unsigned z = 0;
};

/// Registers of sums: fp32, or fp16 two to a register.
struct Sums {
    void* data;
    bool is_half;
    bool of_bfloats;  ///< The format of the operands.
};

class Thread {
public:
    Index thread_index;
    Index block_index;
    Index block_size;
    Index grid_size;
    char* shared = nullptr;

    virtual ~Thread() = default;

    virtual void sync_block() = 0;
    virtual void sync_some(int barrier, int threads) = 0;
    virtual void sync_warp() = 0;
    [[nodiscard]] virtual int lane() const = 0;
    virtual unsigned shuffle(unsigned value, int source_lane) = 0;
    virtual unsigned ballot(bool vote) = 0;
    virtual unsigned largest(unsigned value) = 0;
    virtual int total(int value) = 0;

    [[nodiscard]] virtual float widen(unsigned short bits, bool is_bfloat) const = 0;
    [[nodiscard]] virtual unsigned short narrow(float value, bool is_bfloat) const = 0;

    virtual void ldmatrix(void* registers, int count, const void* row) = 0;
    virtual void ldmatrix_transposed(void* registers, const void* row) = 0;
    virtual void stmatrix(void* row, const void* registers) = 0;
    virtual void mma(Sums sums, int depth, const void* a, const void* b) = 0;

    virtual void copy_async(void* to, const void* from) = 0;
    virtual void commit_copies() = 0;
    virtual void wait_for_copies(int pending) = 0;

    virtual void barrier_init(const void* barrier, int arrivals) = 0;
    virtual void barrier_arrive(const void* barrier) = 0;
    virtual void barrier_wait(const void* barrier, unsigned parity) = 0;
    virtual void copy_bulk(void* to, const void* from, int bytes, const void* barrier) = 0;

    virtual void fence_proxy_async() = 0;
    virtual void wgmma_fence() = 0;
    virtual void wgmma(Sums sums, int columns, bool add, const void* a, unsigned long long descriptor) = 0;
    virtual void wgmma_shared(Sums sums, int columns, unsigned long long left, unsigned long long right) = 0;
    virtual void wgmma_commit() = 0;
    virtual void wgmma_wait(int pending) = 0;
};

/// What a host-compiled unit exports for each kernel, under the name `emulated_NAME`.
struct Entry {
    void (*run)(void** arguments);
    Thread** current;  ///< The scheduler keeps this pointing at the running thread.
    int parameter_count;
    const int* parameter_bytes;
};

}  // namespace kiln::emulator
