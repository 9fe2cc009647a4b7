#include "api/c_structs.hpp"

#include "base/fail.hpp"

#include <algorithm>
#include <cstring>

namespace kiln::detail::c_api {
namespace {

constexpr std::size_t kSizeFieldBytes = sizeof(std::uint64_t);

/// So that a size that was never set is refused before it is followed.
constexpr std::size_t kLargestStruct = 4096;

std::size_t stated_size(const void* theirs, const char* what) {
    if (theirs == nullptr) fail(ErrorKind::argument, "{} is null", what);
    std::uint64_t size = 0;
    std::memcpy(&size, theirs, sizeof size);
    if (size == 0 || size % kSizeFieldBytes != 0 || size > kLargestStruct)
        fail(ErrorKind::argument, "the size in {} is {}; set it to the sizeof that struct", what, size);
    return size;
}

}  // namespace

void copy_struct_in(const void* theirs, void* ours, std::size_t our_size, const char* what) {
    const std::size_t size = stated_size(theirs, what);
    for (std::size_t i = our_size; i < size; ++i) {
        if (static_cast<const char*>(theirs)[i] != 0) {
            fail(ErrorKind::argument, "{} sets byte {}, but kiln {} knows only its first {} bytes", what, i,
                 KILN_VERSION, our_size);
        }
    }
    std::memcpy(ours, theirs, std::min(size, our_size));
}

void copy_struct_out(const void* ours, std::size_t our_size, void* theirs, const char* what) {
    const std::size_t size = stated_size(theirs, what);
    char* fields = static_cast<char*>(theirs) + kSizeFieldBytes;
    std::memset(fields, 0, size - kSizeFieldBytes);
    std::memcpy(fields, static_cast<const char*>(ours) + kSizeFieldBytes, std::min(size, our_size) - kSizeFieldBytes);
}

const void* element_address(const void* array, std::uint64_t index, const char* what) {
    const std::size_t stride = stated_size(array, what);
    const void* element = static_cast<const char*>(array) + index * stride;
    if (std::memcmp(element, array, kSizeFieldBytes) != 0)
        fail(ErrorKind::argument, "the size in {}[{}] is not {}, as it is in the first", what, index, stride);
    return element;
}

void check_reserved(std::int32_t reserved, const char* what) {
    if (reserved != 0) fail(ErrorKind::argument, "reserved in {} is {}, but must be 0", what, reserved);
}

}  // namespace kiln::detail::c_api
