// The C interface to memory: the bytes that kiln hands out, and buffers on a device.
#include "api/c_arguments.hpp"

namespace kiln::detail::c_api {
extern "C" {

kiln_status kiln_bytes_data(const kiln_bytes* bytes, const void** data, uint64_t* count) {
    return guarded(__func__, [&] {
        const auto give = [&](const auto& contents) {
            *required(data, "data") = contents.data();
            if (count != nullptr) *count = contents.size();
        };
        std::visit(give, held(bytes, "bytes"));
    });
}

void kiln_bytes_destroy(kiln_bytes* bytes) {
    delete bytes;
}

kiln_status kiln_buffer_create(const kiln_engine* engine, uint64_t bytes, kiln_buffer** buffer) {
    return create(__func__, buffer, [&] { return Buffer(held(engine, "engine"), bytes); });
}

void kiln_buffer_destroy(kiln_buffer* buffer) {
    delete buffer;
}

kiln_status kiln_buffer_data(const kiln_buffer* buffer, void** data, uint64_t* bytes) {
    return guarded(__func__, [&] {
        *required(data, "data") = held(buffer, "buffer").data();
        if (bytes != nullptr) *bytes = buffer->value.bytes();
    });
}

kiln_status kiln_buffer_upload(kiln_buffer* buffer, uint64_t offset, const void* host, uint64_t bytes, void* stream) {
    return guarded(__func__, [&] {
        held(buffer, "buffer").upload(to_bytes(host, bytes, "host"), {.offset = offset, .stream = stream});
    });
}

kiln_status kiln_buffer_download(const kiln_buffer* buffer, uint64_t offset, void* host, uint64_t bytes, void* stream) {
    return guarded(__func__, [&] {
        const auto place = to_span(static_cast<std::byte*>(host), bytes, "host");
        held(buffer, "buffer").download(place, {.offset = offset, .stream = stream});
    });
}

}  // extern "C"
}  // namespace kiln::detail::c_api
