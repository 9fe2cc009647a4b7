#pragma once

#include "ops/encoding.hpp"

namespace kiln::detail {

/// Which of tiny-cuda-nn's conventions the parts of a model's encodings name.
struct StatedConventions {
    bool kernels = false;     ///< Some part has the key `tcnn_kernels`.
    bool has_quirks = false;  ///< Some part follows tiny-cuda-nn's kernels, or its legacy indexing.
};

struct EncodingOptions {
    int n_inputs = 0;
    int alignment = 1;
    bool feeds_network = true;
    std::optional<float> finest_resolution = {};  ///< As in `Reading`, if the whole encoding is one grid.
};

std::vector<std::string_view> encoding_otypes();

Encoding read_encoding(Keys& keys, const EncodingOptions& options, StatedConventions& stated);

/// Fails if it has grown too wide.
void check_width(const Keys& keys, const Encoding& encoding);

}  // namespace kiln::detail
