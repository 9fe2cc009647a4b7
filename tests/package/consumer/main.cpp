// Uses kiln beside its own fmt and nlohmann_json, and prints what it saw as JSON.
#include <kiln/kiln.hpp>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <vector>

int main() {
    const nlohmann::json description = {{"n_input_dims", 2},
                                        {"n_output_dims", 1},
                                        {"encoding", {{"otype", "Identity"}}},
                                        {"network", {{"n_neurons", 16}, {"n_hidden_layers", 1}}}};
    const auto config = kiln::Config::parse(description.dump());
    const kiln::Engine engine({.device = "cpu"});
    kiln::Model model(engine, config);
    model.set_params(std::vector<float>(config.n_params(), 0.5F));
    const float x[] = {1, 2};
    float y = 0;
    model.infer({x, 1, 2}, {&y, 1, 1});

    nlohmann::json seen = {
        {"output", y},
        {"has_kernels", engine.source(config, {.arch = "sm_80"}).find("__global__") != std::string::npos},
        {"fmt", FMT_VERSION},
        {"json", NLOHMANN_JSON_VERSION_MINOR},
        {"standard", __cplusplus}};
    try {
        // The cpu device refuses kernels. `launch` is here to be linked: it is inline, and calls a private member.
        engine.compile("", "none").launch({}, y);
    } catch (const kiln::Error& error) {
        seen["caught"] = error.kind() == kiln::ErrorKind::argument;
    }
    fmt::print("{}\n", seen.dump());
}
