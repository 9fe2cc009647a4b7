// From a formula's text to its steps. docs/formulas.md has the syntax.
#pragma once

#include "ops/formula_builder.hpp"
#include "ops/keys.hpp"

namespace kiln::detail {

/// What the names in a formula stand for.
struct FormulaNames {
    /// The whole value that has this name, if there is one.
    std::function<std::optional<Slice>(std::string_view)> find;
    /// The end of a message, for a name that has none.
    std::function<std::string(std::string_view)> explain;
    Slices inputs = {};  ///< As for `FormulaBuilder::finish`.
};

struct ParsedFormula : BoundFormula {
    bool mixes_columns = false;  ///< It has square brackets, or a function over a row.
};

/// The text under the key `formula`, which must be there.
std::string read_formula_text(Keys& keys);

/// It reads at least one value. A failure names that key, and the column.
ParsedFormula parse_formula(const Keys& keys, std::string_view text, const FormulaNames& names);

/// Those of the values that it may read, even if it is not valid.
std::vector<std::string> names_in_formula(std::string_view text);

}  // namespace kiln::detail
