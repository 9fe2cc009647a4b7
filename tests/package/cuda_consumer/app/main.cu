// Puts every public header, and each template in them, through nvcc. It needs no GPU.
#include <kiln/kiln.hpp>

#include <cstdio>
#include <vector>

void launch(const kiln::Kernel& kernel, const kiln::Model& model) {
    kernel.launch({.grid = {2, 2}, .block = 32}, model.device_params(), 1.0F);
}

int main() {
    const kiln::Engine engine({.device = "cpu"});
    const auto config = kiln::Config::parse(R"({"encoding": {"otype": "Identity", "scale": 3}})",
                                            {.n_input_dims = 1, .parts = kiln::Parts::encoding});
    const kiln::Model model(engine, config, {.seeding = kiln::Seeding::module});
    std::vector values{2.0F};
    const kiln::Buffer x(engine, values);
    const kiln::Buffer y(engine, sizeof(float));
    model.infer({x.data<float>(), 1, 1}, {y.data<float>(), 1, 1});
    y.download(values);
    std::printf("%ld %g\n", __cplusplus, values[0]);
}
