// The three passes on PyTorch's tensors. In Python, the same steps took longer than a small model's kernels do.
// Tensors are known only by their Python attributes, so that one build serves every release of PyTorch.
#include "binding.hpp"

#include <array>
#include <bit>

namespace kiln::python {
namespace {

/// What is looked up only once.
struct Torch {
    static nb::object name(const char* text) { return nb::steal(PyUnicode_InternFromString(text)); }

    nb::module_ module = nb::module_::import_("torch");
    /// In the order of `DType`.
    std::array<nb::object, 3> dtypes = {module.attr("float32"), module.attr("float16"), module.attr("bfloat16")};
    nb::object data_ptr = name("data_ptr");
    nb::object dtype = name("dtype");
    nb::object shape = name("shape");
    nb::object stride = name("stride");
    nb::object is_neg = name("is_neg");
    nb::object is_zerotensor = name("_is_zerotensor");
    nb::object bytes = module.attr("uint8");
};

std::int64_t item(nb::handle tuple, Py_ssize_t index) {
    return nb::cast<std::int64_t>(nb::handle(PyTuple_GetItem(tuple.ptr(), index)));
}

/// A matrix, and the tensor that owns its memory. None has an empty view.
struct Rows {
    nb::object tensor = nb::none();
    View view = {};
};

/// The stream, `empty(shape, strides, dtype)`, `max_level`, and dense level weights or None.
using Setting = std::tuple<Address, nb::handle, float, std::optional<nb::handle>>;

/// One call at a time.
class TensorPasses {
public:
    explicit TensorPasses(Model model) : model_(std::move(model)) {}

    nb::object forward(const Setting& setting, nb::handle x, nb::handle dtype) {
        const Rows input = given(x);
        const Rows output = made(setting, input.view.rows, model_.config().n_output_dims(), type_of(dtype));
        run<InferOptions>(setting, 0, input, [&](auto& options) { model_.infer(input.view, output.view, options); });
        return output.tensor;
    }

    nb::tuple backward(const Setting& setting, bool by_params, bool by_x, nb::handle x, nb::handle dy) {
        const Rows input = given(x);
        const Rows signal = given(dy);
        const Rows dparams = by_params ? flat(setting, model_.config().n_params(), torch_.dtypes[0]) : Rows();
        const Rows dx = by_x ? made_like(setting, input) : Rows();
        if (by_x || dparams.view.data != nullptr) {
            run<BackwardOptions>(setting, 1, input, [&](auto& options) {
                write_gradients(options, dparams, dx);
                model_.backward(input.view, signal.view, options);
            });
        }
        return nb::make_tuple(dparams.tensor, dx.tensor);
    }

    nb::tuple backward_backward(const Setting& setting, bool by_params, bool by_x, bool by_dy, nb::handle x,
                                nb::handle dy, nb::handle direction) {
        const Rows input = given(x);
        const Rows signal = given(dy);
        const Rows along = given(direction);
        const Rows dparams = by_params ? flat(setting, model_.config().n_params(), torch_.dtypes[0]) : Rows();
        const Rows dx = by_x ? made_like(setting, input) : Rows();
        const Rows tangent = by_dy ? made_like(setting, signal) : Rows();
        if (by_x || by_dy || dparams.view.data != nullptr) {
            run<BackwardBackwardOptions>(setting, 2, input, [&](auto& options) {
                write_gradients(options, dparams, dx);
                options.output_tangent = tangent.tensor.is_none() ? Views() : Views(tangent.view);
                model_.backward_backward(input.view, signal.view, along.view, options);
            });
        }
        return nb::make_tuple(dparams.tensor, dx.tensor, tangent.tensor);
    }

private:
    static constexpr std::array<Passes, 3> kByOrder = {
        {{.infer = true}, {.infer = false, .backward = true}, {.infer = false, .second = true}}};

    static void write_gradients(auto& options, const Rows& dparams, const Rows& dx) {
        options.input_gradient = dx.tensor.is_none() ? Views() : Views(dx.view);
        options.param_gradients = static_cast<float*>(dparams.view.data);
        options.gradients = dparams.view.data != nullptr ? Gradients::overwrite : Gradients::skip;
    }

    [[nodiscard]] void* address_of(nb::handle tensor) const {
        return pointer(nb::cast<Address>(tensor.attr(torch_.data_ptr)()));
    }

    [[nodiscard]] DType type_of(nb::handle dtype) const {
        for (std::size_t i = 0; i < torch_.dtypes.size(); ++i) {
            if (dtype.is(torch_.dtypes[i])) return static_cast<DType>(i);
        }
        throw nb::type_error("kiln takes tensors of float32, float16 or bfloat16");
    }

    [[nodiscard]] Rows given(nb::handle lazy) const {
        // PyTorch may only have marked it as negated, or as all zeros.
        const bool is_lazy =
            nb::cast<bool>(lazy.attr(torch_.is_neg)()) || nb::cast<bool>(lazy.attr(torch_.is_zerotensor)());
        const nb::object tensor = is_lazy ? lazy.attr("clone")() : nb::borrow(lazy);
        const nb::object shape = tensor.attr(torch_.shape);
        if (nb::len(shape) != 2) throw nb::value_error("kiln takes tensors with two axes here");
        const nb::object strides = tensor.attr(torch_.stride)();
        return {tensor,
                {address_of(tensor), type_of(tensor.attr(torch_.dtype)), item(shape, 0), item(shape, 1),
                 item(strides, 0), item(strides, 1)}};
    }

    [[nodiscard]] Rows made(const Setting& setting, std::int64_t rows, std::int64_t cols, DType type) const {
        const nb::object tensor =
            std::get<1>(setting)(nb::make_tuple(rows, cols), nb::make_tuple(std::max<std::int64_t>(cols, 1), 1),
                                 torch_.dtypes[static_cast<std::size_t>(type)]);
        return {tensor, {address_of(tensor), type, rows, cols}};
    }

    [[nodiscard]] Rows made_like(const Setting& setting, const Rows& other) const {
        return made(setting, other.view.rows, other.view.cols, other.view.type);
    }

    /// Of its view, only the address counts.
    [[nodiscard]] Rows flat(const Setting& setting, std::integral auto length, nb::handle dtype) const {
        Rows vector{std::get<1>(setting)(nb::make_tuple(length), nb::make_tuple(1), dtype)};
        vector.view.data = address_of(vector.tensor);
        return vector;
    }

    /// Sizes follow powers of two, so that PyTorch's allocator can reuse its blocks.
    std::size_t workspace_bytes(std::size_t order, std::int64_t rows) {
        const auto bits = std::bit_width(static_cast<std::uint64_t>(std::max<std::int64_t>(rows, 1) - 1));
        std::optional<std::size_t>& bytes = workspace_bytes_[order][bits];
        if (!bytes) {
            const nb::gil_scoped_release unlocked;
            bytes = model_.workspace_bytes(kByOrder[order], std::int64_t{1} << bits);
        }
        return *bytes;
    }

    template <class Options>
    void run(const Setting& setting, std::size_t order, const Rows& input, const auto& launch) {
        const auto& [stream, empty, max_level, level_weights] = setting;
        Options options;
        options.stream = pointer(stream);
        options.max_level = max_level;
        if (level_weights)
            options.level_weights = {static_cast<const float*>(address_of(*level_weights)), nb::len(*level_weights)};
        const std::size_t bytes = workspace_bytes(order, input.view.rows);
        const Rows scratch = bytes != 0 ? flat(setting, bytes, torch_.bytes) : Rows();
        std::optional<Workspace> workspace;
        if (bytes != 0) options.workspace = &workspace.emplace(scratch.view.data, bytes);
        const nb::gil_scoped_release unlocked;
        launch(options);
    }

    Torch torch_;
    Model model_;
    std::array<std::array<std::optional<std::size_t>, 64>, 3>
        workspace_bytes_;  ///< By order, and bits of the row count.
};

}  // namespace

void bind_tensors(nb::module_& module) {
    nb::class_<TensorPasses>(module, "TensorPasses")
        .def(nb::init<Model>())
        .def("forward", &TensorPasses::forward)
        .def("backward", &TensorPasses::backward)
        .def("backward_backward", &TensorPasses::backward_backward);
}

}  // namespace kiln::python
