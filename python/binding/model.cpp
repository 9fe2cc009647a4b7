#include "binding.hpp"

namespace kiln::python {
namespace {

using Path = std::filesystem::path;
using Floats = nb::ndarray<nb::numpy, float, nb::ndim<1>>;

/// The stream, `max_level`, and the address and number of the level weights.
using Launch = std::tuple<Address, float, Address, std::size_t>;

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

template <class Options>
Options options_of(const Launch& launch) {
    const auto [stream, max_level, level_weights, n_level_weights] = launch;
    Options options;
    options.stream = pointer(stream);
    options.max_level = max_level;
    options.level_weights = {pointer<float>(level_weights), n_level_weights};
    return options;
}

void infer(const Model& model, const Launch& launch, const Matrices& input, const Matrices& output) {
    model.infer(view(input), view(output), options_of<InferOptions>(launch));
}

void infer_with_gradient(const Model& model, const Launch& launch, const Matrices& input, const Matrices& output,
                         const Matrices& input_gradient, int output_column) {
    auto options = options_of<InputGradientOptions>(launch);
    options.output_column = output_column;
    model.infer_with_gradient(view(input), view(output), view(input_gradient), options);
}

void backward(Model& model, const Launch& launch, const Matrices& input, const Matrices& output_gradient,
              const Matrices& input_gradient) {
    auto options = options_of<BackwardOptions>(launch);
    options.input_gradient = view(input_gradient);
    model.backward(view(input), view(output_gradient), options);
}

void step(Trainer& trainer, const Launch& launch, const Matrices& input, const Matrices& target,
          const std::optional<Matrices>& pdf, Address row_weights) {
    auto options = options_of<StepOptions>(launch);
    options.pdf = view(pdf);
    options.row_weights = pointer<float>(row_weights);
    trainer.step(view(input), view(target), options);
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
        .def("infer", infer, Unlocked())
        .def("infer_with_gradient", infer_with_gradient, Unlocked())
        .def("backward", backward, Unlocked())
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
