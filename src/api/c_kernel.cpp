// The C interface to users' kernels.
#include "api/c_arguments.hpp"
#include "base/access.hpp"
#include "base/fail.hpp"

#include <cstring>

namespace kiln::detail::c_api {
namespace {

CompileOptions to_compile_options(const kiln_compile_options* options) {
    const auto given = read_struct(options, "options");
    CompileOptions made;
    if (given.name != nullptr) made.name = given.name;
    for (std::uint64_t i = 0; i < given.n_models; ++i) {
        const kiln_named_model model = read_element(given.models, i, "models");
        made.models.emplace_back(required(model.name, "a model's name"), held(model.config, "a model's config"),
                                 to_texts(model.outputs, model.n_outputs, "outputs"));
    }
    made.defines = to_texts(given.defines, given.n_defines, "defines");
    for (std::uint64_t i = 0; i < given.n_headers; ++i) {
        const kiln_source_header header = read_element(given.headers, i, "headers");
        made.headers.push_back({required(header.name, "a header's name"), required(header.text, "a header's text")});
    }
    made.include_dirs = to_paths(given.include_dirs, given.n_include_dirs, "include_dirs");
    made.include_id = to_text(given.include_id);
    made.options = to_texts(given.nvrtc_options, given.n_nvrtc_options, "nvrtc_options");
    return made;
}

DeviceParamsOptions to_device_params_options(const kiln_device_params_options* options) {
    const auto given = read_struct(options, "options");
    return {.max_level = to_max_level(given.max_level, given.exact_max_level),
            .stream = given.stream,
            .outputs = to_texts(given.outputs, given.n_outputs, "outputs"),
            .level_weights = to_span(given.level_weights, given.n_level_weights, "level_weights")};
}

/// Unlike other structs, this one is of no use when it is cut short.
template <class Value>
void give_device_params(const Value& value, kiln_device_params* params) {
    kiln_device_params ours = {.size = 0, .bytes = sizeof value, .weights_bytes = sizeof(DeviceParams), .value = {}};
    static_assert(sizeof value <= sizeof ours.value);
    std::memcpy(ours.value, &value, sizeof value);
    constexpr std::size_t kNeeded = offsetof(kiln_device_params, value) + sizeof value;
    if (required(params, "params")->size < kNeeded)
        fail(ErrorKind::argument, "the size in params is {}, but the value needs {}", params->size, kNeeded);
    fill_struct(params, ours, "params");
}

LaunchOptions to_launch_options(std::int64_t grid_x, std::int64_t block_x, const kiln_launch_options* options) {
    const auto given = read_struct(options, "options");
    const auto side = [](std::int64_t count) { return count != 0 ? count : 1; };
    return {.grid = {grid_x, side(given.grid_y), side(given.grid_z)},
            .block = {block_x, side(given.block_y), side(given.block_z)},
            .shared_bytes = given.shared_bytes,
            .stream = given.stream};
}

}  // namespace

extern "C" {

kiln_status kiln_kernel_compile(const kiln_engine* engine, const char* source, const char* entry,
                                const kiln_compile_options* options, kiln_kernel** kernel) {
    return create(__func__, kernel, [&] {
        return held(engine, "engine")
            .compile(required(source, "source"), required(entry, "entry"), to_compile_options(options));
    });
}

void kiln_kernel_destroy(kiln_kernel* kernel) {
    delete kernel;
}

kiln_status kiln_engine_warm_kernel(const kiln_engine* engine, const char* source, const char* entry,
                                    const kiln_compile_options* options, const kiln_target_options* target,
                                    kiln_warm_result* result) {
    return guarded(__func__, [&] {
        const Engine& warmed = held(engine, "engine");
        give_warm_result(warmed.warm(required(source, "source"), required(entry, "entry"), to_compile_options(options),
                                     to_target_options(target)),
                         result);
    });
}

kiln_status kiln_model_device_params(const kiln_model* model, const kiln_device_params_options* options,
                                     kiln_device_params* params) {
    return guarded(__func__, [&] {
        give_device_params(held(model, "model").device_params(to_device_params_options(options)), params);
    });
}

kiln_status kiln_trainer_device_params(kiln_trainer* trainer, const kiln_device_params_options* options,
                                       kiln_device_params* params) {
    return guarded(__func__, [&] {
        give_device_params(held(trainer, "trainer").device_params(to_device_params_options(options)), params);
    });
}

kiln_status kiln_kernel_launch(const kiln_kernel* kernel, int64_t grid_x, int64_t block_x, const void* const* arguments,
                               const uint64_t* argument_bytes, uint64_t n_arguments,
                               const kiln_launch_options* options) {
    return guarded(__func__, [&] {
        const Kernel& launched = held(kernel, "kernel");
        const auto values = to_span(arguments, n_arguments, "arguments");
        const auto sizes = to_span(argument_bytes, n_arguments, "argument_bytes");
        std::vector<Argument> packed(values.size());
        for (std::size_t i = 0; i < values.size(); ++i) {
            if (values[i] == nullptr) fail(ErrorKind::argument, "arguments[{}] is null, and must point to a value", i);
            packed[i] = {values[i], sizes[i]};
        }
        Access::launch(launched, to_launch_options(grid_x, block_x, options), packed);
    });
}

kiln_status kiln_kernel_get_resources(const kiln_kernel* kernel, kiln_kernel_resources* resources) {
    return guarded(__func__, [&] {
        const KernelResources found = held(kernel, "kernel").resources();
        fill_struct(resources,
                    {.size = 0,
                     .registers = found.registers,
                     .stack_bytes = found.stack_bytes,
                     .spill_bytes = found.spill_bytes,
                     .shared_bytes = found.shared_bytes},
                    "resources");
    });
}

kiln_status kiln_kernel_function(const kiln_kernel* kernel, void** function) {
    return guarded(__func__, [&] { *required(function, "function") = held(kernel, "kernel").function(); });
}

kiln_status kiln_kernel_variable(const kiln_kernel* kernel, const char* name, void** data, uint64_t* bytes) {
    return guarded(__func__, [&] {
        const KernelVariable found = held(kernel, "kernel").variable(required(name, "name"));
        *required(data, "data") = found.data;
        if (bytes != nullptr) *bytes = found.bytes;
    });
}

}  // extern "C"
}  // namespace kiln::detail::c_api
