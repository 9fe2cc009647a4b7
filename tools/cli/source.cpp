// kiln source: the CUDA source generated for a config.
#include "commands.hpp"
#include "configs.hpp"
#include "console.hpp"
#include "engines.hpp"

#include <nlohmann/json.hpp>

namespace kiln::cli {

ExitStatus source(const Flags& flags, const TargetArguments& arguments) {
    const Config config = load_config(arguments.config, only_variant(flags));
    const std::string text = engine_with_target(flags, !arguments.arch.empty())
                                 .source(config, {.arch = arguments.arch, .passes = arguments.passes});
    if (flags.json) {
        print_json({{"source", text}});
    } else {
        print_out("{}", text);
    }
    return ExitStatus::done;
}

}  // namespace kiln::cli
