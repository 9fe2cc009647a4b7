#include <kiln/engine.hpp>

#include "api/engine_state.hpp"
#include "base/access.hpp"

#include <algorithm>

namespace kiln {
namespace {

void count(WarmResult& result, const detail::jit::Binary& binary) {
    ++(binary.cached ? result.cached : result.compiled);
}

}  // namespace

std::string_view version() {
    return KILN_VERSION;
}

std::vector<std::string> architectures() {
    std::vector<std::string> names;
    for (const detail::Architecture& architecture : detail::known_architectures()) names.push_back(architecture.name());
    return names;
}

std::vector<std::string> all_targets(std::span<const Config> configs) {
    const bool needs_bfloat16 = std::ranges::any_of(configs, [](const Config& config) {
        return detail::Access::state(config)->precision == detail::Precision::bf16;
    });
    std::vector<std::string> names;
    for (const detail::Architecture& architecture : detail::known_architectures()) {
        if (architecture.bfloat16 || !needs_bfloat16) names.push_back(architecture.name());
    }
    names.push_back(detail::portable_architectures().back().name());
    return names;
}

Engine::Engine() : Engine(EngineOptions{}) {}

Engine::Engine(const EngineOptions& options) : state_(std::make_shared<detail::EngineState>(options)) {}

Engine::Engine(std::shared_ptr<detail::EngineState> state) : state_(std::move(state)) {}

WarmResult Engine::warm(const Config& config, const TargetOptions& target) const {
    WarmResult result;
    for (const auto& binary : state_->build(state_->requests(*detail::Access::state(config), target), target, true))
        count(result, binary);
    state_->bundle_tunings(*detail::Access::state(config), target);
    return result;
}

WarmResult Engine::warm(std::string_view source, std::string_view entry, const CompileOptions& options,
                        const TargetOptions& target) const {
    const auto request = state_->units().request(source, options, state_->architecture(target));
    const auto binary = state_->build({&request, 1}, target, true).front();
    detail::find_kernel(binary, entry);
    WarmResult result;
    count(result, binary);
    for (const NamedModel& model : options.models) {
        const WarmResult of_model = warm(model.config, {.arch = target.arch, .bundle = target.bundle});
        result.compiled += of_model.compiled;
        result.cached += of_model.cached;
    }
    return result;
}

std::string Engine::source(const Config& config, const TargetOptions& target) const {
    std::string text;
    for (const auto& unit : state_->requests(*detail::Access::state(config), target))
        text += (text.empty() ? "" : "\n") + unit.source;
    return text;
}

std::string Engine::header(const NamedModel& model, const std::string& arch) const {
    return state_->units().header(model, state_->architecture({.arch = arch.empty() ? "sm_80" : arch}));
}

std::string Engine::device_name() const {
    return state_->backend().name();
}

void Engine::synchronize(const StreamOptions& options) const {
    state_->backend().synchronize(options.stream);
}

double Engine::time(const std::function<void()>& work, const StreamOptions& options) const {
    return state_->backend().time(work, options.stream);
}

}  // namespace kiln
