// All that one pass of a model launches: a plan for each subgraph, and the copies between them. It is plain data.
#pragma once

#include "schedule/choices.hpp"
#include "stages/plan.hpp"

#include <array>
#include <variant>
#include <vector>

namespace kiln::detail {

/// What a call's views are for. In a second-order pass, `output` receives the tangents.
enum class Role { input, output, signal, pdf, input_gradient, direction, first_order };

constexpr std::size_t kRoles = 7;

template <class T>
struct ByRole {
    std::array<T, kRoles> all = {};

    T& operator[](Role role) { return all[static_cast<std::size_t>(role)]; }
    const T& operator[](Role role) const { return all[static_cast<std::size_t>(role)]; }
};

/// A row-major fp32 matrix in scratch, with a chunk's rows.
struct Area {
    int start = 0;  ///< The widths of those before it.
    int width = 0;

    bool operator==(const Area&) const = default;
};

/// Some columns of one of the call's views, or of an area. With neither, there are none, and they read as zeros.
struct ColumnRun {
    std::variant<std::monostate, Role, Area> matrix = {};
    int first = 0;
    int count = 0;

    [[nodiscard]] ColumnRun part(int offset, int columns) const { return {matrix, first + offset, columns}; }
};

struct Move {
    ColumnRun from;
    ColumnRun to;
    bool adds = false;
};

/// Its moves happen in order.
struct CopyStep {
    std::vector<Move> moves;
};

struct PlanStep {
    std::size_t plan = 0;
    ByRole<ColumnRun> views = {};
    bool takes_loss = false;  ///< If the call has one.
    bool adds_param_gradients = false;
};

using Step = std::variant<CopyStep, PlanStep>;

/// The gradients that a call asks for.
struct Wanted {
    bool params = false;
    bool inputs = false;

    [[nodiscard]] std::size_t index() const { return (params ? 1 : 0) + (inputs ? 2 : 0); }
};

/// What a model with instances adds to a schedule.
struct InstanceSchedule {
    int count = 0;
    int column = 0;   ///< Of the inputs.
    int granule = 1;  ///< As in each plan.
    /// Of two areas that hold integers. There are none if the plan groups the rows by itself.
    Area ranks = {};
    Area order = {};
    std::int64_t params = 0;  ///< These two are from one instance to the next.
    std::int64_t table_elements = 0;

    /// The most places that so many rows take in scratch.
    [[nodiscard]] std::int64_t most_places(std::int64_t rows) const {
        return round_up(rows + std::min<std::int64_t>(rows, count + 2) * (granule - 1), granule);
    }
};

struct Schedule {
    Operation operation = Operation::inference;
    /// First the operation's own, one for each subgraph, and then any that give those their inputs and signals.
    std::vector<Plan> plans;
    std::size_t n_subgraphs = 0;
    std::array<std::vector<Step>, 4> steps;  ///< By what is `Wanted`. A function in a user's kernel has none.
    int area_columns = 0;

    /// The most columns that calls with named views may copy to scratch, beyond the areas.
    int most_staged_columns = 0;

    /// Where each plan's matrices start in the working copy, and then where they end.
    std::vector<std::int64_t> matrix_offsets;
    std::optional<InstanceSchedule> instances;

    [[nodiscard]] bool is_training() const { return plans.front().is_training(); }
    [[nodiscard]] bool copies_columns() const;
    /// By instance, in launches ahead of the plans.
    [[nodiscard]] bool groups_rows() const;

    /// From one instance's matrices to the next one's.
    [[nodiscard]] std::int64_t matrix_elements() const;
    /// That of the subgraph with the most weights.
    [[nodiscard]] const Plan& main_plan() const;
};

Schedule make_schedule(Operation operation, const ModelGraph& model, const Architecture& target,
                       const PlanChoices& asked = {});

/// The same for calls whose number of rows lies in device memory. Kernels for instances serve those as they are.
Schedule counting_rows(Schedule schedule);

/// Why a user's kernel cannot hold this model. Empty if it can.
std::string embedding_problem(const ModelGraph& model);

}  // namespace kiln::detail
