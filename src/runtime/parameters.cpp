#include "runtime/parameters.hpp"

#include "ops/initial_params.hpp"

namespace kiln::detail {

Parameters::Parameters(const Backend& backend, const Spec& spec, float* memory)
    : backend_(backend), spec_(spec), params_(backend, spec.n_params, memory) {}

void Parameters::initialize(std::uint64_t seed, Stream stream) {
    if (!params_.is_owned() || spec_.has_instances()) return params_.upload(initial_params(spec_, seed), stream);
    params_.upload(initial_network_params(spec_, seed), backend_.own_stream());
    if (spec_.n_params > n_network_params(spec_)) grid_seed_ = seed;
}

void Parameters::initialize_grids(const std::function<void(float* params, std::uint64_t seed)>& fill) {
    const std::lock_guard lock(mutex_);
    if (grid_seed_) fill(params_.data(), *grid_seed_);
    grid_seed_.reset();
}

void Parameters::skip_initializing() {
    const std::lock_guard lock(mutex_);
    grid_seed_.reset();
}

void Parameters::bind(float* memory) {
    params_ = {backend_, spec_.n_params, memory};
    skip_initializing();
}

const DeviceFloats& Parameters::weights(bool averaged) {
    initialize_grids([&](float* params, std::uint64_t seed) {
        // Only the grids: a layer may have been set since.
        const std::vector<float> initial = initial_params(spec_, seed);
        const auto first = static_cast<std::size_t>(n_network_params(spec_));
        backend_.upload(params + first, initial.data() + first, (initial.size() - first) * sizeof(float),
                        backend_.own_stream());
    });
    return vector_of(averaged);
}

std::vector<float> Parameters::download_network(bool averaged, Stream stream) const {
    return vector_of(averaged).download(stream, static_cast<std::size_t>(n_network_params(spec_)));
}

const DeviceFloats& Parameters::gradients(Stream stream) {
    const std::lock_guard lock(mutex_);
    if (!gradients_) {
        refuse_while_capturing(backend_, stream);
        DeviceFloats zeros(backend_, spec_.n_params);
        backend_.clear(zeros.data(), zeros.span().size_bytes(), stream);
        if (spec_.outputs.size() > 1) {
            gradient_outputs_ = backend_.allocate(sizeof(OutputSet));
            backend_.clear(gradient_outputs_.get(), sizeof(OutputSet), stream);
        }
        if (spec_.has_instances()) {
            has_rows_ = backend_.allocate(spec_.n_instances * sizeof(unsigned));
            backend_.clear(has_rows_.get(), spec_.n_instances * sizeof(unsigned), stream);
        }
        if (const auto count = static_cast<std::size_t>(marks_.params.size() / device::kParamsPerMark); count != 0) {
            marks_memory_ = backend_.allocate(count + sizeof(unsigned));
            backend_.clear(marks_memory_.get(), count + sizeof(unsigned), stream);
            marks_.touched = static_cast<unsigned char*>(marks_memory_.get());
            marks_.is_lent = reinterpret_cast<unsigned*>(marks_.touched + count);
        }
        backend_.synchronize(stream);
        gradients_ = std::move(zeros);
    }
    return *gradients_;
}

float* Parameters::lend_gradients() {
    float* lent = gradients(backend_.own_stream()).data();
    constexpr unsigned kIsLent = 1;  // It is on the device, as graphs that were captured before must see it.
    if (!has_lent_gradients_ && marks_.is_lent != nullptr)
        backend_.upload(marks_.is_lent, &kIsLent, sizeof kIsLent, backend_.own_stream());
    has_lent_gradients_ = true;
    return lent;
}

void Parameters::keep_averages(DeviceFloats averages) {
    averages_ = std::move(averages);
    has_averages_ = true;
}

OptimizerTargets Parameters::optimizer_targets(Stream stream) {
    return {.params = weights(false).data(),
            .gradients = gradients(stream).data(),
            .inference_params = has_averages_ ? weights(true).data() : nullptr,
            .gradient_outputs = gradient_outputs(),
            .marks = marks(),
            .has_rows = has_rows()};
}

}  // namespace kiln::detail
