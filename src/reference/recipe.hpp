// The seeded test data of tests/data/vectors/README.md.
#pragma once

#include <cstdint>

namespace kiln::detail::reference {

struct Recipe {
    static constexpr std::uint32_t kParamsStream = 0;
    static constexpr std::uint32_t kInputStream = 1;
    static constexpr std::uint32_t kSignalStream = 2;
    static constexpr std::uint32_t kDirectionStream = 3;
    static constexpr std::uint32_t kFirstOrderStream = 4;

    std::uint32_t seed = 0;

    /// H: 32 mixed bits.
    [[nodiscard]] constexpr std::uint32_t bits(std::uint32_t stream, std::uint64_t index) const {
        std::uint32_t h = static_cast<std::uint32_t>(index) + 0x9E37'79B9U * (16 * seed + stream);
        h = (h ^ (h >> 16)) * 0x85EB'CA6BU;
        h = (h ^ (h >> 13)) * 0xC2B2'AE35U;
        return h ^ (h >> 16);
    }

    /// S: in [-1, 1), and exact in fp16.
    [[nodiscard]] constexpr float signed_value(std::uint32_t stream, std::uint64_t index) const {
        return static_cast<float>(bits(stream, index) >> 21) / 1024 - 1;
    }

    /// X: in (0, 1), and exact in fp32.
    [[nodiscard]] constexpr float unit_value(std::uint32_t stream, std::uint64_t index) const {
        return static_cast<float>(2 * (bits(stream, index) >> 12) + 1) * 0x1p-21F;
    }
};

}  // namespace kiln::detail::reference
