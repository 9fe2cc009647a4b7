#include "drawing.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace kiln::cli {
namespace {

constexpr std::pair<const char*, const char*> kPlans[] = {
    {"plan", "infer"}, {"training_plan", "train"}, {"second_order_plan", "second"}};

/// An input, a node, or last the outputs.
struct Box {
    std::string name;
    std::string kind;
    std::string width;
    std::string params = {};
    std::vector<std::string> reads = {};
};

std::string node_named_by(const std::string& reference) {
    return reference.substr(0, reference.find('['));
}

bool reads(const Box& box, const std::string& name) {
    return std::ranges::count(box.reads, name, node_named_by) != 0;
}

std::vector<Box> boxes_of(const Json& report) {
    const Json& graph = report.at("graph");
    std::vector<Box> boxes;
    for (const Json& input : graph.at("inputs")) boxes.push_back({cell(input, "name"), "input", cell(input, "n_dims")});
    for (const Json& node : graph.at("nodes")) {
        const char* note = node.at("needed") == false ? " (not needed)" : node.at("frozen") == true ? " (frozen)" : "";
        boxes.push_back({cell(node, "name"), cell(node, "otype") + note, cell(node, "n_dims"), cell(node, "n_params"),
                         node.at("input")});
    }
    boxes.push_back({"(outputs)", "", cell(report, "n_output_dims"), cell(report, "n_params"), graph.at("outputs")});
    return boxes;
}

/// The stages of a plan that work a node out, counted from 1. An encoding is part of each MLP that reads it.
std::string stages_of(const Json& plan, const std::string& node) {
    std::vector<int> numbers;
    int number = 0;
    for (const Json& stage : plan.at("stages")) {
        ++number;
        if (std::ranges::count(stage.at("nodes").get<std::vector<std::string>>(), node) != 0) numbers.push_back(number);
    }
    return fmt::format("{}", fmt::join(numbers, ","));
}

/// Each value has a lane from its own line, marked `o`, down to its last reader. A `+` on a lane reads it.
std::vector<std::string> lanes_of(const std::vector<Box>& boxes) {
    std::vector<std::string> lanes;  // The value in each. Empty if it is free.
    std::vector<std::string> lines;
    for (auto box = boxes.begin(); box != boxes.end(); ++box) {
        const auto is_read_later = [&](const std::string& name) {
            return std::any_of(box + 1, boxes.end(), [&](const Box& later) { return reads(later, name); });
        };
        std::string marks;
        for (std::string& lane : lanes) {
            marks += lane.empty() ? ' ' : reads(*box, lane) ? '+' : '|';
            if (!is_read_later(lane)) lane.clear();
        }
        // A lane that has just ended here is taken first, so that a chain of nodes is one straight line.
        std::size_t own = 0;
        while (own < lanes.size() && !(lanes[own].empty() && marks[own] == '+')) ++own;
        if (own == lanes.size()) own = std::ranges::find(lanes, "") - lanes.begin();
        lanes.resize(std::max(lanes.size(), own + 1));
        marks.resize(lanes.size(), ' ');
        marks[own] = 'o';
        if (is_read_later(box->name)) lanes[own] = box->name;

        std::string& line = lines.emplace_back();
        for (std::size_t i = 0; i < marks.size(); ++i) {
            const char gap = i >= marks.find_first_of("+o") && i < marks.find_last_of("+o") ? '-' : ' ';
            line += {marks[i] == ' ' ? gap : marks[i], gap};
        }
    }
    for (std::string& line : lines) line.resize(2 * lanes.size(), ' ');
    return lines;
}

}  // namespace

std::string graph_as_text(const Json& report) {
    const std::vector<Box> boxes = boxes_of(report);
    const std::vector<std::string> lanes = lanes_of(boxes);
    Table table = {{"graph", "kind", "reads", "width", "parameters"}};
    for (std::size_t i = 0; i < boxes.size(); ++i) {
        const Box& box = boxes[i];
        table.push_back(
            {lanes[i] + box.name, box.kind, fmt::format("{}", fmt::join(box.reads, ", ")), box.width, box.params});
    }
    for (const auto& [key, pass] : kPlans) {
        if (!report.contains(key)) continue;
        table.front().push_back(fmt::format("{} stage", pass));
        for (std::size_t i = 0; i < boxes.size(); ++i) table[i + 1].push_back(stages_of(report.at(key), boxes[i].name));
    }
    return format_table(table, 3);
}

std::string graph_as_dot(const Json& report) {
    // Names hold only letters, digits and _, so quotes are all that they need.
    std::string text = "digraph model {\n    rankdir=LR;\n    node [shape=box];\n";
    for (const Box& box : boxes_of(report)) {
        std::vector<std::string> lines = {box.name, box.kind, box.width + " wide"};
        if (!box.params.empty() && box.params != "0") lines.push_back(box.params + " parameters");
        for (const auto& [key, pass] : kPlans) {
            const std::string stages = report.contains(key) ? stages_of(report.at(key), box.name) : "";
            if (!stages.empty()) lines.push_back(fmt::format("{} stage {}", pass, stages));
        }
        std::erase(lines, "");
        text += fmt::format("    \"{}\" [label=\"{}\"];\n", box.name, fmt::join(lines, "\\n"));
        for (const std::string& reference : box.reads) {
            const std::string node = node_named_by(reference);
            text +=
                fmt::format("    \"{}\" -> \"{}\" [label=\"{}\"];\n", node, box.name, reference.substr(node.size()));
        }
    }
    return text + "}\n";
}

}  // namespace kiln::cli
