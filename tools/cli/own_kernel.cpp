#include "own_kernel.hpp"

#include "configs.hpp"
#include "console.hpp"
#include "files.hpp"
#include "paths.hpp"

#include <map>

namespace kiln::cli {
namespace {

std::pair<std::string, std::string> name_and_file(std::string_view flag, const std::string& text) {
    const std::size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos || equals + 1 == text.size())
        reject("{} {}: expected NAME=FILE", flag, text);
    return {text.substr(0, equals), text.substr(equals + 1)};
}

/// By the model's name: the shared flags, and then its own.
std::map<std::string, Flags> flags_of_models(const Flags& shared, const KernelArguments& arguments) {
    std::map<std::string, Flags> all;
    for (const std::string& model : arguments.models) all.emplace(name_and_file("--model", model).first, shared);
    for (const std::string& text : arguments.model_flags) {
        const std::size_t dot = text.find('.');
        const auto model = all.find(text.substr(0, dot));
        if (dot == std::string::npos || model == all.end())
            reject("--model-flag {}: expected NAME.FLAG=VALUE, with the name of a --model", text);
        model->second = with_config_flag(model->second, "--" + text.substr(dot + 1));
    }
    return all;
}

}  // namespace

OwnKernel load_kernel(const Flags& flags, const KernelArguments& arguments) {
    CompileOptions options = {.name = text_of(path_of(arguments.file).filename()),
                              .defines = arguments.defines,
                              .include_dirs = paths_of(arguments.include_dirs),
                              .options = arguments.nvrtc_options,
                              .include_id = arguments.include_id};
    const std::map<std::string, Flags> of_models = flags_of_models(flags, arguments);
    std::vector<std::string> files = {arguments.file};
    for (const std::string& model : arguments.models) {
        const auto [name, file] = name_and_file("--model", model);
        options.models.emplace_back(name, load_config(file, only_variant(of_models.at(name))));
        files.push_back(file);
    }
    for (const std::string& header : arguments.headers) {
        const auto [name, file] = name_and_file("--header", header);
        options.headers.push_back({name, read_text(file)});
        files.push_back(file);
    }
    return {read_text(arguments.file), arguments.entry, std::move(options), files};
}

}  // namespace kiln::cli
