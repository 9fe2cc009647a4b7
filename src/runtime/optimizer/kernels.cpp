#include "runtime/optimizer/kernels.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <string_view>

namespace kiln::detail {
namespace {

template <class Kind>
bool contains(const OptimizerSpec& optimizer) {
    return std::holds_alternative<Kind>(optimizer.kind) || std::ranges::any_of(optimizer.nested, contains<Kind>);
}

bool always(const OptimizerSpec& /*optimizer*/) {
    return true;
}

struct KernelEntry {
    PassKind kind;
    std::string_view name;  ///< Its arguments are the struct `<name>Args`.
    std::string_view header;
    bool (*is_needed)(const OptimizerSpec&);
    int shared_bytes = 0;

    [[nodiscard]] std::string symbol() const { return fmt::format("optimizer{}", name); }

    [[nodiscard]] std::string_view least_blocks_per_sm() const {
        return shared_bytes == 0 ? "kElementBlocksPerSm" : "kMatrixBlocksPerSm";
    }
};

constexpr KernelEntry kKernels[] = {
    {PassKind::setter, "Setter", "step", always},
    {PassKind::scan, "Scan", "elements", always},
    {PassKind::sgd, "Sgd", "sgd", contains<Sgd>},
    {PassKind::adam, "Adam", "adam", contains<Adam>},
    {PassKind::novograd, "Novograd", "novograd", contains<Novograd>, opt::kSharedBytes},
    {PassKind::novograd_elements, "NovogradElements", "novograd", contains<Novograd>},
    {PassKind::shampoo_moments, "ShampooMoments", "shampoo", contains<Shampoo>},
    {PassKind::shampoo_factors, "ShampooFactors", "shampoo", contains<Shampoo>, opt::kSharedBytes},
    {PassKind::shampoo_precondition, "ShampooPrecondition", "shampoo", contains<Shampoo>, opt::kSharedBytes},
    {PassKind::shampoo_update, "ShampooUpdate", "shampoo", contains<Shampoo>, opt::kSharedBytes},
    {PassKind::shampoo_roots, "ShampooRoots", "shampoo", contains<Shampoo>, opt::kSharedBytes},
    {PassKind::publish, "Publish", "wrappers", averages_weights},
    {PassKind::restart, "Restart", "wrappers", averages_weights},
    {PassKind::ema, "Ema", "wrappers", contains<Ema>},
    {PassKind::average, "Average", "wrappers", contains<Average>},
    {PassKind::lookahead, "Lookahead", "wrappers", contains<Lookahead>},
    {PassKind::batched, "Batched", "wrappers", contains<Batched>},
};

std::vector<KernelEntry> kernels_for(const OptimizerSpec& optimizer) {
    std::vector<KernelEntry> kernels;
    std::ranges::copy_if(kKernels, std::back_inserter(kernels),
                         [&](const KernelEntry& kernel) { return kernel.is_needed(optimizer); });
    return kernels;
}

}  // namespace

std::string optimizer_source(const Spec& spec) {
    std::set<std::string_view> headers;
    std::string includes = spec.has_instances() ? "#define KILN_BY_INSTANCE\n" : "";
    std::string kernels;
    for (const KernelEntry& kernel : kernels_for(spec.optimizer)) {
        if (headers.insert(kernel.header).second) {
            includes += fmt::format("#include \"optimizers/{}.cuh\"\n", kernel.header);
        }
        kernels += fmt::format(
            "\nextern \"C\" __global__ void __launch_bounds__(kThreads, {})\n"
            "{}(const __grid_constant__ StepArgs step, const __grid_constant__ {}Args args) {{\n"
            "    if (await_turn(step)) run_pass(step, args);\n}}\n",
            kernel.least_blocks_per_sm(), kernel.symbol(), kernel.name);
    }
    return fmt::format("{}\nusing namespace kiln::device::optimizers;\n{}", includes, kernels);
}

std::vector<std::string> optimizer_entries(const Spec& spec) {
    const std::vector<KernelEntry> kernels = kernels_for(spec.optimizer);
    std::vector<std::string> symbols(kernels.size());
    std::ranges::transform(kernels, symbols.begin(), &KernelEntry::symbol);
    return symbols;
}

OptimizerKernels::OptimizerKernels(const Processor& processor, const Kernels& kernels, const OptimizerSpec& optimizer)
    : processor_(processor) {
    for (const KernelEntry& kernel : kernels_for(optimizer)) {
        const cuda::Function function = kernels.at(kernel.symbol()).function;
        const int per_sm = processor.blocks_per_sm(function, opt::kThreads, kernel.shared_bytes);
        loaded_[kernel.kind] = {function, kernel.shared_bytes,
                                std::int64_t{std::max(per_sm, 1)} * processor.sm_count()};
    }
}

void OptimizerKernels::launch(PassKind kind, PassShape shape, opt::StepArgs step, void* args, Stream stream) const {
    const Loaded& kernel = loaded_.at(kind);
    const auto blocks = std::clamp<std::int64_t>(shape.blocks, 1, kernel.most_blocks);
    void* arguments[] = {&step, args};
    processor_.launch(kernel.function,
                      {.grid = {static_cast<unsigned>(blocks), static_cast<unsigned>(shape.rows), 1},
                       .block = {opt::kThreads, 1, 1},
                       .shared_bytes = static_cast<unsigned>(kernel.shared_bytes),
                       .stream = stream,
                       .awaits_previous_launch = processor_.architecture().overlapped_launches},
                      arguments);
}

}  // namespace kiln::detail
