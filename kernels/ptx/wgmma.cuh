// Four warps' asynchronous MMA on sm_90a: 64 x N sums (+)= 64 x 16 activations * 16 x N weights in shared memory.
#pragma once

#include "ptx/convert.cuh"

// What PTX calls `Half`.
#if KILN_BFLOAT16
#define KILN_HALF "bf16"
#else
#define KILN_HALF "f16"
#endif

namespace kiln::device::ptx {

/// Orders earlier register writes before the MMAs that follow.
KILN_DEVICE void wgmma_fence() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

KILN_DEVICE void wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int Pending>
KILN_DEVICE void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Makes this thread's writes to shared memory visible to wgmma, which reads it by another route.
KILN_DEVICE void fence_proxy_async() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Stops the compiler from moving a register's uses across a fence or a wait, which do not name it.
KILN_DEVICE void pin(FloatPair& pair) {
    asm volatile("" : "+f"(pair.low), "+f"(pair.high)::"memory");
}

KILN_DEVICE void pin(u32& word) {
    asm volatile("" : "+r"(word));
}

KILN_DEVICE void pin(HalfPair& pair) {
    asm volatile("" : "+r"(pair.bits)::"memory");
}

/// ptxas, which sees no pin, would put off computing these four until their first use. This store never happens.
KILN_DEVICE void demand(const HalfPair* pairs) {
    asm volatile(
        "{ .reg .pred never; .reg .u32 size; mov.u32 size, %%dynamic_smem_size; setp.eq.u32 never, size, 1;"
        " @never st.volatile.shared.v4.b32 [size], {%0, %1, %2, %3}; }" ::"r"(pairs[0].bits),
        "r"(pairs[1].bits), "r"(pairs[2].bits), "r"(pairs[3].bits)
        : "memory");
}

// asm needs each register spelled out, so the lists double their way up.
#define KILN_REGISTERS_2 "%0,%1"
#define KILN_REGISTERS_4 KILN_REGISTERS_2 ",%2,%3"
#define KILN_REGISTERS_8 KILN_REGISTERS_4 ",%4,%5,%6,%7"
#define KILN_REGISTERS_16 KILN_REGISTERS_8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define KILN_REGISTERS_32 KILN_REGISTERS_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define KILN_REGISTERS_64                                              \
    KILN_REGISTERS_32                                                  \
    ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
    ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define KILN_FOUR_AFTER_2 "%2,%3,%4,%5"
#define KILN_FOUR_AFTER_4 "%4,%5,%6,%7"
#define KILN_FOUR_AFTER_8 "%8,%9,%10,%11"
#define KILN_FOUR_AFTER_16 "%16,%17,%18,%19"
#define KILN_FOUR_AFTER_32 "%32,%33,%34,%35"
#define KILN_FOUR_AFTER_64 "%64,%65,%66,%67"
#define KILN_NEXT_TWO_2 "%6, %7"
#define KILN_NEXT_TWO_4 "%8, %9"
#define KILN_NEXT_TWO_8 "%12, %13"
#define KILN_NEXT_TWO_16 "%20, %21"
#define KILN_NEXT_TWO_32 "%36, %37"
#define KILN_NEXT_TWO_64 "%68, %69"
#define KILN_UPDATE_f32(i) "+f"(sums[i].low), "+f"(sums[i].high)
#define KILN_UPDATE_f16(i) "+r"(sums[i].bits)
#define KILN_WRITE_f32(i) "=f"(sums[i].low), "=f"(sums[i].high)
#define KILN_WRITE_f16(i) "=r"(sums[i].bits)
#define KILN_COLUMNS_8(pair, i) pair(i), pair((i) + 1)
#define KILN_COLUMNS_16(pair, i) KILN_COLUMNS_8(pair, i), KILN_COLUMNS_8(pair, (i) + 2)
#define KILN_COLUMNS_32(pair, i) KILN_COLUMNS_16(pair, i), KILN_COLUMNS_16(pair, (i) + 4)
#define KILN_COLUMNS_64(pair, i) KILN_COLUMNS_32(pair, i), KILN_COLUMNS_32(pair, (i) + 8)
#define KILN_COLUMNS_128(pair, i) KILN_COLUMNS_64(pair, i), KILN_COLUMNS_64(pair, (i) + 16)
#define KILN_OPCODE(columns, type) "wgmma.mma_async.sync.aligned.m64n" #columns "k16." #type "." KILN_HALF "." KILN_HALF
#define KILN_WGMMA_ASM(columns, type, registers, pair, add)                                                    \
    asm volatile(KILN_OPCODE(columns, type) " {" KILN_REGISTERS_##registers "}, {" KILN_FOUR_AFTER_##registers \
                 "}, " KILN_NEXT_TWO_##registers ", 1, 1, 0;"                                                  \
                 : KILN_COLUMNS_##columns(pair, 0)                                                             \
                 : "r"(a[0].bits), "r"(a[1].bits), "r"(a[2].bits), "r"(a[3].bits), "l"(weights), "n"(add))
// Sums that are overwritten must not be named as inputs too. They hold no value yet, and ptxas then takes the sums of
// different MMAs for the same registers.
#define KILN_WGMMA(columns, type, registers)                                                              \
    if constexpr (N == (columns) && Add) KILN_WGMMA_ASM(columns, type, registers, KILN_UPDATE_##type, 1); \
    if constexpr (N == (columns) && !Add) KILN_WGMMA_ASM(columns, type, registers, KILN_WRITE_##type, 0)

/// `weights` is a matrix descriptor, of 8 x 8 blocks that are [n][k]. Without `Add`, the sums are overwritten.
template <int N, bool Add, class Sum>
KILN_DEVICE void wgmma(Sum* sums, const HalfPair* a, u64 weights) {
    static_assert(N == 8 || N == 16 || N == 32 || N == 64 || N == 128);
    if constexpr (kSame<Sum, FloatPair>) {
        KILN_WGMMA(8, f32, 4);
        KILN_WGMMA(16, f32, 8);
        KILN_WGMMA(32, f32, 16);
        KILN_WGMMA(64, f32, 32);
        KILN_WGMMA(128, f32, 64);
    } else {
        KILN_WGMMA(8, f16, 2);
        KILN_WGMMA(16, f16, 4);
        KILN_WGMMA(32, f16, 8);
        KILN_WGMMA(64, f16, 16);
        KILN_WGMMA(128, f16, 32);
    }
}

// The four unused operands keep the descriptors' numbers the same in both forms.
#define KILN_WGMMA_SHARED(columns, wider, registers)                                                           \
    if constexpr (N == (columns))                                                                              \
        asm volatile(KILN_OPCODE(columns, f32) " {" KILN_REGISTERS_##registers "}, " KILN_NEXT_TWO_##registers \
                     ", 1, 1, 1, 1, 1;"                                                                        \
                     : KILN_COLUMNS_##columns(KILN_UPDATE_f32, 0)                                              \
                     : "n"(0), "n"(0), "n"(0), "n"(0), "l"(left), "l"(right));                                 \
    if constexpr (N == (wider) && N != 16)                                                                     \
    asm volatile(KILN_OPCODE(wider, f32) " {" KILN_REGISTERS_##registers "," KILN_FOUR_AFTER_##registers       \
                 "}, " KILN_NEXT_TWO_##registers ", 1, 1, 1, 1, 1;"                                            \
                 : KILN_COLUMNS_##columns(KILN_UPDATE_f32, 0), KILN_COLUMNS_8(KILN_UPDATE_f32, (columns) / 4)  \
                 : "l"(left), "l"(right))

/// Adds an MMA of two matrices in shared memory, whose blocks are [k][m] and [k][n]. N is a power of two, or 8 more.
template <int N>
KILN_DEVICE void wgmma_shared(FloatPair* sums, u64 left, u64 right) {
    KILN_WGMMA_SHARED(8, 16, 4);
    KILN_WGMMA_SHARED(16, 24, 8);
    KILN_WGMMA_SHARED(32, 40, 16);
    KILN_WGMMA_SHARED(64, 72, 32);
    KILN_WGMMA_SHARED(128, 136, 64);
}

}  // namespace kiln::device::ptx
