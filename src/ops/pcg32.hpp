#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace kiln::detail {

/// The PCG32 (XSH-RR) stream that tiny-cuda-nn draws from.
class Pcg32 {
public:
    explicit Pcg32(std::uint64_t seed) : state_((seed + kIncrement) * kMultiplier + kIncrement) {}

    std::uint32_t next() {
        const std::uint64_t old = state_;
        state_ = old * kMultiplier + kIncrement;
        return std::rotr(static_cast<std::uint32_t>(((old >> 18) ^ old) >> 27), static_cast<int>(old >> 59));
    }

    /// By the Box-Muller transform, which takes two draws.
    double gaussian() {
        constexpr double kDraws = 0x1p32;
        const double radius = std::sqrt(-2 * std::log((next() + 1.0) / kDraws));
        return radius * std::cos(2 * std::numbers::pi * next() / kDraws);
    }

    /// Skips `draws` numbers, by repeated squaring of the step.
    void advance(std::uint64_t draws) {
        std::uint64_t factor = kMultiplier;
        std::uint64_t addend = kIncrement;
        for (; draws != 0; draws >>= 1) {
            if ((draws & 1) != 0) state_ = state_ * factor + addend;
            addend *= factor + 1;
            factor *= factor;
        }
    }

private:
    static constexpr std::uint64_t kMultiplier = 0x5851'F42D'4C95'7F2D;
    static constexpr std::uint64_t kIncrement = 3;

    std::uint64_t state_;
};

}  // namespace kiln::detail
