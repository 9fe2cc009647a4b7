#include "jit/ascii_names.hpp"

#include "base/byte_order_mark.hpp"
#include "base/os.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace kiln::detail::jit {
namespace {

bool is_beyond_ascii(char c) {
    return (c & 0x80) != 0;
}

}  // namespace

Request with_ascii_names(Request request) {
    for (std::filesystem::path& folder : request.include_dirs) {
        if (std::ranges::any_of(os::text_of(folder), is_beyond_ascii)) folder = os::short_path(folder);
    }
    if (std::ranges::none_of(request.name, is_beyond_ascii)) return request;

    // The source itself is never opened, but its neighbours may be.
    const std::filesystem::path file = os::path_of(request.name);
    std::ranges::replace(request.name, '\\', '/');
    request.source = fmt::format("#line 1 \"{}\"\n{}", request.name, without_byte_order_mark(request.source));
    request.name = os::text_of(os::short_path(file.parent_path()) / file.filename());
    std::ranges::replace_if(request.name, is_beyond_ascii, '_');
    return request;
}

}  // namespace kiln::detail::jit
