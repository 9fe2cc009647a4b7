#include "binding.hpp"

namespace kiln::python {
namespace {

/// Holds another library's array for as long as its view is in use.
struct Imported {
    nb::ndarray<nb::ro> array;
};

DType type_of(nb::dlpack::dtype type) {
    const auto is = [&](nb::dlpack::dtype_code code, int bits) {
        return type.code == static_cast<std::uint8_t>(code) && type.bits == bits && type.lanes == 1;
    };
    if (is(nb::dlpack::dtype_code::Float, 32)) return DType::fp32;
    if (is(nb::dlpack::dtype_code::Float, 16)) return DType::fp16;
    if (is(nb::dlpack::dtype_code::Bfloat, 16)) return DType::bf16;
    throw nb::type_error("expected an array of float32, float16 or bfloat16");
}

Matrix matrix_of(const Imported& imported) {
    const auto& array = imported.array;
    if (array.ndim() != 2) {
        throw nb::value_error(
            ("expected an array of shape (rows, columns), got a " + std::to_string(array.ndim()) + "-D one").c_str());
    }
    return {reinterpret_cast<Address>(array.data()),
            static_cast<int>(type_of(array.dtype())),
            array.shape(0),
            array.shape(1),
            array.stride(0),
            array.stride(1)};
}

auto export_floats(nb::pointer_and_handle<Buffer> buffer, std::size_t rows, std::size_t cols, int gpu) {
    return nb::ndarray<nb::array_api, float>(buffer.p->data(), {rows, cols}, buffer.h, {}, nb::dtype<float>(),
                                             nb::device::cuda::value, gpu);
}

}  // namespace

void bind_arrays(nb::module_& module) {
    nb::class_<Imported>(module, "Imported")
        .def_static("readable", [](const nb::ndarray<nb::ro>& array) { return Imported{array}; })
        .def_static("writable", [](const nb::ndarray<>& array) { return Imported{nb::ndarray<nb::ro>(array)}; })
        .def_prop_ro("view", matrix_of);
    nb::class_<Buffer>(module, "Buffer")
        .def(nb::init<const Engine&, std::size_t>(), Unlocked())
        .def_prop_ro("address", [](const Buffer& buffer) { return reinterpret_cast<Address>(buffer.data()); })
        .def(
            "upload",
            [](Buffer& buffer, Address host, std::size_t bytes, Address stream) {
                buffer.upload(pointer(host), bytes, {.stream = pointer(stream)});
            },
            Unlocked())
        .def(
            "download",
            [](const Buffer& buffer, Address host, std::size_t bytes, Address stream) {
                buffer.download(pointer(host), bytes, {.stream = pointer(stream)});
            },
            Unlocked())
        .def("export_floats", export_floats);
}

}  // namespace kiln::python
