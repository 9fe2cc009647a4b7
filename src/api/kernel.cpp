#include <kiln/engine.hpp>
#include <kiln/kernel.hpp>
#include <kiln/model.hpp>

#include "api/engine_state.hpp"
#include "base/access.hpp"
#include "base/fail.hpp"
#include "config/outputs.hpp"

#include <limits>

namespace kiln {
namespace detail {

struct KernelState {
    std::shared_ptr<EngineState> engine;
    const Processor* processor;
    std::string entry;
    LoadedKernel loaded;
    bool calls_models;
};

}  // namespace detail

namespace {

using detail::fail;

constexpr std::int64_t kMostInt = std::numeric_limits<int>::max();

std::array<unsigned, 3> extent(const Dim3& size, std::string_view what) {
    for (const std::int64_t side : {size.x, size.y, size.z}) {
        if (side < 0 || side > kMostInt) {
            fail(ErrorKind::argument, "the {} is {} x {} x {}; each side must be from 0 to {}", what, size.x, size.y,
                 size.z, kMostInt);
        }
    }
    return {static_cast<unsigned>(size.x), static_cast<unsigned>(size.y), static_cast<unsigned>(size.z)};
}

Config with_outputs(Config config, const std::vector<std::string>& names) {
    if (names.empty()) return config;
    auto spec = std::make_shared<detail::Spec>(*detail::Access::state(config));
    detail::keep_outputs(*spec, detail::outputs_in(*spec, detail::output_set(*spec, names)));
    spec->picked_outputs.clear();
    for (const detail::Slice& output : spec->outputs) spec->picked_outputs.push_back(spec->name_of(output));
    return detail::Access::wrap<Config>(std::shared_ptr<const detail::Spec>(std::move(spec)));
}

}  // namespace

NamedModel::NamedModel(std::string function_name, Config description, const std::vector<std::string>& outputs)
    : name(std::move(function_name)), config(with_outputs(std::move(description), outputs)) {}

NamedModel::NamedModel(std::string function_name, const Model& model, const std::vector<std::string>& outputs)
    : NamedModel(std::move(function_name), model.config(), outputs) {}

Kernel Engine::compile(std::string_view source, std::string_view entry, const CompileOptions& options) const {
    const detail::Processor& processor = state_->processor("a CUDA kernel");
    const std::string name(entry);
    const auto unit_for = [&](const detail::Architecture& architecture) {
        return detail::Unit{state_->units().request(source, options, architecture), {name}};
    };
    detail::Kernels loaded;
    // Each lookup may read whole include folders, so other architectures are thought of only after a miss.
    try {
        loaded = processor.load({unit_for(processor.architecture())}).front();
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::unavailable) throw;
        loaded = processor.load({chosen_unit(processor, unit_for)}).front();
    }
    return detail::Access::wrap<Kernel>(std::make_shared<detail::KernelState>(
        detail::KernelState{state_, &processor, name, loaded.at(name), !options.models.empty()}));
}

Kernel::Kernel(std::shared_ptr<detail::KernelState> state) : state_(std::move(state)) {}

KernelResources Kernel::resources() const {
    const detail::jit::KernelResources& found = state_->loaded.resources;
    return {found.registers, found.stack_bytes, found.spill_bytes, found.static_shared_bytes};
}

void* Kernel::function() const {
    return state_->loaded.function;
}

KernelVariable Kernel::variable(std::string_view name) const {
    return state_->processor->variable(state_->loaded.function, std::string(name));
}

void Kernel::launch_packed(const LaunchOptions& options, std::span<const detail::Argument> arguments) const {
    const std::vector<int>& parameters = state_->loaded.resources.parameter_bytes;
    if (arguments.size() != parameters.size()) {
        fail(ErrorKind::argument, "kernel {} takes {} arguments, but was given {}", state_->entry, parameters.size(),
             arguments.size());
    }
    std::vector<void*> pointers(arguments.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        if (std::cmp_not_equal(arguments[i].bytes, parameters[i])) {
            fail(ErrorKind::argument, "argument {} of kernel {} has {} bytes, but its parameter has {}", i + 1,
                 state_->entry, arguments[i].bytes, parameters[i]);
        }
        pointers[i] = const_cast<void*>(arguments[i].value);  // The driver only reads them.
    }
    const detail::cuda::Properties* gpu = state_->engine->backend().gpu();
    const int most_shared = gpu != nullptr ? gpu->max_shared_bytes : state_->processor->architecture().shared_bytes;
    if (std::cmp_greater(options.shared_bytes, most_shared)) {
        fail(ErrorKind::argument, "kernel {} asks for {} bytes of shared memory; a block can have {}", state_->entry,
             options.shared_bytes, most_shared);
    }
    const detail::cuda::Launch launch{extent(options.grid, "grid"), extent(options.block, "block"),
                                      static_cast<unsigned>(options.shared_bytes), options.stream};
    constexpr unsigned kWarp = 32;
    if (state_->calls_models && launch.block[0] * launch.block[1] * launch.block[2] % kWarp != 0) {
        fail(ErrorKind::argument,
             "kernel {} calls a model, which takes whole warps, but its block of {} x {} x {} threads is no multiple "
             "of {}",
             state_->entry, options.block.x, options.block.y, options.block.z, kWarp);
    }
    const bool no_blocks = options.grid.x == 0 || options.grid.y == 0 || options.grid.z == 0;
    if (!no_blocks) state_->processor->launch(state_->loaded.function, launch, pointers.data());
}

}  // namespace kiln
