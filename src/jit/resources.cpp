#include "jit/resources.hpp"

#include "jit/text.hpp"

#include <algorithm>

namespace kiln::detail::jit {
namespace {

// `.param .u64 .ptr .align 1 name` or `.param .align 8 .b8 name[24]`. Only the type is a letter and a bit count.
int parameter_bytes(std::string_view declaration) {
    const int elements = leading_number(after(declaration, "[")).value_or(1);
    for (const std::string_view word : split(declaration, " \t")) {
        if (word.size() < 3 || word[0] != '.') continue;
        if (const auto bits = leading_number(word.substr(2))) return *bits / 8 * elements;
    }
    return 0;
}

std::vector<KernelResources> read_signatures(std::string_view ptx) {
    std::vector<KernelResources> kernels;
    for (std::string_view rest = after(ptx, ".entry "); !rest.empty(); rest = after(rest, ".entry ")) {
        const std::string_view name = until(rest, "(\n");
        const bool is_signature = rest.substr(name.size()).starts_with('(');
        const auto declared = [&](const KernelResources& kernel) { return kernel.name == name; };
        if (!is_signature || std::any_of(kernels.begin(), kernels.end(), declared)) continue;

        KernelResources& kernel = kernels.emplace_back();
        kernel.name = name;
        for (const std::string_view declaration : split(until(after(rest, "("), ")"), ",\n")) {
            kernel.parameter_bytes.push_back(parameter_bytes(declaration));
        }
    }
    return kernels;
}

// 0 where ptxas leaves the figure out.
int figure(std::string_view report, std::string_view unit) {
    const std::size_t end = report.find(unit);
    if (end == std::string_view::npos) return 0;
    const std::string_view before = report.substr(0, end);
    return leading_number(before.substr(before.find_last_not_of("0123456789") + 1)).value_or(0);
}

}  // namespace

std::vector<KernelResources> read_resources(std::string_view ptx, std::string_view log) {
    const std::string heading = "Function properties for ";
    std::vector<KernelResources> kernels = read_signatures(ptx);
    for (KernelResources& kernel : kernels) {
        std::string_view report = after(log, heading + kernel.name + "\n");
        report = report.substr(0, report.find(heading));
        kernel.registers = figure(report, " registers");
        kernel.stack_bytes = figure(report, " bytes stack frame");
        kernel.spill_bytes = figure(report, " bytes spill stores") + figure(report, " bytes spill loads");
        kernel.static_shared_bytes = figure(report, " bytes smem");
    }
    return kernels;
}

std::string read_compiler_version(std::string_view ptx) {
    return std::string(until(after(after(ptx, "Cuda compilation tools"), ", V"), "\n"));
}

}  // namespace kiln::detail::jit
