// The C interface to trainers.
#include "api/c_arguments.hpp"

namespace kiln::detail::c_api {
namespace {

TrainerOptions to_trainer_options(const kiln_trainer_options* options) {
    const auto given = read_struct(options, "options");
    return {.backward_rows = given.backward_rows,
            .train_rows = given.train_rows,
            .outputs = to_texts(given.outputs, given.n_outputs, "outputs"),
            .stream = given.stream};
}

SaveOptions to_save_options(const kiln_save_options* options) {
    const auto given = read_struct(options, "options");
    return {.optimizer_state = given.skip_optimizer_state == 0,
            .stream = given.stream,
            .inference_params = to_span(given.inference_params, given.n_inference_params, "inference_params")};
}

}  // namespace

extern "C" {

kiln_status kiln_trainer_create(kiln_model* model, const kiln_trainer_options* options, kiln_trainer** trainer) {
    return create(__func__, trainer, [&] { return Trainer{held(model, "model"), to_trainer_options(options)}; });
}

kiln_status kiln_trainer_load(const kiln_engine* engine, const char* file, const kiln_load_options* load_options,
                              const kiln_trainer_options* options, kiln_trainer** trainer) {
    return create(__func__, trainer, [&] {
        return Trainer::load(held(engine, "engine"), to_path(required(file, "file")), to_load_options(load_options),
                             to_trainer_options(options));
    });
}

kiln_status kiln_trainer_load_from_memory(const kiln_engine* engine, const void* checkpoint, uint64_t bytes,
                                          const kiln_load_options* load_options, const kiln_trainer_options* options,
                                          kiln_trainer** trainer) {
    return create(__func__, trainer, [&] {
        return Trainer::load(held(engine, "engine"), to_bytes(checkpoint, bytes, "checkpoint"),
                             to_load_options(load_options), to_trainer_options(options));
    });
}

void kiln_trainer_destroy(kiln_trainer* trainer) {
    delete trainer;
}

kiln_status kiln_trainer_save(const kiln_trainer* trainer, const char* file, const kiln_save_options* options) {
    return guarded(__func__,
                   [&] { held(trainer, "trainer").save(to_path(required(file, "file")), to_save_options(options)); });
}

kiln_status kiln_trainer_save_to_memory(const kiln_trainer* trainer, const kiln_save_options* options,
                                        kiln_bytes** checkpoint) {
    return create(__func__, checkpoint,
                  [&] { return held(trainer, "trainer").save_to_memory(to_save_options(options)); });
}

kiln_status kiln_trainer_model(const kiln_trainer* trainer, kiln_model** model) {
    return create(__func__, model, [&] { return held(trainer, "trainer").model(); });
}

kiln_status kiln_trainer_prepare(const kiln_trainer* trainer, const kiln_prepare_options* options) {
    return guarded(__func__, [&] { held(trainer, "trainer").prepare(to_prepare_options(options)); });
}

kiln_status kiln_trainer_flush(kiln_trainer* trainer, void* stream) {
    return guarded(__func__, [&] { held(trainer, "trainer").flush({stream}); });
}

kiln_status kiln_trainer_optimize(kiln_trainer* trainer, void* stream) {
    return guarded(__func__, [&] { held(trainer, "trainer").optimize({stream}); });
}

kiln_status kiln_trainer_get_status(const kiln_trainer* trainer, void* stream, kiln_trainer_status* status) {
    return guarded(__func__, [&] {
        const TrainerStatus now = held(trainer, "trainer").status({stream});
        fill_struct(status,
                    {.size = 0,
                     .loss = now.loss,
                     .steps = now.steps,
                     .skipped_steps = now.skipped_steps,
                     .dropped_rows = now.dropped_rows},
                    "status");
    });
}

kiln_status kiln_trainer_set_hyperparameters(kiln_trainer* trainer, const char* const* overrides, uint64_t n_overrides,
                                             void* stream) {
    return guarded(__func__, [&] {
        held(trainer, "trainer").set_hyperparameters(to_texts(overrides, n_overrides, "overrides"), {stream});
    });
}

}  // extern "C"
}  // namespace kiln::detail::c_api
