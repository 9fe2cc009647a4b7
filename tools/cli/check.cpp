// kiln check: a device's results against the double-precision reference.
#include "commands.hpp"
#include "configs.hpp"
#include "console.hpp"
#include "engines.hpp"

#include <nlohmann/json.hpp>

namespace kiln::cli {
namespace {

void print_result(const Json& result) {
    const Json& error = result.at("error");
    fmt::print("{} {}: error {}, tolerance {:.1e}, {} rows on {} ({})\n",
               result.at("passed").get<bool>() ? "ok    " : "FAILED", cell(result, "name"),
               error.is_null() ? "not finite" : fmt::format("{:.1e}", error.get<double>()),
               result.at("tolerance").get<double>(), cell(result, "rows"), cell(result, "device"),
               cell(result, "plan"));
}

}  // namespace

ExitStatus check(const Flags& flags, const CheckArguments& arguments) {
    const std::vector<NamedConfig> configs = load_configs(flags, arguments.configs);
    const Engine engine = open_device(flags).engine;
    Json results = Json::array();
    bool passed = true;
    for (const auto& [name, config] : configs) {
        Json result = {{"name", name}};
        result.update(Json::parse(engine.check(config, {.seed = flags.seed, .rows = arguments.rows})));
        passed = passed && result.at("passed").get<bool>();
        if (!flags.json) print_result(result);
        results.push_back(std::move(result));
    }
    if (flags.json) print_json({{"passed", passed}, {"results", results}});
    return passed ? ExitStatus::done : ExitStatus::failed;
}

}  // namespace kiln::cli
