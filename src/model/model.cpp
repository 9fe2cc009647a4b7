#include <kiln/model.hpp>

#include "base/access.hpp"
#include "base/fail.hpp"
#include "config/initial_params.hpp"
#include "config/layer_weights.hpp"
#include "io/checkpoint.hpp"
#include "model/model_state.hpp"

namespace kiln {
namespace {

std::vector<float> download_network(const detail::ModelState& state, const WeightsOptions& options) {
    std::vector<float> params(static_cast<std::size_t>(detail::n_network_params(state.spec)));
    state.weights(options.averaged).download(params, {.stream = options.stream});
    return params;
}

void publish(detail::ModelState& state, const StreamOptions& options) {
    state.refresh(options.stream, false);
    state.engine.synchronize(options);
}

}  // namespace

Model::Model(const Engine& engine, const Config& config, const ModelOptions& options)
    : state_(std::make_shared<detail::ModelState>(engine, config)) {
    const std::uint64_t seed = options.seeding == Seeding::trainer ? detail::trainer_seed(options.seed) : options.seed;
    state_->params.upload(detail::initial_params(state_->spec, seed));
}

Model::Model(std::shared_ptr<detail::ModelState> state) : state_(std::move(state)) {}

Model Model::load(const Engine& engine, const std::filesystem::path& file, const LoadOptions& options) {
    const detail::io::Checkpoint checkpoint = detail::io::read_checkpoint(file, options, detail::io::Contents::weights);
    Model model(std::make_shared<detail::ModelState>(engine, checkpoint.config));
    model.set_params(checkpoint.inference_params.empty() ? checkpoint.params : checkpoint.inference_params);
    return model;
}

void Model::save(const std::filesystem::path& file, const StreamOptions& options) const {
    detail::io::write_checkpoint(
        file, {.config = config(), .params = detail::download_floats(state_->weights(true), options.stream)});
}

const Config& Model::config() const {
    return state_->config;
}

void Model::prepare(const PrepareOptions& options) const {
    state_->prepare(options);
}

void Model::infer(const ConstView& input, const View& output, const InferOptions& options) const {
    state_->evaluate(input, output, options, true);
}

void Model::forward(const ConstView& input, const View& output, const InferOptions& options) const {
    state_->evaluate(input, output, options, false);
}

void Model::backward(const ConstView& input, const ConstView& output_gradient, const BackwardOptions& options) {
    state_->differentiate({.input = input, .signal = output_gradient, .options = options});
}

std::vector<float> Model::gradients(const StreamOptions& options) const {
    return detail::download_floats(state_->gradients(options.stream), options.stream);
}

float* Model::gradients_data() {
    return state_->gradients(nullptr).data<float>();
}

int Model::n_layers() const {
    return static_cast<int>(state_->spec.layers.size());
}

LayerWeights Model::layer(int index, const WeightsOptions& options) const {
    return detail::read_layer(state_->spec, index, download_network(*state_, options));
}

void Model::set_layer(int index, const LayerWeights& layer, const StreamOptions& options) {
    std::vector<float> network = download_network(*state_, {options.stream});
    detail::write_layer(state_->spec, index, layer, network);
    state_->params.upload(network, {.stream = options.stream});
    publish(*state_, options);
}

std::size_t Model::workspace_bytes(const Passes& passes) const {
    return state_->workspace_bytes(passes);
}

std::vector<float> Model::params(const WeightsOptions& options) const {
    return detail::download_floats(state_->weights(options.averaged), options.stream);
}

void Model::set_params(std::span<const float> params, const StreamOptions& options) {
    if (std::cmp_not_equal(params.size(), state_->spec.n_params)) {
        detail::fail(ErrorKind::argument, "the model has {} parameters, but was given {}", state_->spec.n_params,
                     params.size());
    }
    state_->params.upload(params, {.stream = options.stream});
    publish(*state_, options);
}

float* Model::params_data() {
    return state_->params.data<float>();
}

void Model::sync_params(Stream stream) {
    state_->refresh(stream, true);
}

}  // namespace kiln
