#include "ops/padding.hpp"

#include "base/integers.hpp"

#include <algorithm>
#include <numeric>

namespace kiln::detail {
namespace {

int own_alignment(const Encoding& encoding) {
    int alignment = 1;
    for (const Encoding* grid : grids_of(encoding)) {
        alignment = std::lcm(alignment, std::get<Grid>(grid->kind).group_features());
    }
    return alignment;
}

void add_padding(Encoding& encoding, int columns) {
    encoding.width += columns;
    auto* composite = std::get_if<Composite>(&encoding.kind);
    if (composite == nullptr) {
        encoding.padding += columns;
    } else if (composite->reduction == Reduction::concatenation) {
        add_padding(composite->parts.back(), columns);
    } else {
        for (Encoding& part : composite->parts) add_padding(part, columns);
    }
}

Constants constants_of(const Encoding& encoding) {
    const auto* composite = std::get_if<Composite>(&encoding.kind);
    if (composite == nullptr) {
        Constants columns(encoding.width);
        std::fill_n(columns.begin() + first_padding_column(encoding), encoding.padding,
                    encoding.traits().padding_value);
        return columns;
    }
    Constants columns;
    for (const Encoding& part : composite->parts) {
        const Constants more = constants_of(part);
        if (composite->reduction == Reduction::concatenation || columns.empty()) {
            columns.insert(columns.end(), more.begin(), more.end());
            continue;
        }
        for (std::size_t i = 0; i < columns.size(); ++i) {
            std::optional<float>& column = columns[i];
            const std::optional<float>& term = more[i];
            if (column && term) {
                column = composite->reduction == Reduction::sum ? *column + *term : *column * *term;
            } else {
                column.reset();
            }
        }
    }
    return columns;
}

}  // namespace

void align(Encoding& encoding, int alignment) {
    add_padding(encoding, round_up(encoding.width, std::lcm(alignment, own_alignment(encoding))) - encoding.width);
}

int align_parts(Composite& composite) {
    std::vector<Encoding>& parts = composite.parts;
    if (composite.reduction != Reduction::concatenation) {
        int alignment = 1;
        for (const Encoding& part : parts) alignment = std::lcm(alignment, own_alignment(part));
        for (Encoding& part : parts) align(part, alignment);
        return parts.front().width;
    }
    int width = 0;
    for (std::size_t i = 0; i < parts.size(); ++i) {
        align(parts[i], 1);
        const int start = round_up(width, own_alignment(parts[i]));
        if (i > 0) add_padding(parts[i - 1], start - width);
        width = start + parts[i].width;
    }
    return width;
}

int first_padding_column(const Encoding& encoding) {
    return encoding.traits().pads_in_front ? 0 : encoding.width - encoding.padding;
}

int first_feature_column(const Encoding& encoding) {
    return first_padding_column(encoding) == 0 ? encoding.padding : 0;
}

Constants constant_inputs(const Encoding& features, const Layer& layer) {
    Constants columns = layer.is_first() || layer.skip_inputs > 0 ? constants_of(features) : Constants();
    columns.resize(layer.inputs);
    return columns;
}

}  // namespace kiln::detail
