// From exceptions to the C interface's statuses.
#pragma once

#include <kiln/kiln.h>

namespace kiln::detail::c_api {

/// Keeps the message of the exception being handled for `kiln_last_error`.
kiln_status status_of_failure(const char* function) noexcept;

/// The body of each C function that can fail.
template <class Work>
kiln_status guarded(const char* function, const Work& work) noexcept {
    try {
        work();
        return KILN_OK;
    } catch (...) {
        return status_of_failure(function);
    }
}

}  // namespace kiln::detail::c_api
