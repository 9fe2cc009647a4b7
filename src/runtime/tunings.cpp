#include "runtime/tunings.hpp"

#include "base/digest.hpp"
#include "jit/fields.hpp"
#include "stages/unit.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace kiln::detail {
namespace {

/// Times say nothing of another release's kernels.
const std::string& digest_of_kernels() {
    static const std::string kDigest = [] {
        std::string digests;
        for (const DeviceHeader& header : device_headers()) digests += digest(header.text);
        return digest(digests);
    }();
    return kDigest;
}

/// None, unless this release can follow every one.
std::vector<TunedRange> decode_ranges(std::string_view text) {
    std::vector<TunedRange> ranges;
    for (jit::FieldReader fields(text); !fields.done();) {
        const std::int64_t from_rows = fields.number();
        const std::vector<std::string> names = fields.list();
        const Candidate candidate(names.begin(), names.end());
        const bool is_next = ranges.empty() ? from_rows == 0 : from_rows > ranges.back().from_rows;
        if (!is_next || !choices_of(candidate)) return {};
        ranges.push_back({from_rows, candidate});
    }
    return ranges;
}

}  // namespace

std::vector<BatchSchedule> for_any_batch(Schedule schedule) {
    std::vector<BatchSchedule> only(1);
    only.front().schedule = std::move(schedule);
    return only;
}

jit::Note Tunings::note_on(const Schedule& own) const {
    const Plan& plan = own.plans.front();
    jit::FieldWriter subject;
    subject.text(backend_.name()).number(backend_.processor()->sm_count()).number(plan.subgraph.deterministic);
    subject.text(fingerprint_of(own)).text(digest_of_kernels());
    return {.name = fmt::format("{} tuned for {}", name_of(own.operation), backend_.name()),
            .arch = plan.architecture.target(),
            .subject = subject.bytes()};
}

bool Tunings::can_build(const Schedule& schedule) const {
    const cuda::Properties* gpu = backend_.gpu();
    return gpu == nullptr || compiler_.can_build(units_.requests({&schedule, 1}), {gpu->driver_version});
}

std::vector<BatchSchedule> Tunings::schedules(Operation operation, const Spec& spec) const {
    const Architecture architecture = backend_.processor()->architecture();
    std::vector<BatchSchedule> own = for_any_batch(units_.schedule(operation, spec, architecture));
    if (operation == Operation::embedded) return own;
    std::vector<BatchSchedule> tuned;
    for (const TunedRange& range : decode_ranges(compiler_.recall(note_on(own.front().schedule)))) {
        tuned.push_back({range, units_.schedule(operation, spec, architecture, range.candidate)});
        // A program that ships the planner's kernels and no compiler must still run.
        if (!can_build(tuned.back().schedule)) return own;
    }
    return tuned.empty() ? own : tuned;
}

void Tunings::copy_to(jit::Bundle& bundle, Operation operation, const Spec& spec) const {
    (void)compiler_.recall(note_on(units_.schedule(operation, spec, backend_.processor()->architecture())), &bundle);
}

void Tunings::keep(Operation operation, const Spec& spec, std::span<const TunedRange> ranges) const {
    jit::FieldWriter fields;
    for (const auto& [from_rows, candidate] : ranges)
        fields.number(from_rows).list({candidate.begin(), candidate.end()});
    compiler_.keep(note_on(units_.schedule(operation, spec, backend_.processor()->architecture())), fields.bytes());
}

}  // namespace kiln::detail
