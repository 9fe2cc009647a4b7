// What kiln fit learns from: a picture, or the rows of two files.
#pragma once

#include "configs.hpp"
#include "engines.hpp"
#include "image.hpp"
#include "input_range.hpp"
#include "sampling.cuh"
#include "split.hpp"

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace kiln::cli {

/// Queues the drawing of a batch into the device's memory.
using Sampler = std::function<void(const Batch&)>;

class Dataset {
public:
    virtual ~Dataset() = default;

    /// For a config that does not state its own.
    [[nodiscard]] virtual Dims default_dims() const = 0;

    /// Rejects a model that this data does not fit. The calls below then give rows as that model takes them.
    virtual void check(const Config& config) = 0;

    /// One for each input. They leave out values that are not finite.
    [[nodiscard]] virtual std::vector<Extent> extents() = 0;

    /// Copies the data to the device. No batch depends on any other row than these.
    [[nodiscard]] virtual Sampler sampler(const Device& device, const Config& config, const RowSet& training) = 0;

    /// The rows that quality is measured on. For a picture, its pixel centres.
    [[nodiscard]] virtual std::int64_t rows() const = 0;
    virtual void read(std::int64_t first_row, std::span<float> input, std::span<float> target) = 0;
};

struct DeviceRows {
    Buffer input;
    Buffer target;
    std::int64_t count = 0;
};

/// `config` is the one that `data` last checked.
DeviceRows upload_rows(const Engine& engine, const Config& config, Dataset& data, const RowSet& rows);

/// Compiles the kernels that draw batches into the cache.
WarmResult warm_samplers(const Engine& engine, const TargetOptions& target);

/// The picture must outlive the result.
std::unique_ptr<Dataset> image_dataset(const Image& image);

/// Each is a source for `open_rows`.
std::unique_ptr<Dataset> pair_dataset(const std::string& input, const std::string& target, const Log& log);

}  // namespace kiln::cli
