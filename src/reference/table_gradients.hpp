// Keeps the positions and the features' gradients of a chunk's grids, and then adds those to the tables.
#pragma once

#include "reference/forward_pass.hpp"

#include <map>

namespace kiln::detail::reference {

template <class T>
class TableGradients {
public:
    /// Unless they are wanted, it is empty.
    TableGradients(const ForwardPass& pass, bool are_wanted) : pass_(pass), places_(pass.model.nodes.size()) {
        std::map<std::pair<std::int64_t, int>, std::vector<Use>> uses;  // Several steps may read one grid.
        for (const Step& step : pass.steps) {
            const std::vector<const Encoding*> grids = grids_of(step.encoding);
            if (!are_wanted || grids.empty()) continue;
            places_[step.node] = width_;
            for (const Encoding* encoding : grids) {
                const auto& grid = std::get<Grid>(encoding->kind);
                for (int level = 0; !grid.is_frozen && level < std::ssize(grid.levels); ++level) {
                    uses[{grid.param_offset, level}].push_back(
                        {encoding,
                         level,
                         {width_.gradient + level * grid.n_features, width_.input + encoding->first_input}});
                }
                width_.gradient += encoding->width;
            }
            width_.input += width_of(step.inputs);
        }
        for (auto& [level, its_uses] : uses) levels_.push_back(std::move(its_uses));
        chunk_rows_ = std::clamp(kMaxChunkValues / std::max<std::int64_t>({width_.gradient, width_.input, 1}),
                                 kTaskRows, kMaxChunkRows);
        gradients_.resize(std::min(chunk_rows_, pass.rows()) * width_.gradient);
        inputs_.resize(std::min(chunk_rows_, pass.rows()) * width_.input);
    }

    [[nodiscard]] std::int64_t chunk_rows() const { return chunk_rows_; }
    [[nodiscard]] bool serves(const Step& step) const { return places_[step.node].has_value(); }

    /// Keeps a row's inputs, and returns where the gradients of the step's grids go. Null unless it serves the step.
    T* open(const Step& step, std::int64_t row, Coordinates inputs) {
        const std::optional<Place>& place = places_[step.node];
        if (!place) return nullptr;
        std::ranges::copy(inputs, &inputs_[row % chunk_rows_ * width_.input + place->input]);
        return &gradients_[row % chunk_rows_ * width_.gradient + place->gradient];
    }

    void add_chunk(std::int64_t begin, std::int64_t end, int threads, std::span<Real<T>> gradients) const {
        share_tasks(std::ssize(levels_), threads, [&](int, std::int64_t task) {
            for (const auto& [encoding, level, place] : levels_[task]) {
                const auto& grid = std::get<Grid>(encoding->kind);
                Pcg32 random = Grid::vertex_lottery(begin, level, pass_.rows());
                for (std::int64_t row = 0; row < end - begin; ++row) {
                    const std::uint32_t draw = random.next();
                    if (!grid.is_active(level, pass_.max_level_of(begin + row))) continue;
                    grid.add_table_gradient(
                        level, std::span(inputs_).subspan(row * width_.input + place.input, encoding->n_inputs), draw,
                        &gradients_[row * width_.gradient + place.gradient], grid.weight_of(level, pass_.level_weights),
                        gradients.data());
                }
            }
        });
    }

private:
    static constexpr std::int64_t kMaxChunkRows = 1 << 16;
    static constexpr std::int64_t kMaxChunkValues = 1 << 22;

    /// Columns of a row's two records.
    struct Place {
        std::int64_t gradient = 0;
        std::int64_t input = 0;
    };

    struct Use {
        const Encoding* encoding = nullptr;
        int level = 0;
        Place place;
    };

    const ForwardPass& pass_;
    std::vector<std::optional<Place>> places_;  ///< By node.
    std::vector<std::vector<Use>> levels_;
    Place width_;
    std::int64_t chunk_rows_ = 0;
    std::vector<T> gradients_;
    std::vector<Coordinate> inputs_;
};

}  // namespace kiln::detail::reference
