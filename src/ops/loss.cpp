#include "ops/loss.hpp"

#include "ops/formula_parser.hpp"
#include "ops/limits.hpp"

#include <fmt/format.h>

namespace kiln::detail {
namespace {

ParsedFormula parse_loss(const Keys& keys, std::string_view text, int width) {
    const Slices both = {{0, 0, width}, {1, 0, width}};
    const FormulaNames names{[&](std::string_view name) {
                                 return name == "p" || name == "t" ? std::optional(both[name == "p" ? 0 : 1])
                                                                   : std::nullopt;
                             },
                             [](std::string_view name) {
                                 return fmt::format("expected p, the prediction, or t, the target, got \"{}\"", name);
                             },
                             both};
    return parse_formula(keys, text, names);
}

}  // namespace

std::string Loss::problem(int n_outputs) const {
    if (kind == LossKind::relative_l2_luminance && n_outputs < 3)
        return fmt::format("RelativeL2Luminance needs at least 3 outputs, not {}", n_outputs);
    if (!mixes_columns()) return {};
    if (n_outputs > limits::kMixedLossOutputs)
        return fmt::format("a loss with square brackets or a function over a row takes at most {} outputs, not {}",
                           limits::kMixedLossOutputs, n_outputs);
    if (2 * n_outputs != formula->n_inputs)
        return fmt::format("the loss's formula is of all {} outputs, not {}", formula->n_inputs / 2, n_outputs);
    return {};
}

Formula read_loss_formula(Keys& keys, int n_outputs) {
    const std::string text = read_formula_text(keys);
    const bool may_mix = text.find('[') != std::string::npos;
    ParsedFormula parsed = parse_loss(keys, text, may_mix ? std::max(n_outputs, 1) : 1);
    if (parsed.mixes_columns && !may_mix) parsed = parse_loss(keys, text, std::max(n_outputs, 1));
    return std::move(parsed.formula);
}

}  // namespace kiln::detail
