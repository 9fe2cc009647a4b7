// kiln check: a device's results against the double-precision reference.
#include "commands.hpp"
#include "configs.hpp"
#include "console.hpp"
#include "engines.hpp"

#include <nlohmann/json.hpp>

namespace kiln::cli {
namespace {

std::string describe_error(const Json& comparison) {
    const Json& error = comparison.at("error");
    return fmt::format("error {}, tolerance {:.1e}",
                       error.is_null() ? "not finite" : fmt::format("{:.1e}", error.get<double>()),
                       comparison.at("tolerance").get<double>());
}

void print_result(const Json& result) {
    // Only inference has an error of its own.
    const std::string outputs = result.contains("error") ? describe_error(result) + ", " : "";
    print_out("{} {}: {}{} rows on {} ({})\n", result.at("passed").get<bool>() ? "ok    " : "FAILED",
              cell(result, "name"), outputs, cell(result, "rows"), cell(result, "device"), cell(result, "plan"));
    for (const Json& gradient : result.value("gradients", Json::array())) {
        const std::string block = gradient.value("worst_block", "");
        print_out("         {}: {}{}\n", cell(gradient, "name"), describe_error(gradient),
                  block.empty() ? "" : fmt::format(" (at {})", block));
    }
    if (result.contains("problem")) print_out("         {}\n", cell(result, "problem"));
}

}  // namespace

ExitStatus check(const Flags& flags, const CheckArguments& arguments) {
    const std::vector<NamedConfig> configs = load_configs(flags, arguments.configs);
    const Engine engine = open_device(flags).engine;
    const CheckOptions options = {.seed = flags.seed, .rows = arguments.rows, .passes = arguments.passes};
    Json results = Json::array();
    bool passed = true;
    for (const auto& [name, config] : configs) {
        Json result = {{"name", name}};
        result.update(Json::parse(engine.check(config, options)));
        passed = passed && result.at("passed").get<bool>();
        if (!flags.json) print_result(result);
        results.push_back(std::move(result));
    }
    if (flags.json) print_json({{"passed", passed}, {"results", results}});
    return passed ? ExitStatus::done : ExitStatus::failed;
}

}  // namespace kiln::cli
