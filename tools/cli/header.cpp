// kiln header: a model's device functions, for programs that compile their own kernels.
#include "commands.hpp"
#include "configs.hpp"
#include "console.hpp"
#include "engines.hpp"
#include "files.hpp"

#include <nlohmann/json.hpp>

namespace kiln::cli {

ExitStatus header(const Flags& flags, const HeaderArguments& arguments) {
    // A function's outputs come in the graph's order, as `device_params` has them.
    Flags of_whole = flags;
    of_whole.config.outputs.clear();
    const Config config = load_config(arguments.config, only_variant(of_whole));
    FileRoles files;
    files.reads(arguments.config);
    files.reads(config);
    files.reads(flags.bundle);
    files.writes("--output", arguments.output);
    const std::string text =
        unopened_engine(flags).header({arguments.name, config, flags.config.outputs}, arguments.arch);
    if (!arguments.output.empty()) {
        OutputFile file(arguments.output);
        file.write(std::as_bytes(std::span(text)));
        file.commit();
    }
    if (flags.json) {
        print_json({{"header", text}});
    } else if (arguments.output.empty()) {
        print_out("{}", text);
    }
    return ExitStatus::done;
}

}  // namespace kiln::cli
