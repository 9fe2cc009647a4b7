#include "binding.hpp"

namespace kiln::python {
namespace {

using Blocks = std::vector<std::tuple<float, std::optional<float>>>;

/// These three follow the fields of `AdamVectors` and `AdamOptions`, but for the loss scale.
using Vectors = std::tuple<Address, Address, Address, Address, Address>;
using Settings = std::tuple<float, double, double, float, float, bool, bool>;
using OnDevice = std::tuple<Address, Address>;

Adam make_adam(const Model& model, const Blocks& given) {
    std::vector<AdamBlock> blocks;
    for (const auto& [rate_factor, weight_decay] : given) blocks.push_back({rate_factor, weight_decay});
    return Adam(model, blocks);
}

void step(const Adam& adam, Address stream, const Vectors& vectors, const Settings& settings, const OnDevice& values) {
    const auto [rate, beta1, beta2, epsilon, weight_decay, decouples_decay, maximizes] = settings;
    const auto [rate_factor, skips] = values;
    adam.step(std::apply([](auto... address) { return AdamVectors{pointer<float>(address)...}; }, vectors),
              {pointer(stream), rate, beta1, beta2, epsilon, weight_decay, decouples_decay, maximizes,
               pointer<float>(rate_factor), nullptr, pointer<float>(skips)});
}

}  // namespace

void bind_adam(nb::module_& module) {
    nb::class_<Adam>(module, "Adam").def(nb::new_(&make_adam)).def("step", step, Unlocked());
}

}  // namespace kiln::python
