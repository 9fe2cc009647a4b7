#include "ops/encode.hpp"

#include "ops/padding.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

template <class T>
void encode_composite(const Composite& composite, const Sample& sample, T* features) {
    if (composite.reduction == Reduction::concatenation) {
        for (const Encoding& part : composite.parts) {
            encode(part, sample, features);
            features += part.width;
        }
        return;
    }
    const bool sum = composite.reduction == Reduction::sum;
    std::vector<T> term(static_cast<std::size_t>(composite.parts.front().width));
    std::fill_n(features, term.size(), T(sum ? 0 : 1));
    for (const Encoding& part : composite.parts) {
        encode(part, sample, term.data());
        for (std::size_t i = 0; i < term.size(); ++i) features[i] = sum ? features[i] + term[i] : features[i] * term[i];
    }
}

/// Each factor's gradient is `dy` times all the others. Dividing it out of the product would fail on a zero.
template <class T>
void product_backward(const std::vector<Encoding>& parts, const Sample& sample, const T* dy,
                      EncodingGradients<T>& gradients) {
    const auto width = static_cast<std::size_t>(parts.front().width);
    std::vector<T> factors(parts.size() * width);
    for (std::size_t i = 0; i < parts.size(); ++i) encode(parts[i], sample, factors.data() + i * width);
    for (std::size_t i = 0; i < parts.size(); ++i) {
        std::vector<T> part_dy(dy, dy + width);
        for (std::size_t at = 0; at < factors.size(); ++at) {
            if (at / width != i) part_dy[at % width] *= factors[at];
        }
        encode_backward(parts[i], sample, part_dy.data(), gradients);
    }
}

Coordinates inputs_of(const Encoding& leaf, const Sample& sample) {
    return sample.inputs.subspan(leaf.first_input, leaf.n_inputs);
}

/// Spares the usual leaf, which has no padding, a look at its traits.
int features_start(const Encoding& leaf) {
    return leaf.padding == 0 ? 0 : first_feature_column(leaf);
}

}  // namespace

template <class T>
void encode(const Encoding& encoding, const Sample& sample, T* features) {
    if (const Composite* composite = encoding.composite()) return encode_composite(*composite, sample, features);
    if (encoding.padding != 0)
        std::fill_n(features + first_padding_column(encoding), encoding.padding, encoding.traits().padding_value);
    encoding.with_part([&](const auto& part) {
        part.encode(sample, inputs_of(encoding, sample), features + features_start(encoding));
    });
}

template <class T>
void encode_backward(const Encoding& encoding, const Sample& sample, const T* dy, EncodingGradients<T>& gradients) {
    if (const Composite* composite = encoding.composite()) {
        if (composite->reduction == Reduction::product)
            return product_backward(composite->parts, sample, dy, gradients);
        for (const Encoding& part : composite->parts) {
            encode_backward(part, sample, dy, gradients);
            if (composite->reduction == Reduction::concatenation) dy += part.width;
        }
        return;
    }
    if (gradients.grid_columns != nullptr && std::holds_alternative<Grid>(encoding.kind)) {
        gradients.grid_columns = std::copy_n(dy, encoding.width, gradients.grid_columns);
    }
    if (gradients.inputs == nullptr) return;
    encoding.with_part([&](const auto& part) {
        part.add_input_gradient(sample, inputs_of(encoding, sample), dy + features_start(encoding),
                                gradients.inputs + encoding.first_input);
    });
}

#define KILN_INSTANTIATE(T)                                   \
    template void encode(const Encoding&, const Sample&, T*); \
    template void encode_backward(const Encoding&, const Sample&, const T*, EncodingGradients<T>&);
KILN_FOR_EACH_SCALAR(KILN_INSTANTIATE)
#undef KILN_INSTANTIATE

}  // namespace kiln::detail
