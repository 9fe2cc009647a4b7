// instant-ngp's snapshots of NeRFs: the whole graph, or one of its models alone.
#pragma once

#include <kiln/files.hpp>

#include "compat/snapshot_map.hpp"

#include <span>
#include <vector>

namespace kiln::detail::io {

class NerfSnapshot {
public:
    /// `sections` are the file's own config, and `state` is its `snapshot`.
    NerfSnapshot(const Json& sections, const SnapshotMap& state, const std::string& file);

    /// The graph whose parameters the file holds.
    [[nodiscard]] const Config& whole() const { return whole_; }

    /// What the options ask for. Fails unless the file holds parameters for that.
    [[nodiscard]] Config wanted(const ImportOptions& options) const;

    /// Those of one model alone, from those of the whole.
    [[nodiscard]] std::vector<float> params_of(const Config& model, std::span<const float> params) const;

private:
    /// The file's config, as one encoding and one network take it.
    [[nodiscard]] std::string one_model(const ConfigOptions& reading) const;
    [[nodiscard]] std::vector<ParamBlock> source_blocks(const Config& model) const;
    void require_same_grid(const Config& model) const;

    std::string file_;
    std::string stored_;
    bool is_hdr_;
    Config whole_;
};

}  // namespace kiln::detail::io
