#include <kiln/bundle.hpp>

#include "base/files.hpp"
#include "jit/bundle.hpp"

#include <span>

namespace kiln {

Bundle::Bundle() : state_(std::make_shared<detail::jit::Bundle>()) {}

Bundle Bundle::load(const std::filesystem::path& file) {
    Bundle bundle;
    bundle.state_ = std::make_shared<detail::jit::Bundle>(file);
    return bundle;
}

std::vector<std::byte> Bundle::save_to_memory() const {
    const std::string encoded = state_->encode();
    const auto bytes = std::as_bytes(std::span(encoded));
    return {bytes.begin(), bytes.end()};
}

void Bundle::save(const std::filesystem::path& file) const {
    detail::ResultFile result(file);
    result.write(state_->encode());
    result.commit();
}

}  // namespace kiln
