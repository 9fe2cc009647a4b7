// Reads and fills structs that begin with their size, which a caller of another release gives as shorter or longer.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kiln::detail::c_api {

// In each of these, `what` is the name of the parameter or the field, for messages.

void copy_struct_in(const void* theirs, void* ours, std::size_t our_size, const char* what);
void copy_struct_out(const void* ours, std::size_t our_size, void* theirs, const char* what);
const void* element_address(const void* array, std::uint64_t index, const char* what);
void check_reserved(std::int32_t reserved, const char* what);

/// Fields that the caller's struct lacks are 0, as are all if there is no struct.
template <class Struct>
Struct read_struct(const Struct* theirs, const char* what) {
    Struct ours = {};
    if (theirs != nullptr) copy_struct_in(theirs, &ours, sizeof ours, what);
    if constexpr (requires { ours.reserved; }) check_reserved(ours.reserved, what);
    return ours;
}

/// The size in an array's first element is its stride.
template <class Struct>
Struct read_element(const Struct* array, std::uint64_t index, const char* what) {
    return read_struct(static_cast<const Struct*>(element_address(array, index, what)), what);
}

/// The caller's struct keeps its size, and its fields that this release lacks become 0.
template <class Struct>
void fill_struct(Struct* theirs, const Struct& ours, const char* what) {
    copy_struct_out(&ours, sizeof ours, theirs, what);
}

}  // namespace kiln::detail::c_api
