// <cstdint> for users' kernels, as NVRTC has none. The types are those that CUDA's own C++ library picks there.
// NOLINTBEGIN(readability-identifier-naming): these are the standard's names.
#pragma once

#ifdef __CUDACC_RTC__

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;

namespace std {
using ::int16_t, ::int32_t, ::int64_t, ::int8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::uint8_t;
}

#endif
// NOLINTEND(readability-identifier-naming)
