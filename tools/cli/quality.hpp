// How well and how fast a model gives the targets of a dataset.
#pragma once

#include "datasets.hpp"

#include <vector>

namespace kiln::cli {

/// Mean squared errors, with the outputs unclamped.
struct Quality {
    double mse = 0;
    double held_out_mse = 0;
    std::vector<float> outputs = {};  ///< Of every row, if they were asked for.
};

Quality measure_quality(const Engine& engine, const Model& model, Dataset& data, const Split& split, bool keep_outputs);

/// A few thousand rows of each part, which are quick enough to measure again and again.
Split rows_to_probe(const Split& split);

/// Keeps some rows on the device, to follow a model's error on them.
class ErrorProbe {
public:
    ErrorProbe(const Engine& engine, const Config& config, Dataset& data, const RowSet& rows);

    [[nodiscard]] double mean_squared_error(const Model& model) const;

private:
    DeviceRows rows_;
    Buffer output_;
    std::vector<float> target_;
};

/// The median time of a call on a drawn batch, once it is compiled and warm.
double inference_seconds(const Device& device, const Model& model, const Sampler& draw, std::int64_t rows);

}  // namespace kiln::cli
