// Models read float32, in which a column such as a timestamp may lose all that varies in it.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <string>
#include <vector>

namespace kiln::cli {

/// Rounds a file's values, and notes what that does to each column.
class Rounding {
public:
    float to_float(std::size_t column, double value) {
        constexpr std::size_t kMostColumns = 1 << 16;
        const auto rounded = static_cast<float>(value);
        if (column >= kMostColumns || !std::isfinite(rounded)) return rounded;
        if (column >= columns_.size()) columns_.resize(column + 1);
        auto& [low, high, error] = columns_[column];
        low = std::min(low, value);
        high = std::max(high, value);
        error = std::max(error, std::abs(value - rounded));
        return rounded;
    }

    /// Says which column has lost much of its variation so far. Empty if there is none.
    [[nodiscard]] std::string problem() const {
        constexpr double kMostError = 1.0 / 256;  // Of the column's span.
        constexpr double kNoise = 1e-13;          // A constant that was worked out may vary by this share.
        for (std::size_t i = 0; i < columns_.size(); ++i) {
            const auto& [low, high, error] = columns_[i];
            if (error <= kMostError * (high - low) || high - low <= kNoise * std::abs(low)) continue;
            return fmt::format("column {} runs from {} to {}, but rounding to float32 moves its values by up to {:.3g}",
                               i, low, high, error);
        }
        return {};
    }

private:
    struct Column {
        double low = std::numeric_limits<double>::infinity();
        double high = -std::numeric_limits<double>::infinity();
        double error = 0;
    };

    std::vector<Column> columns_;
};

}  // namespace kiln::cli
