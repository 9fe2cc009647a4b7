#pragma once

#include <kiln/error.hpp>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

namespace detail {
struct Access;
struct Spec;
}  // namespace detail

/// Which sections of a config form the model.
enum class Parts { both, encoding, network };

struct ConfigOptions {
    int n_input_dims = 0;   ///< 0 takes the config's top-level `n_input_dims`.
    int n_output_dims = 0;  ///< 0 takes the config's top-level `n_output_dims`. An encoding alone needs none.
    Parts parts = Parts::both;
    int alignment = 1;  ///< Pads an encoding alone to a multiple of this.
    /// Edits such as `network.n_neurons=64`, applied in order once parents are merged.
    std::vector<std::string> overrides = {};
    Log log = {};
    /// The top-level keys to read in place of `encoding` and `network`, in a file that describes several models.
    std::string encoding_section = {};
    std::string network_section = {};
    bool strict = false;  ///< A config that would get a warning is refused.
    /// The outputs to keep, in this order. Empty: all. The parameters stay, but only what these need is computed.
    std::vector<std::string> outputs = {};
};

/// One of a model's inputs or outputs.
struct Port {
    std::string name;
    int first_column = 0;  ///< When all lie side by side.
    int n_dims = 0;
    bool is_needed = true;  ///< False for an input that no output depends on.
    /// For each column of an input: how many entries or instances it can name, or 0 if it is no index.
    std::vector<int> n_indices = {};
};

/// A matrix, a layer's biases or a table: a row-major run of the flat parameter vector.
struct ParamBlock {
    std::string name;  ///< `NODE.weightsN`, `NODE.biasN`, `NODE.levelN`, `NODE.entriesN` or `NODE.projectionN`.
    std::string node;
    std::int64_t offset = 0;
    std::int64_t rows = 0;
    int cols = 0;
};

/// A validated network description: a graph, or tiny-cuda-nn's format. Immutable, and cheap to copy.
class Config {
public:
    /// Reads a file and the parents that it names.
    static Config load(const std::filesystem::path& file, const ConfigOptions& options = {});

    /// Reads JSON text. A `parent` is looked for from the working directory.
    static Config parse(std::string_view json, const ConfigOptions& options = {});

    [[nodiscard]] int n_input_dims() const;
    [[nodiscard]] int n_output_dims() const;

    [[nodiscard]] std::vector<Port> inputs() const;
    [[nodiscard]] std::vector<Port> outputs() const;

    /// How many copies of the parameters there are. A config that states it has a last input, `instance`.
    [[nodiscard]] int n_instances() const;
    /// One for each level of each grid, in parameter order. The planes of a node share theirs.
    [[nodiscard]] int n_level_weights() const;

    /// The length of the flat parameter vector. Each instance has an equal part of it.
    [[nodiscard]] std::int64_t n_params() const;

    /// They make up that vector, or the first instance's part of it, in order.
    [[nodiscard]] std::vector<ParamBlock> blocks() const;
    [[nodiscard]] ParamBlock block(std::string_view name) const;

    /// The keys that kiln understood, with every default filled in.
    [[nodiscard]] std::string json() const;

    /// JSON that spells out what each node computes, for programs that export a model. Its keys may change.
    [[nodiscard]] std::string operations() const;

    /// The files that it was read from, as absolute paths: its own, if it has one, and then its parents.
    [[nodiscard]] std::vector<std::filesystem::path> files() const;

private:
    friend struct detail::Access;
    explicit Config(std::shared_ptr<const detail::Spec> spec);

    std::shared_ptr<const detail::Spec> state_;
};

}  // namespace kiln
