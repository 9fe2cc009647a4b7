// From the arguments that several C functions take to those of the C++ API. `what` names one in a message.
#pragma once

#include "api/c_handles.hpp"
#include "api/c_status.hpp"
#include "api/c_structs.hpp"

#include <span>

namespace kiln::detail::c_api {

[[noreturn]] void refuse_null(const char* what);

template <class T>
T* required(T* pointer, const char* what) {
    if (pointer == nullptr) refuse_null(what);
    return pointer;
}

template <class Handle>
auto& held(Handle* handle, const char* what) {
    return required(handle, what)->value;
}

/// The body of each C function that makes a handle. `make` returns what it is to hold.
template <class Handle, class Make>
kiln_status create(const char* function, Handle** place, const Make& make) noexcept {
    return guarded(function, [&] {
        *required(place, "the place for the new handle") = nullptr;
        *place = new Handle{make()};
    });
}

/// An array may be null only if it is empty.
template <class T>
std::span<T> to_span(T* array, std::uint64_t count, const char* what) {
    return {count != 0 ? required(array, what) : array, static_cast<std::size_t>(count)};
}

std::span<const std::byte> to_bytes(const void* data, std::uint64_t count, const char* what);

int checked_enum(std::int32_t value, std::int32_t last, const char* what);

/// The C constants have the values of the C++ enumerators.
template <class Enum>
Enum to_enum(std::int32_t value, Enum last, const char* what) {
    return static_cast<Enum>(checked_enum(value, static_cast<std::int32_t>(last), what));
}

/// For these two, null is empty.
std::string to_text(const char* text);
std::filesystem::path to_path(const char* utf8);

std::vector<std::string> to_texts(const char* const* texts, std::uint64_t count, const char* what);
std::vector<std::filesystem::path> to_paths(const char* const* texts, std::uint64_t count, const char* what);

Log to_log(kiln_log_callback callback, void* user);
float to_max_level(float max_level, std::int32_t is_exact);

TargetOptions to_target_options(const kiln_target_options* target);
LoadOptions to_load_options(const kiln_load_options* options);
PrepareOptions to_prepare_options(const kiln_prepare_options* options);

/// `result` may be null.
void give_warm_result(const WarmResult& counts, kiln_warm_result* result);

}  // namespace kiln::detail::c_api
