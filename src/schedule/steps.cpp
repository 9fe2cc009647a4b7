// All subgraphs but the last run forward and store their values. Then each runs its own backward pass, from the last to
// the first, and works its activations out again. A second-order pass does the same with tangents beside both.
#include "schedule/steps.hpp"

#include <algorithm>
#include <utility>

namespace kiln::detail {
namespace {

/// Where one quantity lies for the model's inputs and for each stored node: their values, say, or their gradients.
struct Sheet {
    std::vector<ColumnRun> of_nodes;
    std::vector<ColumnRun> of_subgraphs;             ///< All that each one stores.
    std::vector<std::vector<char>> is_written = {};  ///< By node and column, while gradients add up.

    [[nodiscard]] ColumnRun of(const Slice& slice) const { return of_nodes[slice.node].part(slice.first, slice.count); }

    /// Nothing unless they already lie side by side.
    [[nodiscard]] std::optional<ColumnRun> run_of(const Slices& slices) const {
        ColumnRun run = of(slices.front()).part(0, 0);
        for (const Slice& slice : slices) {
            if (of(slice).matrix != run.matrix || of(slice).first != run.first + run.count) return {};
            run.count += slice.count;
        }
        return run;
    }
};

class StepLister {
public:
    StepLister(Operation operation, const ModelGraph& model, std::span<const Subgraph> subgraphs, Wanted wanted,
               const PlanNumbers& plan_number)
        : operation_(operation),
          model_(model),
          subgraphs_(subgraphs),
          last_(subgraphs.size() - 1),
          wanted_(wanted),
          plan_number_(plan_number),
          wants_gradient_(model.nodes.size(), wanted.inputs),
          inputs_(subgraphs.size()),
          directions_(subgraphs.size()) {}

    StepList list() && {
        go_forward();
        if (operation_ == Operation::inference) {
            ByRole<ColumnRun> views = views_of(last_);
            views[Role::output] = call_outputs(Role::output);
            add({plan_number_(operation_, last_), views});
        } else {
            go_backward();
        }
        return std::move(list_);
    }

private:
    [[nodiscard]] bool is_second_order() const { return operation_ == Operation::second_order; }
    [[nodiscard]] ColumnRun call_inputs(Role role) const { return {role, 0, model_.n_inputs}; }
    [[nodiscard]] ColumnRun call_outputs(Role role) const { return {role, 0, model_.n_outputs}; }

    ColumnRun new_area(int width) {
        return {Area{std::exchange(list_.area_columns, list_.area_columns + width), width}, 0, width};
    }

    Sheet new_sheet(const ColumnRun& of_inputs) {
        Sheet sheet{std::vector<ColumnRun>(model_.nodes.size()), {}};
        const auto place = [&](const Slices& values, const ColumnRun& run) {
            int column = 0;
            for (const Slice& value : values)
                sheet.of_nodes[value.node] = run.part(std::exchange(column, column + value.count), value.count);
        };
        place(model_.inputs(), of_inputs);
        for (const Subgraph& subgraph : subgraphs_.first(last_))
            place(subgraph.outputs, sheet.of_subgraphs.emplace_back(new_area(subgraph.n_outputs)));
        for (const ColumnRun& run : sheet.of_nodes) sheet.is_written.emplace_back(run.count);
        return sheet;
    }

    void add(const PlanStep& step) { list_.steps.emplace_back(step); }

    void add(const Move& move) {
        if (list_.steps.empty() || !std::holds_alternative<CopyStep>(list_.steps.back()))
            list_.steps.emplace_back(CopyStep{});
        std::get<CopyStep>(list_.steps.back()).moves.push_back(move);
    }

    ColumnRun side_by_side(const Sheet& sheet, const Slices& slices) {
        if (const std::optional<ColumnRun> run = sheet.run_of(slices)) return *run;
        const ColumnRun area = new_area(width_of(slices));
        int column = 0;
        for (const Slice& slice : slices)
            add(Move{sheet.of(slice), area.part(std::exchange(column, column + slice.count), slice.count)});
        return area;
    }

    [[nodiscard]] ByRole<ColumnRun> views_of(std::size_t subgraph) const {
        ByRole<ColumnRun> views;
        views[Role::input] = inputs_[subgraph];
        views[Role::direction] = directions_[subgraph];
        return views;
    }

    void go_forward() {
        const Sheet values = new_sheet(call_inputs(Role::input));
        const Sheet tangents = is_second_order() ? new_sheet(call_inputs(Role::direction)) : Sheet{};
        for (std::size_t i = 0; i <= last_; ++i) {
            const Subgraph& subgraph = subgraphs_[i];
            inputs_[i] = side_by_side(values, subgraph.inputs);
            if (is_second_order()) directions_[i] = side_by_side(tangents, subgraph.inputs);
            if (i == last_) return;
            for (const Slice& value : subgraph.outputs)
                wants_gradient_[value.node] = trains(subgraph) || feeds_gradient(subgraph);

            ByRole<ColumnRun> views = views_of(i);
            views[Role::output] = values.of_subgraphs[i];
            add({plan_number_(Operation::inference, i), views});
            if (!is_second_order()) continue;
            views[Role::signal] = views[Role::output];  // Only the tangents are kept, and any signal gives those.
            views[Role::output] = tangents.of_subgraphs[i];
            add({plan_number_(operation_, i), views});
        }
    }

    [[nodiscard]] bool trains(const Subgraph& subgraph) const {
        return wanted_.params && (subgraph.trains_layers() || subgraph.trains_tables());
    }

    [[nodiscard]] bool feeds_gradient(const Subgraph& subgraph) const {
        return std::ranges::any_of(subgraph.inputs, [&](const Slice& input) { return wants_gradient_[input.node]; });
    }

    /// The caller's view takes one term, but its precision may be too low for a sum.
    [[nodiscard]] bool shares_inputs() const {
        std::vector<int> readers(model_.n_inputs);
        for (const Subgraph& subgraph : subgraphs_) {
            for (const Slice& slice : subgraph.inputs) {
                for (int i = 0; model_.nodes[slice.node].is_input() && i < slice.count; ++i)
                    ++readers[model_.input_column(slice) + i];
            }
        }
        return std::ranges::max(readers) > 1;
    }

    void go_backward() {
        const bool sums_inputs = wanted_.inputs && shares_inputs();
        const ColumnRun of_inputs = sums_inputs ? new_area(model_.n_inputs) : call_inputs(Role::input_gradient);
        // What the call asks for, and in a second-order pass the ordinary gradients, which are the signals.
        Sheet results = new_sheet(of_inputs);
        Sheet signals = is_second_order() ? new_sheet({}) : Sheet{};
        for (std::size_t i = last_ + 1; i-- > 0;) {
            const Subgraph& subgraph = subgraphs_[i];
            const bool is_last = i == last_;
            if (!is_last && !trains(subgraph) && !feeds_gradient(subgraph)) continue;
            const auto signal_in = [&](Sheet& sheet, Role role) {
                if (!is_last) complete(sheet, subgraph.outputs);
                return is_last ? call_outputs(role) : sheet.of_subgraphs[i];
            };
            PlanStep step{plan_number_(operation_, i), views_of(i), is_last, trains(subgraph)};
            step.views[Role::signal] = signal_in(is_second_order() ? signals : results, Role::signal);
            if (is_second_order()) {
                const auto is_inner = [&](const Slice& input) { return takes_gradient(signals, input); };
                if (std::ranges::any_of(subgraph.inputs, is_inner))
                    add_backward({plan_number_(Operation::training, i), step.views}, subgraph.inputs, signals);
                step.views[Role::first_order] = signal_in(results, Role::first_order);
            }
            if (is_last) {
                step.views[Role::output] = call_outputs(Role::output);
                step.views[Role::pdf] = call_outputs(Role::pdf);
            }
            add_backward(step, subgraph.inputs, results);
        }
        if (wanted_.inputs) complete(results, model_.inputs());
        if (sums_inputs) add(Move{of_inputs, call_inputs(Role::input_gradient)});
    }

    [[nodiscard]] bool takes_gradient(const Sheet& sheet, const Slice& slice) const {
        return wants_gradient_[slice.node] && !std::holds_alternative<std::monostate>(sheet.of(slice).matrix);
    }

    /// Adds a step whose input gradient goes to the sheet: straight there, if it is the first term.
    void add_backward(PlanStep step, const Slices& inputs, Sheet& sheet) {
        const auto takes = [&](const Slice& slice) { return takes_gradient(sheet, slice); };
        const auto is_first_term = [&](const Slice& slice) {
            return takes(slice) && std::ranges::count(written(sheet, slice), 1) == 0;
        };
        if (std::ranges::none_of(inputs, takes)) return add(step);
        const std::optional<ColumnRun> in_place =
            std::ranges::all_of(inputs, is_first_term) ? sheet.run_of(inputs) : std::nullopt;
        const ColumnRun terms = step.views[Role::input_gradient] = in_place ? *in_place : new_area(width_of(inputs));
        add(step);
        int column = 0;
        for (const Slice& slice : inputs) {
            if (takes(slice)) {
                write(sheet, slice, [&](const Slice& run, bool has_terms) {
                    if (!in_place)
                        add(Move{terms.part(column + run.first - slice.first, run.count), sheet.of(run), has_terms});
                });
            }
            column += slice.count;
        }
    }

    /// Columns that nothing has read have a gradient of 0.
    void complete(Sheet& sheet, const Slices& values) {
        for (const Slice& value : values) {
            write(sheet, value, [&](const Slice& run, bool has_terms) {
                if (!has_terms) add(Move{{}, sheet.of(run)});
            });
        }
    }

    static std::span<char> written(Sheet& sheet, const Slice& slice) {
        return std::span(sheet.is_written[slice.node]).subspan(slice.first, slice.count);
    }

    /// Calls `visit(run, has_terms)` for each run of a slice's columns that are alike in that, and marks them all.
    template <class Visit>
    static void write(Sheet& sheet, const Slice& slice, const Visit& visit) {
        const auto flags = written(sheet, slice);
        for (auto first = flags.begin(); first != flags.end();) {
            const bool has_terms = *first != 0;
            const auto end = std::find(first, flags.end(), has_terms ? 0 : 1);
            visit(
                Slice{slice.node, slice.first + static_cast<int>(first - flags.begin()), static_cast<int>(end - first)},
                has_terms);
            first = end;
        }
        std::ranges::fill(flags, 1);
    }

    Operation operation_;
    const ModelGraph& model_;
    std::span<const Subgraph> subgraphs_;
    std::size_t last_;
    Wanted wanted_;
    const PlanNumbers& plan_number_;
    std::vector<bool> wants_gradient_;  ///< By node.
    std::vector<ColumnRun> inputs_;     ///< These two are by subgraph.
    std::vector<ColumnRun> directions_;
    StepList list_;
};

}  // namespace

StepList list_steps(Operation operation, const ModelGraph& model, std::span<const Subgraph> subgraphs, Wanted wanted,
                    const PlanNumbers& plan_number) {
    return StepLister(operation, model, subgraphs, wanted, plan_number).list();
}

}  // namespace kiln::detail
