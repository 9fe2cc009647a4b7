// Calls the plugin. It has kiln's headers, and none of its code.
#include <kiln/error.hpp>

#include <cstdio>

extern "C" std::size_t count_params(const char* config);

int main() {
    std::printf("%zu\n", count_params(R"({"n_input_dims": 2, "n_output_dims": 1, "encoding": {"otype": "Identity"},
                                          "network": {"n_neurons": 16, "n_hidden_layers": 1}})"));
    try {
        count_params("{");
    } catch (const kiln::Error& error) {
        if (error.kind() == kiln::ErrorKind::config) std::puts("caught");
    }
}
