// The C interface to models and their parameters.
#include "api/c_arguments.hpp"
#include "base/fail.hpp"

#include <algorithm>

namespace kiln::detail::c_api {
namespace {

ModelOptions to_model_options(const kiln_model_options* options) {
    const auto given = read_struct(options, "options");
    return {.seed = given.seed != 0 || given.exact_seed != 0 ? given.seed : ModelOptions{}.seed,
            .seeding = to_enum(given.seeding, Seeding::trainer, "seeding"),
            .params = given.params,
            .initialize = given.keep_params == 0,
            .stream = given.stream};
}

WeightsOptions to_weights_options(const kiln_weights_options* options) {
    const auto given = read_struct(options, "options");
    return {.stream = given.stream, .averaged = given.averaged != 0};
}

void give_floats(const std::vector<float>& found, float* values, std::uint64_t count) {
    if (count != found.size()) fail(ErrorKind::argument, "count is {}, but there are {} values", count, found.size());
    std::ranges::copy(found, to_span(values, count, "values").begin());
}

}  // namespace

extern "C" {

kiln_status kiln_model_create(const kiln_engine* engine, const kiln_config* config, const kiln_model_options* options,
                              kiln_model** model) {
    return create(__func__, model, [&] {
        return Model{held(engine, "engine"), held(config, "config"), to_model_options(options)};
    });
}

kiln_status kiln_model_load(const kiln_engine* engine, const char* file, const kiln_load_options* options,
                            kiln_model** model) {
    return create(__func__, model, [&] {
        return Model::load(held(engine, "engine"), to_path(required(file, "file")), to_load_options(options));
    });
}

kiln_status kiln_model_load_from_memory(const kiln_engine* engine, const void* checkpoint, uint64_t bytes,
                                        const kiln_load_options* options, kiln_model** model) {
    return create(__func__, model, [&] {
        return Model::load(held(engine, "engine"), to_bytes(checkpoint, bytes, "checkpoint"), to_load_options(options));
    });
}

void kiln_model_destroy(kiln_model* model) {
    delete model;
}

kiln_status kiln_model_save(const kiln_model* model, const char* file, void* stream) {
    return guarded(__func__, [&] { held(model, "model").save(to_path(required(file, "file")), {stream}); });
}

kiln_status kiln_model_save_to_memory(const kiln_model* model, void* stream, kiln_bytes** checkpoint) {
    return create(__func__, checkpoint, [&] { return held(model, "model").save_to_memory({stream}); });
}

kiln_status kiln_model_config(const kiln_model* model, kiln_config** config) {
    return create(__func__, config, [&] { return held(model, "model").config(); });
}

kiln_status kiln_model_prepare(const kiln_model* model, const kiln_prepare_options* options) {
    return guarded(__func__, [&] { held(model, "model").prepare(to_prepare_options(options)); });
}

kiln_status kiln_model_workspace_bytes(const kiln_model* model, const kiln_prepare_options* options, uint64_t* bytes) {
    return guarded(__func__, [&] {
        const PrepareOptions calls = to_prepare_options(options);
        *required(bytes, "bytes") = held(model, "model").workspace_bytes(calls.passes, calls.max_rows, calls.outputs);
    });
}

kiln_status kiln_model_get_params(const kiln_model* model, float* values, uint64_t count,
                                  const kiln_weights_options* options) {
    return guarded(__func__,
                   [&] { give_floats(held(model, "model").params(to_weights_options(options)), values, count); });
}

kiln_status kiln_model_set_params(kiln_model* model, const float* values, uint64_t count, void* stream) {
    return guarded(__func__, [&] { held(model, "model").set_params(to_span(values, count, "values"), {stream}); });
}

kiln_status kiln_model_get_block(const kiln_model* model, const char* name, float* values, uint64_t count,
                                 const kiln_weights_options* options) {
    return guarded(__func__, [&] {
        give_floats(held(model, "model").block(required(name, "name"), to_weights_options(options)), values, count);
    });
}

kiln_status kiln_model_set_block(kiln_model* model, const char* name, const float* values, uint64_t count,
                                 void* stream) {
    return guarded(__func__, [&] {
        held(model, "model").set_block(required(name, "name"), to_span(values, count, "values"), {stream});
    });
}

kiln_status kiln_model_get_gradients(const kiln_model* model, float* values, uint64_t count, void* stream) {
    return guarded(__func__, [&] { give_floats(held(model, "model").gradients({stream}), values, count); });
}

kiln_status kiln_model_params_data(kiln_model* model, float** data) {
    return guarded(__func__, [&] { *required(data, "data") = held(model, "model").params_data(); });
}

kiln_status kiln_model_gradients_data(kiln_model* model, float** data) {
    return guarded(__func__, [&] {
        required(data, "data");  // First, as lending the gradients changes how they are optimized.
        *data = held(model, "model").gradients_data();
    });
}

kiln_status kiln_model_sync_params(kiln_model* model, void* stream) {
    return guarded(__func__, [&] { held(model, "model").sync_params(stream); });
}

kiln_status kiln_model_bind_params(kiln_model* model, float* params, void* stream) {
    return guarded(__func__, [&] { held(model, "model").bind_params(params, {stream}); });
}

}  // extern "C"
}  // namespace kiln::detail::c_api
