// Users' kernels that call models.
#pragma once

#include <kiln/kiln.hpp>

#include <fmt/core.h>

#include <string_view>

namespace kiln::test {

/// Calls the model `net` on each row, in 3-D blocks. Every seventh lane sits out, holding NaN.
/// With `GRADIENT`, it also gives the input gradient. `Inputs` and `Outputs`, its sizes, are names that kiln's headers
/// use too.
constexpr std::string_view kCallEachRow = R"(
extern "C" __global__ void call(kiln::Params params, const float* x, const float* dy, float* y, float* dx, int* strays, int rows) {
    const int within = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    const int thread = blockIdx.x * blockDim.x * blockDim.y * blockDim.z + within;
    const int row = thread - thread / 7;
    const bool active = thread % 7 != 6 && row < rows;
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

inline CompileOptions call_options(const Config& config, bool with_gradient) {
    return {.defines = {fmt::format("Inputs={}", config.n_input_dims()),
                        fmt::format("Outputs={}", config.n_output_dims()), fmt::format("GRADIENT={:d}", with_gradient)},
            .models = {{"net", config}}};
}

}  // namespace kiln::test
