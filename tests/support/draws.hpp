#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

namespace kiln::test {

/// A seed gives the same draws everywhere: the standard fixes `mt19937` but not the distributions. It also leaves the
/// order of a call's arguments open, so no call may have two that draw.
class Draws {
public:
    explicit Draws(std::uint32_t seed) : random_(seed) {}

    int between(int low, int high) { return low + static_cast<int>(random_() % static_cast<unsigned>(high - low + 1)); }
    bool one_in(int n) { return between(1, n) == 1; }

    template <class T>
    T pick(std::initializer_list<T> choices) {
        return choices.begin()[between(0, static_cast<int>(choices.size()) - 1)];
    }

private:
    std::mt19937 random_;
};

}  // namespace kiln::test
