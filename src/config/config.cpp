#include <kiln/config.hpp>

#include "config/document.hpp"
#include "config/read_spec.hpp"

namespace kiln {
namespace {

std::shared_ptr<const detail::Spec> make_spec(std::string_view text, const std::filesystem::path& file,
                                              const ConfigOptions& options) {
    detail::Warnings warnings(options);
    const detail::Document document(text, file, options, warnings);
    auto spec = std::make_shared<detail::Spec>(detail::read_spec(document, options));
    spec->files = document.files();
    warnings.refuse_if_strict();
    return spec;
}

}  // namespace

Config::Config(std::shared_ptr<const detail::Spec> spec) : state_(std::move(spec)) {}

Config Config::load(const std::filesystem::path& file, const ConfigOptions& options) {
    return Config(make_spec(detail::read_config_file(file), file, options));
}

Config Config::parse(std::string_view json, const ConfigOptions& options) {
    return Config(make_spec(json, {}, options));
}

int Config::n_input_dims() const {
    return state_->n_inputs;
}

int Config::n_output_dims() const {
    return state_->n_outputs;
}

std::int64_t Config::n_params() const {
    return state_->n_params;
}

std::string Config::json() const {
    return state_->resolved_json;
}

std::vector<std::filesystem::path> Config::files() const {
    return state_->files;
}

}  // namespace kiln
