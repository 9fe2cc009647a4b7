#include "binding.hpp"

namespace kiln::python {
namespace {

using Path = std::filesystem::path;
using TuneStep = std::function<void(std::string pass, int candidates, double seconds)>;

const char* name_of(ErrorKind kind) {
    switch (kind) {
        case ErrorKind::config: return "config";
        case ErrorKind::argument: return "argument";
        case ErrorKind::io: return "io";
        case ErrorKind::compile: return "compile";
        case ErrorKind::unavailable: return "unavailable";
        case ErrorKind::out_of_memory: return "out_of_memory";
        case ErrorKind::device: break;
    }
    return "device";
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
    try {
        std::rethrow_exception(thrown);
    } catch (const Error& error) {
        // A message may quote a path or a file that is not UTF-8.
        const nb::object message = nb::bytes(error.what()).attr("decode")("utf-8", "replace");
        const nb::object type = nb::module_::import_("kiln._errors").attr("Error");
        PyErr_SetObject(type.ptr(), type(message, name_of(error.kind())).ptr());
    }
}

template <auto read, class Source>
Config read_config(const Source& source, int n_input_dims, int n_output_dims, Parts parts,
                   std::vector<std::string> overrides, Warn warn, std::string encoding_section,
                   std::string network_section, bool strict, std::vector<std::string> outputs, int alignment) {
    return read(source, {.n_input_dims = n_input_dims,
                         .n_output_dims = n_output_dims,
                         .parts = parts,
                         .alignment = alignment,
                         .overrides = std::move(overrides),
                         .log = warnings_to(std::move(warn)),
                         .encoding_section = std::move(encoding_section),
                         .network_section = std::move(network_section),
                         .strict = strict,
                         .outputs = std::move(outputs)});
}

template <auto ports>
auto widths_by_name(const Config& config) {
    std::vector<std::tuple<std::string, int>> widths;
    for (const Port& port : (config.*ports)()) widths.emplace_back(port.name, port.n_dims);
    return widths;
}

auto blocks_of(const Config& config) {
    std::vector<std::tuple<std::string, std::int64_t, std::int64_t, int>> blocks;
    for (const ParamBlock& block : config.blocks())
        blocks.emplace_back(block.name, block.offset, block.rows, block.cols);
    return blocks;
}

void bind_config(nb::module_& module) {
    nb::enum_<Parts>(module, "Parts")
        .value("both", Parts::both)
        .value("encoding", Parts::encoding)
        .value("network", Parts::network);
    nb::class_<Config>(module, "Config")
        .def_static("parse", read_config<Config::parse, std::string>)
        .def_static("load", read_config<Config::load, Path>)
        .def_prop_ro("n_input_dims", &Config::n_input_dims)
        .def_prop_ro("n_output_dims", &Config::n_output_dims)
        .def_prop_ro("n_params", &Config::n_params)
        .def_prop_ro("n_instances", &Config::n_instances)
        .def_prop_ro("n_level_weights", &Config::n_level_weights)
        .def("inputs", widths_by_name<&Config::inputs>)
        .def("outputs", widths_by_name<&Config::outputs>)
        .def("blocks", blocks_of)
        .def("json", &Config::json)
        .def("operations", &Config::operations);
}

Allocator make_allocator(std::function<Address(std::size_t)> allocate, std::function<void(Address)> release) {
    return {.allocate = [allocate = std::move(allocate)](std::size_t bytes) { return pointer(allocate(bytes)); },
            .free =
                [release = std::move(release)](void* memory, std::size_t /*bytes*/) {
                    try {
                        release(reinterpret_cast<Address>(memory));
                    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): Python is shutting down.
                    }
                }};
}

void bind_engine(nb::module_& module) {
    using namespace nb::literals;
    nb::class_<Passes>(module, "Passes")
        .def(nb::init<bool, bool, bool, bool>(), "infer"_a = false, "train"_a = false, "backward"_a = false,
             "second"_a = false);
    nb::class_<Allocator>(module, "Allocator").def(nb::new_(&make_allocator));
    nb::class_<Engine>(module, "Engine")
        .def(nb::new_([](std::string device, const std::optional<Path>& cache_dir, const std::optional<Path>& nvrtc,
                         Warn warn, const std::optional<Allocator>& allocator) {
                 return Engine({.device = std::move(device),
                                .cache_dir = cache_dir.value_or(Path()),
                                .nvrtc = nvrtc.value_or(Path()),
                                .log = warnings_to(std::move(warn)),
                                .allocator = allocator.value_or(Allocator())});
             }),
             "device"_a, "cache_dir"_a.none(), "nvrtc"_a.none(), "warn"_a, "allocator"_a.none())
        .def(
            "warm",
            [](const Engine& engine, const Config& config, std::string arch, const Passes& passes) {
                const WarmResult result = engine.warm(config, {.arch = std::move(arch), .passes = passes});
                return std::tuple(result.compiled, result.cached);
            },
            Unlocked())
        .def(
            "tune",
            [](const Engine& engine, const Config& config, const Passes& passes, double seconds,
               std::vector<std::int64_t> rows, const GivenFloats& sample, const TuneStep& step) {
                return engine.tune(config, {.passes = passes,
                                            .seconds = seconds,
                                            .rows = std::move(rows),
                                            .sample = {sample.data(), sample.size()},
                                            .progress = [&](const TuneProgress& now) {
                                                step(std::string(now.pass), now.candidates, now.seconds);
                                            }});
            },
            Unlocked())
        .def(
            "inspect", [](const Engine& engine, const Config& config) { return engine.inspect(config); }, Unlocked())
        .def(
            "synchronize", [](const Engine& engine, Address stream) { engine.synchronize({pointer(stream)}); },
            Unlocked());
}

}  // namespace
}  // namespace kiln::python

NB_MODULE(_core, module) {  // NOLINT: the macro is nanobind's.
    using namespace kiln::python;
    // PyTorch keeps its operators, and so the models that they cache, until the process ends.
    nb::set_leak_warnings(false);
    nb::register_exception_translator(translate);
    module.def("version", &kiln::version);
    module.def("architectures", &kiln::architectures);
    module.def("all_targets", [](const kiln::Config& config) { return kiln::all_targets({&config, 1}); });
    bind_config(module);
    bind_engine(module);
    bind_arrays(module);
    bind_model(module);
    bind_adam(module);
    bind_tensors(module);
}
