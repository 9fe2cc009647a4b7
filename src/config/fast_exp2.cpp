#include "config/fast_exp2.hpp"
#include <cmath>
namespace kiln::detail {
float fast_exp2(float x) {
    return std::exp2(x);
}
}  // namespace kiln::detail
