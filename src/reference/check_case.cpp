#include "reference/check_case.hpp"

#include "base/fail.hpp"
#include "base/half.hpp"
#include "base/integers.hpp"
#include "reference/calibrate.hpp"
#include "reference/evaluate.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <limits>
#include <numeric>

namespace kiln::detail::reference {
namespace {

constexpr float kAllLevels = std::numeric_limits<float>::infinity();

}  // namespace

std::vector<float> make_input(const Spec& spec, std::int64_t rows, Recipe recipe) {
    const std::vector<InputUse> uses = input_uses(spec);
    std::vector<float> input(static_cast<std::size_t>(rows * spec.n_inputs));
    for (std::size_t i = 0; i < input.size(); ++i) {
        const std::size_t column = i % uses.size();
        const auto [low, high] = spec.input_ranges.empty() ? InputRange{} : spec.input_ranges[column];
        const auto n_indices = static_cast<std::uint32_t>(uses[column].n_indices);
        input[i] = n_indices != 0          ? static_cast<float>(recipe.bits(Recipe::kInputStream, i) % n_indices)
                   : uses[column].as_float ? low + (high - low) * recipe.unit_value(Recipe::kInputStream, i)
                                           : std::bit_cast<float>(recipe.bits(Recipe::kInputStream, i));
    }
    return input;
}

std::vector<float> make_params(const Spec& spec, std::int64_t rows, Recipe recipe) {
    constexpr std::int64_t kSample = 128;
    // Stacked exponentials would blow up a rare row that a sample missed, so they are calibrated on every row.
    const bool stacked = std::ranges::any_of(spec.layers, [&](const Layer& layer) {
        return layer.activation.traits().explodes && &layer != &spec.layers.back();
    });
    const std::int64_t sample_rows = stacked ? std::max(rows, kSample) : kSample;
    return calibrate_params(spec, {make_input(spec, sample_rows, recipe).data(), sample_rows, spec.n_inputs}, recipe);
}

double output_tolerance(const Spec& spec) {
    if (spec.precision == Precision::fp32) return 5e-5;
    if (spec.layers.empty()) return 3e-3 * coarseness(spec);
    const bool deep = spec.layers.size() > 5;
    const bool wide_or_sine = std::any_of(spec.layers.begin(), spec.layers.end(), [](const Layer& layer) {
        return layer.inputs >= 256 || layer.activation.is<activations::Sine>() ||
               (layer.activation.formula && layer.activation.steepness() > 1);
    });
    return (deep || wide_or_sine ? 1e-2 : 5e-3) * coarseness(spec);
}

double coarseness(const ModelGraph& spec) {
    return spec.precision == Precision::bf16 ? 8 : 1;
}

float exact_in_model(const Spec& spec, float value) {
    return spec.precision == Precision::bf16 ? from_bfloat(to_bfloat(value)) : from_half(to_half(value));
}

CheckCase make_check_case(const Spec& spec, std::int64_t rows, std::uint32_t seed) {
    const Recipe recipe{seed};
    CheckCase result;
    result.params = make_params(spec, rows, recipe);
    result.input = make_input(spec, rows, recipe);
    result.expected = evaluate_exactly(spec, result.params, {result.input.data(), rows, spec.n_inputs}, kAllLevels);
    result.tolerance = output_tolerance(spec);
    return result;
}

std::vector<PartError> param_errors(const Spec& spec, std::span<const float> got, std::span<const double> want) {
    std::vector<PartError> parts;
    const auto note = [&](const char* part, std::string block, double error) {
        if (parts.empty() || parts.back().part != part) parts.push_back({part, block, error});
        if (error > parts.back().error) parts.back() = {part, std::move(block), error};
    };
    // A few sums can cancel by chance, so a block of those counts as at least `usual_norm` large.
    const auto norm_of = [&](std::int64_t first, std::int64_t count) {
        return l2_norm(of_every_instance(spec, want, first, count));
    };
    const auto error_of = [&](std::int64_t first, std::int64_t count, double usual_norm = 0) {
        const double error =
            relative_error(of_every_instance(spec, got, first, count), of_every_instance(spec, want, first, count));
        const double own = norm_of(first, count);
        return own > 0 && usual_norm > own ? error * own / usual_norm : error;
    };
    for (std::size_t i = 0; i < spec.layers.size(); ++i)
        note("matrices", fmt::format("layer {}", i),
             error_of(spec.layers[i].param_offset, spec.layers[i].matrix_size()));
    for (std::size_t i = 0; i < spec.layers.size(); ++i) {
        const Layer& layer = spec.layers[i];
        if (!layer.bias) continue;
        // Biases are one more column of the matrix.
        const double column = norm_of(layer.param_offset, layer.matrix_size()) / std::sqrt(layer.inputs);
        note("biases", fmt::format("layer {}", i), error_of(layer.bias_offset, layer.stored_outputs, column));
    }
    const std::vector<const Encoding*> grids = grids_of(spec);
    for (std::size_t number = 0; number < grids.size(); ++number) {
        const auto& grid = std::get<Grid>(grids[number]->kind);
        const double level_norm = norm_of(grid.param_offset, grid.n_params) / std::sqrt(grid.levels.size());
        for (std::size_t i = 0; i < grid.levels.size(); ++i) {
            const GridLevel& level = grid.levels[i];
            const bool has_one_entry = level.indexing == LevelIndexing::first_entry || level.size == 1;
            note("tables", fmt::format("grid {} level {}", number, i),
                 error_of(grid.param_offset + level.first_entry * grid.n_features,
                          std::int64_t{level.size} * grid.n_features, has_one_entry ? level_norm : 0));
        }
    }
    return parts;
}

double output_error(const Spec& spec, std::span<const float> got, std::span<const double> want) {
    if (spec.outputs.size() == 1 || got.size() != want.size()) return relative_error(got, want);
    double worst = 0;
    std::size_t first = 0;
    for (const Slice& output : spec.outputs) {
        std::vector<float> its_got;
        std::vector<double> its_want;
        for (std::size_t row = first; row < want.size(); row += spec.n_outputs) {
            std::copy_n(&got[row], output.count, std::back_inserter(its_got));
            std::copy_n(&want[row], output.count, std::back_inserter(its_want));
        }
        worst = std::max(worst, relative_error(its_got, its_want));
        first += output.count;
    }
    return worst;
}

double l2_norm(std::span<const double> values) {
    return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

double relative_error(std::span<const float> got, std::span<const double> want) {
    if (got.size() != want.size()) {
        fail(ErrorKind::argument, "cannot compare {} values with {}", got.size(), want.size());
    }
    double error_squared = 0;
    double want_squared = 0;
    for (std::size_t i = 0; i < got.size(); ++i) {
        if (!std::isfinite(got[i])) return std::numeric_limits<double>::infinity();
        error_squared += (got[i] - want[i]) * (got[i] - want[i]);
        want_squared += want[i] * want[i];
    }
    return std::sqrt(error_squared / (want_squared == 0 ? 1 : want_squared));
}

}  // namespace kiln::detail::reference
