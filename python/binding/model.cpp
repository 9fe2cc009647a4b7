#include "binding.hpp"

namespace kiln::python {
namespace {

using Path = std::filesystem::path;
using Floats = nb::ndarray<nb::numpy, float, nb::ndim<1>>;

/// The stream, a workspace's address and size (0 for the model's own), `max_level`, and the address and number of
/// the level weights.
using Launch = std::tuple<Address, Address, std::size_t, float, Address, std::size_t>;

/// One matrix, or one for each name.
using Matrices = std::variant<Matrix, std::vector<std::tuple<std::string, Matrix>>>;

View one_view(const Matrix& matrix) {
    const auto [address, type, rows, cols, row_stride, col_stride] = matrix;
    return {pointer(address), static_cast<DType>(type), rows, cols, row_stride, col_stride};
}

Views view(const Matrices& matrices) {
    if (const auto* matrix = std::get_if<Matrix>(&matrices)) return one_view(*matrix);
    Views views;
    for (const auto& [name, matrix] : std::get<1>(matrices)) views.named.push_back({name, one_view(matrix)});
    return views;
}

Views view(const std::optional<Matrices>& matrices) {
    return matrices ? view(*matrices) : Views();
}

/// The options of one call, beside the workspace that they point to.
template <class Options>
class Call {
public:
    explicit Call(const Launch& launch) {
        const auto [stream, scratch, scratch_bytes, max_level, level_weights, n_level_weights] = launch;
        options.stream = pointer(stream);
        options.max_level = max_level;
        options.level_weights = {pointer<float>(level_weights), n_level_weights};
        if (scratch != 0) options.workspace = &workspace_.emplace(pointer(scratch), scratch_bytes);
    }

    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

    /// Parameter gradients go to an address, to the model's own for 0, and are skipped for none.
    void write_gradients(const std::optional<Matrices>& input_gradient, std::optional<Address> param_gradients) {
        options.input_gradient = view(input_gradient);
        options.gradients = param_gradients ? Gradients::overwrite : Gradients::skip;
        options.param_gradients = pointer<float>(param_gradients.value_or(0));
    }

    Options options;

private:
    std::optional<Workspace> workspace_;
};

void infer(const Model& model, const Launch& launch, const Matrices& input, const Matrices& output) {
    model.infer(view(input), view(output), Call<InferOptions>(launch).options);
}

void infer_with_gradient(const Model& model, const Launch& launch, const Matrices& input, const Matrices& output,
                         const Matrices& input_gradient, int output_column) {
    Call<InputGradientOptions> call(launch);
    call.options.output_column = output_column;
    model.infer_with_gradient(view(input), view(output), view(input_gradient), call.options);
}

void backward(Model& model, const Launch& launch, const Matrices& input, const Matrices& output_gradient,
              const std::optional<Matrices>& input_gradient, std::optional<Address> param_gradients) {
    Call<BackwardOptions> call(launch);
    call.write_gradients(input_gradient, param_gradients);
    model.backward(view(input), view(output_gradient), call.options);
}

void backward_backward(Model& model, const Launch& launch, const Matrices& input, const Matrices& output_gradient,
                       const Matrices& direction, const std::optional<Matrices>& input_gradient,
                       std::optional<Address> param_gradients, const std::optional<Matrices>& output_tangent) {
    Call<BackwardBackwardOptions> call(launch);
    call.write_gradients(input_gradient, param_gradients);
    call.options.output_tangent = view(output_tangent);
    model.backward_backward(view(input), view(output_gradient), view(direction), call.options);
}

void step(Trainer& trainer, const Launch& launch, const Matrices& input, const Matrices& target,
          const std::optional<Matrices>& pdf, Address row_weights) {
    Call<StepOptions> call(launch);
    call.options.pdf = view(pdf);
    call.options.row_weights = pointer<float>(row_weights);
    trainer.step(view(input), view(target), call.options);
}

template <class Download>
Floats to_numpy(const Download& download) {
    auto values = std::make_unique<std::vector<float>>();
    {
        const nb::gil_scoped_release unlocked;
        *values = download();
    }
    const nb::capsule owner(values.get(), [](void* held) noexcept { delete static_cast<std::vector<float>*>(held); });
    std::vector<float>* owned = values.release();
    return {owned->data(), {owned->size()}, owner};
}

template <class Loaded>
Loaded load(const Engine& engine, const Path& file, std::vector<std::string> overrides, Warn warn) {
    return Loaded::load(engine, file, {.overrides = std::move(overrides), .log = warnings_to(std::move(warn))});
}

void bind_trainer(nb::module_& module) {
    using namespace nb::literals;
    nb::class_<Trainer>(module, "Trainer")
        .def(nb::init<const Model&>(), Unlocked())
        .def_static("load", load<Trainer>, Unlocked())
        .def("model", &Trainer::model)
        .def("step", step, "launch"_a, "input"_a, "target"_a, "pdf"_a.none(), "row_weights"_a, Unlocked())
        .def(
            "status",
            [](const Trainer& trainer, Address stream) {
                const TrainerStatus status = trainer.status({pointer(stream)});
                return std::tuple(status.loss, status.steps, status.skipped_steps);
            },
            Unlocked())
        .def(
            "set_hyperparameters",
            [](Trainer& trainer, const std::vector<std::string>& overrides, Address stream) {
                trainer.set_hyperparameters(overrides, {pointer(stream)});
            },
            Unlocked())
        .def(
            "save",
            [](const Trainer& trainer, const Path& file, bool optimizer_state, Address stream) {
                trainer.save(file, {.optimizer_state = optimizer_state, .stream = pointer(stream)});
            },
            Unlocked());
}

}  // namespace

void bind_model(nb::module_& module) {
    using namespace nb::literals;
    nb::class_<Model>(module, "Model")
        .def_static(
            "seeded",
            [](const Engine& engine, const Config& config, std::uint64_t seed) {
                return Model(engine, config, {.seed = seed});
            },
            Unlocked())
        .def_static(
            "over",
            [](const Engine& engine, const Config& config, Address params) {
                return Model(engine, config, {.params = pointer<float>(params), .initialize = params == 0});
            },
            Unlocked())
        .def_static("load", load<Model>, Unlocked())
        .def(
            "save", [](const Model& model, const Path& file, Address stream) { model.save(file, {pointer(stream)}); },
            Unlocked())
        .def("config", [](const Model& model) { return model.config(); })
        .def(
            "workspace_bytes",
            [](const Model& model, const Passes& passes, std::int64_t max_rows) {
                return model.workspace_bytes(passes, max_rows);
            },
            Unlocked())
        .def("infer", infer, Unlocked())
        .def("infer_with_gradient", infer_with_gradient, Unlocked())
        .def("backward", backward, "launch"_a, "input"_a, "output_gradient"_a, "input_gradient"_a.none(),
             "param_gradients"_a.none(), Unlocked())
        .def("backward_backward", backward_backward, "launch"_a, "input"_a, "output_gradient"_a, "direction"_a,
             "input_gradient"_a.none(), "param_gradients"_a.none(), "output_tangent"_a.none(), Unlocked())
        .def("gradients", [](const Model& model,
                             Address stream) { return to_numpy([&] { return model.gradients({pointer(stream)}); }); })
        .def("params",
             [](const Model& model, bool averaged, Address stream) {
                 return to_numpy([&] { return model.params({.stream = pointer(stream), .averaged = averaged}); });
             })
        .def(
            "set_params",
            [](Model& model, const GivenFloats& params, Address stream) {
                model.set_params({params.data(), params.size()}, {pointer(stream)});
            },
            Unlocked())
        .def("block",
             [](const Model& model, const std::string& name, bool averaged, Address stream) {
                 return to_numpy([&] { return model.block(name, {.stream = pointer(stream), .averaged = averaged}); });
             })
        .def(
            "set_block",
            [](Model& model, const std::string& name, const GivenFloats& values, Address stream) {
                model.set_block(name, {values.data(), values.size()}, {pointer(stream)});
            },
            Unlocked())
        .def(
            "sync_params",
            [](Model& model, Address stream, Address note, std::int64_t value) {
                model.sync_params(pointer(stream), {pointer<std::int64_t>(note), value});
            },
            Unlocked())
        .def(
            "bind_params",
            [](Model& model, Address params, Address stream) {
                model.bind_params(pointer<float>(params), {pointer(stream)});
            },
            Unlocked());
    bind_trainer(module);
}

}  // namespace kiln::python
