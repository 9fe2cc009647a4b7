#pragma once

#include <string>
#include <string_view>

namespace kiln::detail {

/// XXH3-128 as 32 hexadecimal digits. It tells contents apart and reveals damage; it does not resist forgery.
std::string digest(std::string_view bytes);

}  // namespace kiln::detail
