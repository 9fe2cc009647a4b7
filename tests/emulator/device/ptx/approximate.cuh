#pragma once

namespace kiln::device::ptx {

inline float exp2(float x) {
    return exp2f(x);
}
inline float log2(float x) {
    return log2f(x);
}
inline float reciprocal(float x) {
    return 1 / x;
}
inline float sqrt(float x) {
    return sqrtf(x);
}
inline float sin(float x) {
    return sinf(x);
}
inline float cos(float x) {
    return cosf(x);
}
inline float tanh(float x) {
    return tanhf(x);
}
inline float min_or_nan(float a, float b) {
    return isnan(a) || a < b ? a : b;
}
inline float max_or_nan(float a, float b) {
    return isnan(a) || a > b ? a : b;
}

}  // namespace kiln::device::ptx
