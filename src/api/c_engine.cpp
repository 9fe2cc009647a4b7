// The C interface to engines.
#include "api/c_arguments.hpp"

namespace kiln::detail::c_api {
namespace {

Allocator to_allocator(const kiln_engine_options& given) {
    Allocator allocator;
    if (given.allocate != nullptr) {
        allocator.allocate = [allocate = given.allocate, user = given.allocator_user](std::size_t bytes) {
            return allocate(user, bytes);
        };
    }
    if (given.deallocate != nullptr) {
        allocator.free = [deallocate = given.deallocate, user = given.allocator_user](void* memory, std::size_t bytes) {
            // Destructors call this, so an exception from it would end the process.
            guarded("deallocate", [&] { deallocate(user, memory, bytes); });
        };
    }
    return allocator;
}

EngineOptions to_engine_options(const kiln_engine_options* options) {
    const auto given = read_struct(options, "options");
    EngineOptions made;
    if (given.device != nullptr) made.device = given.device;
    made.cache_dir = to_path(given.cache_dir);
    made.cache_read_dirs = to_paths(given.cache_read_dirs, given.n_cache_read_dirs, "cache_read_dirs");
    made.cache_max_bytes = given.cache_max_bytes;
    made.nvrtc = to_path(given.nvrtc);
    made.bundle = to_path(given.bundle);
    made.bundle_bytes = to_bytes(given.bundle_data, given.bundle_bytes, "bundle_data");
    made.log = to_log(given.log, given.log_user);
    made.allocator = to_allocator(given);
    made.cache_only = given.cache_only != 0;
    made.untuned = given.untuned != 0;
    made.debug = given.debug != 0;
    made.line_info = given.line_info != 0;
    return made;
}

}  // namespace

extern "C" {

const char* kiln_version() {
    return KILN_VERSION;
}

kiln_status kiln_engine_create(const kiln_engine_options* options, kiln_engine** engine) {
    return create(__func__, engine, [&] { return Engine(to_engine_options(options)); });
}

void kiln_engine_destroy(kiln_engine* engine) {
    delete engine;
}

kiln_status kiln_engine_device_name(const kiln_engine* engine, kiln_bytes** name) {
    return create(__func__, name, [&] { return held(engine, "engine").device_name(); });
}

kiln_status kiln_engine_diagnose(const kiln_engine* engine, kiln_bytes** json) {
    return create(__func__, json, [&] { return held(engine, "engine").diagnose(); });
}

kiln_status kiln_engine_warm(const kiln_engine* engine, const kiln_config* config, const kiln_target_options* target,
                             kiln_warm_result* result) {
    return guarded(__func__, [&] {
        give_warm_result(held(engine, "engine").warm(held(config, "config"), to_target_options(target)), result);
    });
}

kiln_status kiln_engine_inspect(const kiln_engine* engine, const kiln_config* config, const kiln_target_options* target,
                                kiln_bytes** json) {
    return create(__func__, json,
                  [&] { return held(engine, "engine").inspect(held(config, "config"), to_target_options(target)); });
}

kiln_status kiln_engine_synchronize(const kiln_engine* engine, void* stream) {
    return guarded(__func__, [&] { held(engine, "engine").synchronize({stream}); });
}

}  // extern "C"
}  // namespace kiln::detail::c_api
