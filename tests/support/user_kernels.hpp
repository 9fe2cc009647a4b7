// Users' kernels that call models.
#pragma once

#include "support/matrices.hpp"

#include <fmt/core.h>

#include <string_view>

namespace kiln::test {

/// Calls the model `net` on each row, in 3-D blocks. Every seventh lane sits out, holding NaN.
/// With `GRADIENT`, it also gives the input gradient. `Inputs` and `Outputs`, its sizes, are names that kiln's headers
/// use too. With `ALONE`, each thread calls by itself, and the odd ones never do if they have no row.
constexpr std::string_view kCallEachRow = R"(
extern "C" __global__ void call(kiln::Params params, const float* x, const float* dy, float* y, float* dx, int* strays, int rows) {
    const int within = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    const int thread = blockIdx.x * blockDim.x * blockDim.y * blockDim.z + within;
    const int row = thread - thread / 7;
    const bool active = thread % 7 != 6 && row < rows;
#if ALONE
    using kiln::single_thread::net, kiln::single_thread::net_with_gradient;
    if (!active && thread % 2 == 1) return;
#endif
    const float nothing = __uint_as_float(0x7FC00000U);
    kiln::vec<Inputs> input;
    for (int i = 0; i < Inputs; ++i) input[i] = active ? x[row * Inputs + i] : nothing;
#if GRADIENT
    kiln::vec<Inputs> of_input;
    kiln::vec<Outputs> of_output;
    for (int i = 0; i < Outputs; ++i) of_output[i] = active ? dy[row * Outputs + i] : nothing;
    const kiln::vec<Outputs> output = net_with_gradient(params, input, of_output, of_input, active);
    for (int i = 0; i < Inputs && active; ++i) dx[row * Inputs + i] = of_input[i];
#else
    const kiln::vec<Outputs> output = net(params, input, active);
#endif
    for (int i = 0; i < Outputs; ++i) {
        if (active) y[row * Outputs + i] = output[i];
        if (!active && output[i] != 0) atomicAdd(strays, 1);
    }
})";

struct CallForm {
    bool is_alone = false;
    std::string header = {};  ///< From `Engine::header`, in place of a model that `compile` declares.
};

inline CompileOptions call_options(const Config& config, bool with_gradient, const CallForm& form = {}) {
    CompileOptions options{
        .defines = {fmt::format("GRADIENT={:d}", with_gradient), fmt::format("ALONE={:d}", form.is_alone)}};
    if (!form.header.empty()) {
        options.headers = {{"net.cuh", form.header}};
        return options;
    }
    options.defines.push_back(fmt::format("Inputs={}", config.n_input_dims()));
    options.defines.push_back(fmt::format("Outputs={}", config.n_output_dims()));
    options.models = {{"net", config}};
    return options;
}

inline std::string call_source(const Config& config, const CallForm& form) {
    if (form.header.empty()) return std::string(kCallEachRow);
    return fmt::format("#include \"net.cuh\"\nconstexpr int Inputs = {}, Outputs = {};{}", config.n_input_dims(),
                       config.n_output_dims(), kCallEachRow);
}

struct KernelResults {
    std::vector<float> output;
    std::vector<float> input_gradient;
};

inline KernelResults call_each_row(const Engine& engine, const Config& config, DeviceParams params,
                                   std::span<const float> input, std::span<const float> output_gradient = {},
                                   const CallForm& form = {}) {
    const bool with_gradient = !output_gradient.empty();
    const Kernel kernel = engine.compile(call_source(config, form), "call", call_options(config, with_gradient, form));
    const DeviceMatrix x(engine, input, config.n_input_dims());
    const auto rows = static_cast<int>(x.view().rows);
    const DeviceMatrix dy(engine, output_gradient, config.n_output_dims());
    const DeviceMatrix y(engine, rows, config.n_output_dims());
    const DeviceMatrix dx(engine, rows, config.n_input_dims());
    std::vector<int> strays = {0};
    const Buffer stray_count(engine, strays);
    kernel.launch({.grid = rows / 54 + 2, .block = {4, 8, 2}}, params, x.view().data, dy.view().data, y.view().data,
                  dx.view().data, stray_count.data(), rows);
    stray_count.download(strays);
    CHECK(strays[0] == 0);
    return {y.read(), dx.read()};
}

inline void check_in_kernel(const Engine& engine, const Config& config, std::int64_t rows, bool with_gradient,
                            const CallForm& form = {}) {
    const detail::Spec& spec = spec_of(config);
    const auto data = detail::reference::make_gradient_case(spec, rows, 5);
    Model model(engine, config);
    model.set_params(data.params);
    const KernelResults got =
        call_each_row(engine, config, model.device_params(), data.input,
                      with_gradient ? std::span(data.output_gradient) : std::span<const float>(), form);
    const Engine cpu = OnCpu::engine();
    Model oracle(cpu, config);
    oracle.set_params(data.params);
    CHECK(distance(got.output, infer_rows(cpu, oracle, data.input)) <= detail::reference::output_tolerance(spec));
    if (with_gradient) CHECK(relative_error(got.input_gradient, data.expected.input) <= data.tolerance);
}

}  // namespace kiln::test
