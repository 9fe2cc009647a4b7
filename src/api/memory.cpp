#include <kiln/memory.hpp>

#include "api/engine_state.hpp"
#include "base/access.hpp"
#include "base/fail.hpp"

namespace kiln {
namespace {

char* checked_address(const Buffer& buffer, std::size_t offset, std::size_t bytes) {
    if (offset > buffer.bytes() || bytes > buffer.bytes() - offset) {
        detail::fail(ErrorKind::argument, "a copy of {} bytes at offset {} does not fit in a buffer of {} bytes", bytes,
                     offset, buffer.bytes());
    }
    return buffer.data<char>() + offset;
}

}  // namespace

Buffer::Buffer(const Engine& engine, std::size_t bytes)
    : engine_(detail::Access::state(engine)), memory_(engine_->backend().allocate(bytes)), bytes_(bytes) {}

Buffer::Buffer(Buffer&& other) noexcept = default;
Buffer& Buffer::operator=(Buffer&& other) noexcept = default;
Buffer::~Buffer() = default;

void Buffer::upload(const void* host, std::size_t bytes, const CopyOptions& options) {
    char* device = checked_address(*this, options.offset, bytes);
    if (bytes != 0) engine_->backend().upload(device, host, bytes, options.stream);
}

void Buffer::fill(const void* host) {
    upload(host, bytes_, {.stream = engine_->backend().own_stream()});
}

void Buffer::download(void* host, std::size_t bytes, const CopyOptions& options) const {
    const char* device = checked_address(*this, options.offset, bytes);
    if (bytes != 0) engine_->backend().download(host, device, bytes, options.stream);
}

Workspace::Workspace(const Engine& engine, std::size_t bytes)
    : memory_(detail::Access::state(engine)->backend().allocate(bytes)), bytes_(bytes) {}

Workspace::Workspace(void* memory, std::size_t bytes) : memory_(memory, [](void*) {}), bytes_(bytes) {}

}  // namespace kiln
