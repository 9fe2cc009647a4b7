// Whether a run of kiln fit ruined its model, so that nothing should be written.
#pragma once

#include "finalists.hpp"

#include <vector>

namespace kiln::cli {

class DivergenceCheck {
public:
    /// Notes how good the model is before training. The other two must outlive this.
    DivergenceCheck(const Model& model, const TrialRows& trial, Finalists& finalists);

    /// The weights that training would go on from. They may be on a spike, so only a blow-up fails.
    void check_last(const Model& model) const;

    /// The weights that inference will use, which must not be far worse than those at the start.
    void check_result(const std::vector<float>& weights) const;

    [[noreturn]] void fail(double error) const;

private:
    Config config_;
    const TrialRows& trial_;
    Finalists& finalists_;
    double first_error_;
    double first_loss_;
};

}  // namespace kiln::cli
