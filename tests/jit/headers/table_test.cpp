#include "jit/nvrtc.hpp"
#include "support/abi.hpp"
#include "support/skip.hpp"

#include <doctest/doctest.h>

#ifdef KILN_HAS_NVRTC_H
#include <nvrtc.h>

TEST_CASE("the NVRTC table matches nvrtc.h") {
    using kiln::detail::jit::NvrtcTable;
#define KILN_COMPARE(name, ...) \
    CHECK_MESSAGE((kiln::test::kSameCall<decltype(NvrtcTable::name), decltype(&(name))>), #name);
    KILN_NVRTC_CALLS(KILN_COMPARE)
}
#else
TEST_CASE("the NVRTC table matches nvrtc.h") {
    kiln::test::skip_run("nvrtc.h was not found when the tests were built");
}
#endif
