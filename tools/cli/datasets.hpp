// What kiln fit learns from: a picture, or the rows of two .npy files.
#pragma once

#include "configs.hpp"
#include "engines.hpp"
#include "image.hpp"
#include "input_range.hpp"
#include "sampling.cuh"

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

    /// Copies the data to the device.
    [[nodiscard]] virtual Sampler sampler(const Device& device, const Config& config) = 0;

    /// The rows that quality is measured on. For a picture, its pixel centres.
    [[nodiscard]] virtual std::int64_t rows() const = 0;
    virtual void read(std::int64_t first_row, std::span<float> input, std::span<float> target) = 0;
};

/// Compiles the kernels that draw batches into the cache.
WarmResult warm_samplers(const Engine& engine, const TargetOptions& target);

/// The picture must outlive the result.
std::unique_ptr<Dataset> image_dataset(const Image& image);

std::unique_ptr<Dataset> pair_dataset(const std::string& input_file, const std::string& target_file);

}  // namespace kiln::cli
