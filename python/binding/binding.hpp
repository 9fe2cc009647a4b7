// kiln._core: the public C++ API, with addresses and streams as integers. The Python package is its only caller.
#pragma once

#include <kiln/kiln.hpp>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace kiln::python {

namespace nb = nanobind;

using Address = std::uintptr_t;

/// Address, `DType`, rows, columns and two strides. Python makes a tuple far faster than an object of a bound class.
using Matrix = std::tuple<Address, int, std::int64_t, std::int64_t, std::int64_t, std::int64_t>;

using GivenFloats = nb::ndarray<const float, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// For every call that may wait: kiln calls back into Python while it holds locks of its own.
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

using Warn = std::function<void(std::string_view)>;

template <class T = void>
T* pointer(Address address) {
    return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline Log warnings_to(Warn warn) {
    return [warn = std::move(warn)](LogLevel level, std::string_view message) {
        if (level == LogLevel::warning) warn(message);
    };
}

void bind_adam(nb::module_& module);
void bind_arrays(nb::module_& module);
void bind_model(nb::module_& module);
void bind_tensors(nb::module_& module);

}  // namespace kiln::python
