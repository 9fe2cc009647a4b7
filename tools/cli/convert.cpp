// kiln convert: from a tiny-cuda-nn snapshot to a checkpoint, or back.
#include "commands.hpp"
#include "configs.hpp"
#include "console.hpp"
#include "files.hpp"
#include "paths.hpp"

#include <nlohmann/json.hpp>

namespace kiln::cli {
namespace {

void to_snapshot(const Flags& flags, const ConvertArguments& arguments) {
    if (!arguments.config.empty() || !flags.sets.empty()) {
        reject("{} is a checkpoint, which is converted as it is; leave out --config and --set", arguments.input);
    }
    if (has_extension(arguments.output, ".safetensors") || has_extension(arguments.output, ".ingp")) {
        reject("{} is a checkpoint, so the result is a snapshot; end its name in .msgpack or .json", arguments.input);
    }
    load_config(arguments.input, only_variant(flags));  // Any flag must agree with the file.
    export_snapshot(path_of(arguments.input), path_of(arguments.output),
                    {.json_text = has_extension(arguments.output, ".json"),
                     .float_params = arguments.float_params,
                     .optimizer_state = !arguments.no_optimizer,
                     .log = input_log(flags.config.strict)});
}

void to_checkpoint(const Flags& flags, const ConvertArguments& arguments) {
    if (has_extension(arguments.output, ".msgpack") || has_extension(arguments.output, ".json")) {
        reject("{} is no checkpoint, so the result is one; end its name in .safetensors", arguments.input);
    }
    ImportOptions options = {.stored_config = only_variant(flags),
                             .optimizer_state = !arguments.no_optimizer,
                             .log = input_log(flags.config.strict)};
    if (!arguments.config.empty()) options.config = load_config(arguments.config, options.stored_config);
    import_snapshot(path_of(arguments.input), path_of(arguments.output), options);
}

}  // namespace

ExitStatus convert(const Flags& flags, const ConvertArguments& arguments) {
    if (!flags.config.outputs.empty())
        reject(
            "a converted file holds the whole model, so leave out --outputs; the commands that read it take that flag");
    FileRoles files;
    files.reads(arguments.input);
    files.reads(arguments.config);
    files.reads(flags.bundle);
    files.writes("the result", arguments.output);  // The import itself spares the config's parents.
    const bool from_checkpoint = is_checkpoint(path_of(arguments.input));
    try {
        (from_checkpoint ? to_snapshot : to_checkpoint)(flags, arguments);
    } catch (const Error& error) {
        if (std::string_view(error.what()).starts_with("cannot write")) throw;
        reject_input(error);
    }
    const char* format = from_checkpoint ? "snapshot" : "checkpoint";
    if (flags.json) {
        print_json({{"output", arguments.output}, {"format", format}});
    } else {
        print_out("{}: a {}\n", arguments.output, format);
    }
    return ExitStatus::done;
}

}  // namespace kiln::cli
