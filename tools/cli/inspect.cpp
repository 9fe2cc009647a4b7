// kiln inspect: what a config resolves to, and what it compiles to.
#include "commands.hpp"
#include "configs.hpp"
#include "console.hpp"
#include "drawing.hpp"
#include "engines.hpp"
#include "own_kernel.hpp"
#include "tune.hpp"

#include <nlohmann/json.hpp>

namespace kiln::cli {
namespace {

void print_layout(const Json& report) {
    print_out("{} inputs, {} outputs, {} parameters, {} FLOP a row\n", cell(report, "n_input_dims"),
              cell(report, "n_output_dims"), cell(report, "n_params"), cell(report, "flops_per_row"));
    print_out("\n{}", graph_as_text(report));
    Table table = {{"parameters", "offset", "shape"}};
    for (const Json& block : report.at("layout")) {
        const Json& shape = block.at("shape");
        table.push_back({cell(block, "block"), cell(block, "offset"), shape.at(0).dump() + " x " + shape.at(1).dump()});
    }
    if (table.size() > 1) print_out("\n{}", format_table(table));
}

// A report has a plan and kernels under each of these prefixes whose pass was asked for.
constexpr std::pair<const char*, const char*> kPlanKinds[] = {
    {"", ""}, {"training_", " for train and backward"}, {"second_order_", " for second"}};

void print_kernels(const Json& report, const std::string& prefix, std::string_view purpose) {
    const Json& plan = report.at(prefix + "plan");
    print_out("\n{}: {} plan{}, {}, {} summed in {}, {} bytes of workspace, NVRTC {}\n\n", cell(report, "arch"),
              cell(plan, "kind"), purpose, cell(plan, "instruction"), cell(plan, "precision"),
              cell(plan, "accumulator"), cell(plan, "workspace_bytes"), cell(report, "compiler"));
    Table table = {{"kernel", "threads", "registers", "shared bytes", "stack bytes", "spill bytes"}};
    for (const Json& kernel : report.at(prefix + "kernels")) {
        const std::string stage =
            plan.at("stages").size() > 1 ? fmt::format("stage {}: ", kernel.at("stage").get<int>() + 1) : "";
        table.push_back({stage + cell(kernel, "name"), cell(kernel, "threads"), cell(kernel, "registers"),
                         cell(kernel, "shared_bytes"), cell(kernel, "stack_bytes"), cell(kernel, "spill_bytes")});
    }
    print_out("{}", format_table(table));
    for (const Json& range : plan.at("tuning")) {
        print_out("tuned, from {} rows: {}\n", cell(range, "from_rows"), format_choices(range.at("choices")));
    }
}

void print_report(const Json& report) {
    print_out("{}\n{}\n\n", cell(report, "name"), report.at("config").dump(2));
    print_layout(report);
    for (const auto& [prefix, purpose] : kPlanKinds) {
        if (report.contains(std::string(prefix) + "plan")) print_kernels(report, prefix, purpose);
    }
}

ExitStatus inspect_kernel(const Flags& flags, const TargetArguments& arguments) {
    const OwnKernel kernel = load_kernel(flags, arguments.kernel);
    const Engine engine = engine_with_target(flags, !arguments.arch.empty());
    const Json report =
        Json::parse(engine.inspect(kernel.source, kernel.entry, kernel.options, {.arch = arguments.arch}));
    if (flags.json) {
        print_json(report);
    } else {
        const Table table = {{"kernel", "registers", "shared bytes", "stack bytes", "spill bytes"},
                             {cell(report, "name"), cell(report, "registers"), cell(report, "shared_bytes"),
                              cell(report, "stack_bytes"), cell(report, "spill_bytes")}};
        print_out("{}, NVRTC {}\n\n{}", cell(report, "arch"), cell(report, "compiler"), format_table(table));
    }
    return ExitStatus::done;
}

}  // namespace

ExitStatus inspect(const Flags& flags, const TargetArguments& arguments) {
    if (!arguments.kernel.file.empty()) return inspect_kernel(flags, arguments);
    if (arguments.config.empty()) reject("inspect needs a config or --kernel");
    const std::vector<NamedConfig> configs = load_configs(flags, {arguments.config});
    const Engine engine = arguments.arch.empty() ? open_device(flags).engine : unopened_engine(flags);
    Json reports = Json::array();
    for (const auto& [name, config] : configs) {
        Json report = {{"name", name}};
        report.update(Json::parse(engine.inspect(config, {.arch = arguments.arch, .passes = arguments.passes})));
        if (arguments.dot) {
            print_out("{}", graph_as_dot(report));
        } else if (!flags.json) {
            if (!reports.empty()) print_out("\n");
            print_report(report);
        }
        reports.push_back(std::move(report));
    }
    if (flags.json) print_json(reports.size() == 1 ? reports.front() : reports);
    if (!reports.front().contains("arch")) log_line(LogLevel::info, "add --arch to see the plan and the kernels");
    return ExitStatus::done;
}

}  // namespace kiln::cli
