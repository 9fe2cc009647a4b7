#include "rig.hpp"

#include "base/half.hpp"
#include "config/read_training.hpp"
#include "reference/check_case.hpp"
#include "reference/recipe.hpp"
#include "stages/unit.hpp"

#include <algorithm>

namespace kiln::test {
namespace {

using detail::Precision;

double distance(const std::vector<float>& got, const std::vector<float>& want) {
    REQUIRE(got.size() == want.size());
    return detail::reference::relative_error(got, std::vector<double>(want.begin(), want.end()));
}

}  // namespace

detail::Spec optimizer_spec(const std::string& optimizer, const Shapes& shapes) {
    detail::Spec spec;
    spec.precision = shapes.precision;
    for (const auto& [rows, cols] : shapes.matrices)
        spec.layers.push_back({.inputs = cols, .outputs = rows, .stored_outputs = rows});
    // Only the shapes matter to an optimizer, so these nodes need not fit each other.
    detail::Grid table;
    table.n_features = 1;
    table.levels.emplace_back().size = static_cast<std::uint32_t>(shapes.table_params);
    table.n_params = shapes.table_params;
    detail::Slice value = spec.whole(spec.add({.name = "input", .width = 1}, {}));
    value = spec.whole(spec.add({"table", {value}, 1}, detail::Encoding::of(table, 0, 1)));
    if (!spec.layers.empty()) value = spec.whole(spec.add({"network", {value}, 1}, detail::Mlp{0, spec.layers.size()}));
    spec.set_outputs({value});
    spec.lay_out_params();
    const ConfigOptions options;
    detail::Warnings warnings(options);
    const detail::Document document(R"({"optimizer": )" + optimizer + "}", {}, options, warnings);
    detail::Section top(document);
    detail::read_training(top, spec);
    REQUIRE(spec.training_problem == "");
    return spec;
}

detail::jit::Request optimizer_unit(const detail::Spec& spec, const detail::Architecture& architecture) {
    detail::jit::Request unit{.name = "optimizer.cu",
                              .source = detail::optimizer_source(spec),
                              .defines = detail::unit_defines(spec.precision, architecture),
                              .arch = architecture.target()};
    for (const detail::DeviceHeader& header : detail::device_headers()) {
        unit.headers.push_back({std::string(header.name), std::string(header.text)});
    }
    return unit;
}

std::vector<float> seeded_values(const detail::Spec& spec, int step) {
    const detail::reference::Recipe recipe{static_cast<std::uint32_t>(step)};
    std::vector<float> values(static_cast<std::size_t>(spec.n_params));
    for (std::size_t i = 0; i < values.size(); ++i) {
        const bool is_zero = step > 0 && (recipe.bits(1, i) % 3 == 0 || recipe.bits(2, i / 9) % 4 == 0);
        values[i] = is_zero ? 0 : 2 * recipe.unit_value(0, i) - 1;
    }
    return values;
}

Rig::Rig(const Engine& engine, const detail::Spec& spec, const RigOptions& options)
    : spec_(spec),
      shifted_{.offset = static_cast<std::size_t>(options.misalignment) * sizeof(float)},
      params_(engine, static_cast<std::size_t>(spec.n_params) * sizeof(float) + shifted_.offset),
      gradients_(engine, params_.bytes()),
      inference_(engine, params_.bytes()),
      record_(engine, sizeof(device::StepRecord)) {
    set_params(seeded_values(spec, 0));
    detail::OptimizerTargets targets{params_.data<float>() + options.misalignment,
                                     gradients_.data<float>() + options.misalignment};
    if (averages_weights(spec.optimizer)) targets.inference_params = inference_.data<float>() + options.misalignment;
    for (const auto& [first, count] : options.mirrors) {
        const std::vector<char> zeros(static_cast<std::size_t>(count) * (spec.precision == Precision::fp16 ? 2 : 4));
        targets.mirrors.push_back({first, count, mirrors_.emplace_back(engine, zeros).data()});
    }
    const detail::Backend& backend = detail::Access::state(engine)->backend();
    if (const detail::Processor* processor = backend.processor()) {
        const detail::Kernels kernels =
            processor->load({{optimizer_unit(spec, processor->architecture()), optimizer_entries(spec)}}).front();
        optimizer_ = detail::make_gpu_optimizer(backend, kernels, spec, targets, nullptr);
    } else {
        optimizer_ = detail::make_cpu_optimizer(spec, targets);
    }
}

void Rig::set_params(const std::vector<float>& values) {
    params_.upload(values, shifted_);
    inference_.upload(values, shifted_);
    if (optimizer_) optimizer_->restart_averages(nullptr);
}

void Rig::set_gradients(const std::vector<float>& values, bool recorded_non_finite) {
    gradients_.upload(values, shifted_);
    const device::StepRecord record{0, recorded_non_finite ? 1U : 0U};
    record_.upload(&record, sizeof record);
}

void Rig::step_as_recorded(Stream stream) {
    optimizer_->step_on(
        {gradients_.data<float>() + shifted_.offset / sizeof(float), record_.data<device::StepRecord>()}, stream);
}

void Rig::train(int first, int last) {
    for (int step = first; step <= last; ++step) {
        set_gradients(seeded_values(spec_, step));
        if (step % 3 == 0) {
            optimizer_->step(detail::Origin::unknown, nullptr);
        } else {
            step_as_recorded();
        }
    }
}

std::vector<float> Rig::mirror(std::size_t index) const {
    const Buffer& buffer = mirrors_.at(index);
    std::vector<float> values(buffer.bytes() / (spec_.precision == Precision::fp16 ? 2 : 4));
    if (spec_.precision == Precision::fp16) {
        std::vector<std::uint16_t> halves(values.size());
        buffer.download(halves);
        std::ranges::transform(halves, values.begin(), detail::from_half);
    } else {
        buffer.download(values);
    }
    return values;
}

std::vector<float> Rig::read(const Buffer& buffer) const {
    std::vector<float> values(static_cast<std::size_t>(spec_.n_params));
    buffer.download(values, shifted_);
    return values;
}

void check_states_agree(const detail::OptimizerState& got, const detail::OptimizerState& want, double tolerance) {
    CHECK(got.scalars == want.scalars);
    CHECK(got.counts == want.counts);
    REQUIRE(got.arrays.size() == want.arrays.size());
    for (const auto& entry : want.arrays) {
        CAPTURE(entry.first);
        CHECK(distance(got.arrays.at(entry.first), entry.second) <= tolerance);
    }
    REQUIRE(got.nested.size() == want.nested.size());
    for (std::size_t i = 0; i < want.nested.size(); ++i) check_states_agree(got.nested[i], want.nested[i], tolerance);
}

void check_rigs_agree(const Rig& got, const Rig& want, const detail::Spec& spec, double tolerance) {
    const auto change = [start = seeded_values(spec, 0)](std::vector<float> params) {
        std::ranges::transform(params, start, params.begin(), std::minus{});
        return params;
    };
    CHECK(distance(change(got.params()), change(want.params())) <= tolerance);
    CHECK(distance(got.inference(), want.inference()) <= tolerance);
    CHECK(got.optimizer().counts(nullptr).applied == want.optimizer().counts(nullptr).applied);
    check_states_agree(got.state(), want.state(), tolerance);
}

}  // namespace kiln::test
