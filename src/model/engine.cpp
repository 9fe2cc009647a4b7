#include <kiln/engine.hpp>

#include "base/access.hpp"
#include "codegen/unit.hpp"
#include "model/engine_state.hpp"

namespace kiln {
namespace {

WarmResult count(const detail::jit::Binary& binary) {
    return binary.cached ? WarmResult{.cached = 1} : WarmResult{.compiled = 1};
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

Engine::Engine() : Engine(EngineOptions{}) {}

Engine::Engine(const EngineOptions& options) : state_(std::make_shared<detail::EngineState>(options)) {}

Engine::Engine(std::shared_ptr<detail::EngineState> state) : state_(std::move(state)) {}

WarmResult Engine::warm(const Config& config, const TargetOptions& target) const {
    const detail::Spec& spec = *detail::Access::state(config);
    const detail::Plan plan = state_->plan(spec, state_->architecture(target));
    if (!target.passes.infer) return {};
    return count(state_->build(state_->request(spec, plan), target, true));
}

WarmResult Engine::warm(std::string_view source, std::string_view entry, const CompileOptions& options,
                        const TargetOptions& target) const {
    const auto binary = state_->build(state_->request(source, options, state_->architecture(target)), target, true);
    detail::find_kernel(binary, entry);
    return count(binary);
}

std::string Engine::source(const Config& config, const TargetOptions& target) const {
    const detail::Spec& spec = *detail::Access::state(config);
    return detail::generate_source(spec, state_->plan(spec, state_->architecture(target)));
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
