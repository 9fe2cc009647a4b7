// The GPU works out 2^x in fixed point, from a parabola for each 64th of an octave. The parabolas here were fitted to
// an H200's results, and give its bits for every float from 1 to 2, and for half a million others of either sign.
#include "ops/fast_exp2.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace kiln::detail {
namespace {

constexpr int kFractionBits = 23;
constexpr int kOffsetBits = 17;  ///< Of the fraction, those that do not choose the parabola.

struct Parabola {
    std::int64_t start;
    std::int64_t slope;
    std::int64_t curvature;
};

// clang-format off
constexpr std::array<Parabola, 64> kParabolas = {{
    {0, 22713, 494}, {365383, 22960, 501}, {734747, 23210, 506}, {1108130, 23463, 511},
    {1485583, 23718, 518}, {1867142, 23977, 521}, {2252857, 24238, 527}, {2642774, 24502, 532},
    {3036937, 24768, 541}, {3435390, 25038, 546}, {3838181, 25311, 551}, {4245362, 25586, 559},
    {4656974, 25865, 564}, {5073069, 26147, 568}, {5493696, 26431, 577}, {5918902, 26719, 583},
    {6348738, 27010, 589}, {6783255, 27304, 596}, {7222502, 27602, 600}, {7666535, 27902, 609},
    {8115401, 28206, 615}, {8569157, 28513, 622}, {9027851, 28824, 627}, {9491542, 29138, 633},
    {9960282, 29455, 641}, {10434126, 29776, 647}, {10913130, 30100, 655}, {11397351, 30428, 661},
    {11886843, 30759, 670}, {12381666, 31094, 677}, {12881879, 31432, 686}, {13387536, 31775, 691},
    {13898700, 32121, 699}, {14415432, 32471, 705}, {14937790, 32824, 715}, {15465834, 33182, 721},
    {15999630, 33543, 730}, {16539239, 33908, 739}, {17084724, 34277, 748}, {17636147, 34651, 753},
    {18193576, 35028, 763}, {18757075, 35409, 773}, {19326711, 35795, 779}, {19902548, 36185, 787},
    {20484656, 36579, 796}, {21073103, 36977, 806}, {21667958, 37380, 813}, {22269290, 37787, 822},
    {22877172, 38198, 833}, {23491671, 38614, 842}, {24112862, 39035, 849}, {24740819, 39460, 858},
    {25375613, 39889, 870}, {26017319, 40324, 877}, {26666012, 40763, 887}, {27321770, 41207, 896},
    {27984669, 41655, 909}, {28654785, 42109, 917}, {29332199, 42568, 925}, {30016989, 43031, 938},
    {30709237, 43500, 946}, {31409023, 43973, 959}, {32116428, 44452, 969}, {32831537, 44936, 980},
}};
// clang-format on

/// The GPU's squarer drops the low bits of each partial product.
std::int64_t truncated_square(std::int64_t offset) {
    std::int64_t sum = 0;
    for (int bit = 0; bit < kOffsetBits; ++bit) sum += (offset >> bit & 1) * (offset >> (kOffsetBits + 1 - bit));
    return sum / 2;
}

}  // namespace

float fast_exp2(float x) {
    constexpr std::int64_t kOne = std::int64_t{1} << kFractionBits;
    constexpr std::int64_t kRounding = 0x77E2;
    auto fixed = static_cast<std::int64_t>(std::ldexp(x, kFractionBits));
    if (fixed < 0 && fixed % kOne != 0) --fixed;  // A fraction is negated by flipping its bits.
    const Parabola& parabola = kParabolas.at(static_cast<std::size_t>((fixed & (kOne - 1)) >> kOffsetBits));
    const std::int64_t offset = fixed & ((1 << kOffsetBits) - 1);
    const std::int64_t sum =
        (parabola.start << 13) + parabola.slope * offset + parabola.curvature * truncated_square(offset) + kRounding;
    return std::bit_cast<float>(static_cast<std::uint32_t>(((fixed >> kFractionBits) + 127) * kOne + (sum >> 15)));
}

}  // namespace kiln::detail
