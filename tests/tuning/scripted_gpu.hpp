// The emulator behind a clock that a test sets, so that the tuner's right answer is known.
#pragma once

#include "arguments.cuh"
#include "support/engines.hpp"

#include <functional>

namespace kiln::test {

/// What a script knows of a launch of one of a plan's kernels.
struct Launched {
    std::string entry;
    int threads = 0;
    int rows = 0;
    float first_input = 0;
};

struct Script {
    std::string name = "Scripted 1";
    std::function<double(const Launched&)> seconds = [](const Launched&) { return 1e-3; };
    /// A launch that this picks reads the first input row in place of every other.
    std::function<bool(const Launched&)> is_faulty = [](const Launched&) { return false; };
    bool needs_nvrtc = false;  ///< It claims to be a real GPU, whose kernels come through the cache.
    std::vector<Launched> launches = {};
};

class ScriptedGpu final : public detail::HostBackend, public detail::Processor {
public:
    explicit ScriptedGpu(Script& script) : script_(script), inner_(emulator::make_backend(architecture())) {}

    [[nodiscard]] std::string name() const override { return script_.name; }
    [[nodiscard]] const Processor* processor() const override { return this; }
    [[nodiscard]] const detail::cuda::Properties* gpu() const override {
        return script_.needs_nvrtc ? &properties_ : nullptr;
    }
    [[nodiscard]] std::shared_ptr<void> allocate(std::size_t bytes) const override { return inner_->allocate(bytes); }
    [[nodiscard]] detail::Architecture architecture() const override { return detail::architecture_of(86); }
    [[nodiscard]] int sm_count() const override { return 2; }
    [[nodiscard]] int blocks_per_sm(detail::cuda::Function, int, int) const override { return 1; }

    [[nodiscard]] std::vector<detail::Kernels> load(std::vector<detail::Unit> units) const override {
        std::vector<detail::Kernels> loaded = inner_->processor()->load(units);
        for (std::size_t i = 0; i < units.size(); ++i) {
            if (units[i].request.name == "housekeeping.cu" || units[i].request.name == "optimizer.cu") continue;
            for (const auto& [entry, kernel] : loaded[i]) entries_[kernel.function] = entry;
        }
        return loaded;
    }

    [[nodiscard]] KernelVariable variable(detail::cuda::Function function, const std::string& name) const override {
        return inner_->processor()->variable(function, name);
    }

    void launch(detail::cuda::Function function, const detail::cuda::Launch& launch, void** arguments) const override {
        if (entries_.contains(function)) {
            auto& args = *static_cast<device::InferArgs*>(*arguments);
            const Launched launched{entries_.at(function), static_cast<int>(launch.block[0]), args.rows,
                                    *static_cast<const float*>(args.input.data)};
            if (clock_) *clock_ += script_.seconds(launched);
            if (!clock_) script_.launches.push_back(launched);
            if (script_.is_faulty(launched)) args.input.row_stride = 0;
        }
        if (!clock_) inner_->processor()->launch(function, launch, arguments);
    }

    /// What is timed does not run.
    [[nodiscard]] double time(const std::function<void()>& work, Stream /*stream*/) const override {
        clock_ = 0;
        work();
        return std::exchange(clock_, {}).value();
    }

private:
    Script& script_;
    std::unique_ptr<Backend> inner_;
    detail::cuda::Properties properties_;
    mutable std::map<detail::cuda::Function, std::string> entries_;
    mutable std::optional<double> clock_;
};

/// The script must outlive the engine.
inline Engine scripted_engine(Script& script, const EngineOptions& options) {
    const auto open = [&script](const detail::jit::Compiler&) { return std::make_unique<ScriptedGpu>(script); };
    return detail::Access::wrap<Engine>(
        std::make_shared<detail::EngineState>(options, open, detail::PlanChoices{.one_unit = true}));
}

}  // namespace kiln::test
