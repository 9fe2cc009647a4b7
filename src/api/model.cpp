#include <kiln/model.hpp>

#include "api/calls.hpp"
#include "base/access.hpp"
#include "base/fail.hpp"
#include "io/checkpoint.hpp"
#include "ops/initial_params.hpp"
#include "ops/layer_weights.hpp"
#include "runtime/views.hpp"

namespace kiln {
namespace {

void publish(detail::ModelState& state, const StreamOptions& options) {
    state.restart_averages(options.stream);
    state.executor->refresh(options.stream, true);
    state.engine.synchronize(options);
}

Model model_of(const Engine& engine, const detail::io::Checkpoint& checkpoint) {
    const auto state = std::make_shared<detail::ModelState>(engine, checkpoint.config);
    auto model = detail::Access::wrap<Model>(state);
    model.set_params(checkpoint.inference_params.empty() ? checkpoint.params : checkpoint.inference_params,
                     {state->backend.own_stream()});
    return model;
}

detail::io::Checkpoint checkpoint_of(detail::ModelState& state, Stream stream) {
    return {.config = state.config, .params = state.parameters.weights(true).download(stream)};
}

}  // namespace

Model::Model(const Engine& engine, const Config& config, const ModelOptions& options)
    : state_(std::make_shared<detail::ModelState>(engine, config, options.params)) {
    detail::check_flat(options.params, "parameters");
    if (!options.initialize) {
        if (options.params == nullptr && config.n_params() != 0)
            detail::fail(ErrorKind::argument,
                         "initialize is false, but params names no memory whose values could be kept");
        return;
    }
    state_->untrainable_start = detail::new_model_problem(state_->spec);
    state_->parameters.initialize(
        options.seeding == Seeding::trainer ? detail::trainer_seed(options.seed) : options.seed, options.stream);
}

Model::Model(std::shared_ptr<detail::ModelState> state) : state_(std::move(state)) {}

Model Model::load(const Engine& engine, const std::filesystem::path& file, const LoadOptions& options) {
    return model_of(engine, detail::io::read_checkpoint(file, options, detail::io::Contents::weights));
}

Model Model::load(const Engine& engine, std::span<const std::byte> checkpoint, const LoadOptions& options) {
    return model_of(engine, detail::io::read_checkpoint(checkpoint, options, detail::io::Contents::weights));
}

void Model::save(const std::filesystem::path& file, const StreamOptions& options) const {
    detail::io::write_checkpoint(file, checkpoint_of(*state_, options.stream));
}

std::vector<std::byte> Model::save_to_memory(const StreamOptions& options) const {
    return detail::io::checkpoint_bytes(checkpoint_of(*state_, options.stream));
}

const Config& Model::config() const {
    return state_->config;
}

void Model::prepare(const PrepareOptions& options) const {
    state_->prepare(options);
}

void Model::infer(const ConstViews& input, const Views& output, const InferOptions& options) const {
    detail::evaluate(*state_, input, output, options, true);
}

void Model::forward(const ConstViews& input, const Views& output, const InferOptions& options) const {
    detail::evaluate(*state_, input, output, options, false);
}

void Model::backward(const ConstViews& input, const ConstViews& output_gradient, const BackwardOptions& options) {
    detail::differentiate(*state_, {.input = input, .signal = output_gradient, .options = options});
}

void Model::infer_with_gradient(const ConstViews& input, const Views& output, const Views& input_gradient,
                                const InputGradientOptions& options) const {
    detail::evaluate_with_gradient(*state_, input, output, input_gradient, options);
}

void Model::backward_backward(const ConstViews& input, const ConstViews& output_gradient, const ConstViews& direction,
                              const BackwardBackwardOptions& options) {
    detail::differentiate_twice(*state_, input, output_gradient, direction, options);
}

DeviceParams Model::device_params(const DeviceParamsOptions& options) const {
    return state_->device_params(options, true);
}

std::vector<float> Model::gradients(const StreamOptions& options) const {
    return state_->parameters.gradients(options.stream).download(options.stream);
}

float* Model::gradients_data() {
    return state_->parameters.lend_gradients();
}

std::vector<float> Model::block(std::string_view name, const WeightsOptions& options) const {
    const ParamBlock place = config().block(name);
    if (state_->spec.has_instances())
        return detail::of_every_instance<float>(state_->spec, params(options), place.offset, place.rows * place.cols);
    std::vector<float> values(static_cast<std::size_t>(place.rows * place.cols));
    state_->backend.download(values.data(), state_->parameters.weights(options.averaged).data() + place.offset,
                             std::span(values).size_bytes(), options.stream);
    return values;
}

void Model::set_block(std::string_view name, std::span<const float> values, const StreamOptions& options) {
    const ParamBlock place = config().block(name);
    const detail::Spec& spec = state_->spec;
    const std::int64_t size = place.rows * place.cols;
    if (std::ssize(values) != spec.n_instances * size) {
        detail::fail(ErrorKind::argument, "the block {} has {} x {} parameters, but was given {}", name,
                     spec.n_instances * place.rows, place.cols, values.size());
    }
    if (spec.has_instances()) {
        std::vector<float> all = params({options.stream});
        for (int instance = 0; instance < spec.n_instances; ++instance)
            std::ranges::copy(values.subspan(instance * size, size),
                              &all[instance * spec.instance_params + place.offset]);
        state_->parameters.storage().upload(all, options.stream);
    } else {
        state_->backend.upload(params_data() + place.offset, values.data(), values.size_bytes(), options.stream);
    }
    publish(*state_, options);
}

int Model::n_layers() const {
    return static_cast<int>(state_->spec.layers.size());
}

LayerWeights Model::layer(int index, const WeightsOptions& options) const {
    return detail::read_layer(state_->spec, index,
                              state_->parameters.download_network(options.averaged, options.stream));
}

void Model::set_layer(int index, const LayerWeights& layer, const StreamOptions& options) {
    std::vector<float> network = state_->parameters.download_network(false, options.stream);
    detail::write_layer(state_->spec, index, layer, network);
    state_->parameters.storage().upload(network, options.stream);
    publish(*state_, options);
}

std::size_t Model::workspace_bytes(const Passes& passes, std::int64_t max_rows,
                                   const std::vector<std::string>& outputs) const {
    detail::check_max_rows(max_rows);
    return state_->executor->workspace_bytes(passes, max_rows, detail::output_set(state_->spec, outputs));
}

std::vector<float> Model::params(const WeightsOptions& options) const {
    return state_->parameters.weights(options.averaged).download(options.stream);
}

void Model::set_params(std::span<const float> params, const StreamOptions& options) {
    if (std::cmp_not_equal(params.size(), state_->spec.n_params)) {
        detail::fail(ErrorKind::argument, "the model has {} parameters, but was given {}", state_->spec.n_params,
                     params.size());
    }
    state_->parameters.storage().upload(params, options.stream);
    state_->parameters.skip_initializing();
    state_->untrainable_start.clear();
    publish(*state_, options);
}

float* Model::params_data() {
    return state_->parameters.weights(false).data();
}

void Model::sync_params(Stream stream, const ChangeNote& note) {
    state_->untrainable_start.clear();
    state_->restart_averages(stream);
    state_->executor->load_and_refresh(stream, note);
}

void Model::bind_params(float* params, const StreamOptions& options) {
    detail::check_flat(params, "parameters");
    const detail::DeviceFloats& storage = state_->parameters.storage();
    if (params != storage.data() && state_->spec.n_params != 0) {
        if (params == nullptr) detail::fail(ErrorKind::argument, "the memory for the parameters is null");
        if (state_->trainers != 0)
            detail::fail(ErrorKind::argument, "the parameters cannot move while a Trainer of this model exists");
        if (storage.is_owned()) detail::refuse_while_capturing(state_->backend, options.stream);
        state_->parameters.bind(params);
    }
    sync_params(options.stream);
}

}  // namespace kiln
