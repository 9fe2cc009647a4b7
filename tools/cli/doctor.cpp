// kiln doctor: what was found on this machine, and how to mend what was not.
#include "commands.hpp"
#include "console.hpp"
#include "engines.hpp"

#include <nlohmann/json.hpp>

namespace kiln::cli {
namespace {

std::string describe_gpu(const Json& gpu) {
    return fmt::format("{} ({}, {} SMs, {:.1f} GiB), driver for CUDA {}", cell(gpu, "name"), cell(gpu, "arch"),
                       cell(gpu, "sm_count"), gpu.at("memory_bytes").get<double>() / (1 << 30),
                       cell(gpu, "driver_version"));
}

std::string describe_nvrtc(const Json& nvrtc) {
    return fmt::format("{} at {}", cell(nvrtc, "version"), cell(nvrtc, "path"));
}

std::string describe_cache(const Json& cache) {
    return cell(cache, "path");
}

void print_part(std::string_view label, const Json& part, std::string (*describe)(const Json&)) {
    const bool ok = !part.contains("problem");
    print_out("{:6} {:8} {}\n", label, ok ? "ok" : "problem",
              ok ? describe(part) : part.at("problem").get<std::string>());
}

}  // namespace

ExitStatus doctor(const Flags& flags) {
    const Json report = Json::parse(unopened_engine(flags).diagnose());
    if (flags.json) {
        print_json(report);
    } else {
        print_out("kiln {}\n", cell(report, "version"));
        print_part("GPU", report.at("gpu"), describe_gpu);
        print_part("NVRTC", report.at("nvrtc"), describe_nvrtc);
        print_part("cache", report.at("cache"), describe_cache);
    }
    return ExitStatus::done;
}

}  // namespace kiln::cli
