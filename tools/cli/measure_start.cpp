#include "measure_start.hpp"

#include <chrono>
#include <filesystem>
#include <utility>

namespace kiln::cli {
namespace {

class TemporaryCache {
public:
    TemporaryCache() {
        std::random_device random;
        do {
            path_ = std::filesystem::temp_directory_path() / fmt::format("kiln-bench-{:08x}", random());
        } while (!std::filesystem::create_directory(path_));
        std::filesystem::permissions(path_, std::filesystem::perms::owner_all);
    }

    TemporaryCache(const TemporaryCache&) = delete;
    TemporaryCache& operator=(const TemporaryCache&) = delete;

    ~TemporaryCache() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

private:
    std::filesystem::path path_;
};

}  // namespace

StartUps measure_start_up(const Engine& engine, EngineOptions options, const Workload& workload, const Passes& passes,
                          std::int64_t rows) {
    const TemporaryCache cache;
    options.cache_dir = cache.path();
    options.cache_read_dirs = {cache.path()};  // In place of those that the environment names.
    const std::vector<std::byte> empty_bundle = Bundle().save_to_memory();
    options.bundle.clear();
    options.bundle_bytes = empty_bundle;

    const Config& config = workload.config;
    std::mt19937 random;
    const std::vector<float> points = make_points(workload, rows, random);
    const Buffer input(engine, points);
    const Buffer target(engine, make_targets(config, points, random));
    const Buffer output(engine, std::vector<float>(static_cast<std::size_t>(rows * config.n_output_dims())));
    const ConstView x = {input.data<float>(), rows, config.n_input_dims()};

    const auto start_up = [&] {
        using Clock = std::chrono::steady_clock;
        Clock::time_point last = Clock::now();
        const Engine fresh(options);
        const auto lap = [&] {
            fresh.synchronize();
            const Clock::time_point before = std::exchange(last, Clock::now());
            return std::chrono::duration<double, std::milli>(last - before).count();
        };
        StartUp times;
        const Model model(fresh, config);
        if (passes.infer) {
            model.infer(x, {output.data<float>(), rows, config.n_output_dims()});
            times.inference = lap();
        }
        if (passes.train) {
            Trainer trainer(model);
            trainer.step(x, {target.data<float>(), rows, config.n_output_dims()});
            times.training = lap();
        }
        return times;
    };
    const StartUp cold = start_up();
    return {cold, start_up()};
}

}  // namespace kiln::cli
