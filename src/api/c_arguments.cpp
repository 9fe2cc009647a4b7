#include "api/c_arguments.hpp"

#include "base/fail.hpp"
#include "base/os.hpp"

#include <limits>

namespace kiln::detail::c_api {
namespace {

Passes to_passes(std::uint64_t bits) {
    constexpr std::uint64_t kAnyPass = KILN_PASS_INFER | KILN_PASS_TRAIN | KILN_PASS_BACKWARD | KILN_PASS_SECOND;
    if ((bits & ~(kAnyPass | KILN_PASS_COUNTED)) != 0)
        fail(ErrorKind::argument, "passes is {:#x}, which has a bit that is no KILN_PASS_ constant", bits);
    return {.infer = (bits & KILN_PASS_INFER) != 0 || (bits & kAnyPass) == 0,
            .train = (bits & KILN_PASS_TRAIN) != 0,
            .backward = (bits & KILN_PASS_BACKWARD) != 0,
            .second = (bits & KILN_PASS_SECOND) != 0,
            .counted = (bits & KILN_PASS_COUNTED) != 0};
}

}  // namespace

void refuse_null(const char* what) {
    fail(ErrorKind::argument, "{} is null", what);
}

std::span<const std::byte> to_bytes(const void* data, std::uint64_t count, const char* what) {
    return to_span(static_cast<const std::byte*>(data), count, what);
}

int checked_enum(std::int32_t value, std::int32_t last, const char* what) {
    if (value < 0 || value > last) fail(ErrorKind::argument, "{} is {}, but must be from 0 to {}", what, value, last);
    return value;
}

std::string to_text(const char* text) {
    return text != nullptr ? text : "";
}

std::filesystem::path to_path(const char* utf8) {
    return os::path_of(to_text(utf8));
}

std::vector<std::string> to_texts(const char* const* texts, std::uint64_t count, const char* what) {
    std::vector<std::string> copies;
    for (const char* text : to_span(texts, count, what)) {
        if (text == nullptr) fail(ErrorKind::argument, "{}[{}] is null", what, copies.size());
        copies.emplace_back(text);
    }
    return copies;
}

std::vector<std::filesystem::path> to_paths(const char* const* texts, std::uint64_t count, const char* what) {
    std::vector<std::filesystem::path> paths;
    for (const std::string& text : to_texts(texts, count, what)) paths.push_back(os::path_of(text));
    return paths;
}

Log to_log(kiln_log_callback callback, void* user) {
    if (callback == nullptr) return {};
    return [callback, user](LogLevel level, std::string_view message) {
        callback(user, level == LogLevel::warning ? KILN_LOG_WARNING : KILN_LOG_INFO, std::string(message).c_str());
    };
}

float to_max_level(float max_level, std::int32_t is_exact) {
    return max_level != 0 || is_exact != 0 ? max_level : std::numeric_limits<float>::infinity();
}

TargetOptions to_target_options(const kiln_target_options* target) {
    const auto given = read_struct(target, "target");
    return {.arch = to_text(given.arch), .passes = to_passes(given.passes)};
}

LoadOptions to_load_options(const kiln_load_options* options) {
    const auto given = read_struct(options, "kiln_load_options");
    return {.overrides = to_texts(given.overrides, given.n_overrides, "overrides"),
            .log = to_log(given.log, given.log_user),
            .outputs = to_texts(given.outputs, given.n_outputs, "outputs")};
}

PrepareOptions to_prepare_options(const kiln_prepare_options* options) {
    const auto given = read_struct(options, "options");
    return {.passes = to_passes(given.passes),
            .stream = given.stream,
            .own_workspace = given.own_workspace != 0,
            .own_gradients = given.own_gradients != 0,
            .max_rows = given.max_rows,
            .outputs = to_texts(given.outputs, given.n_outputs, "outputs")};
}

void give_warm_result(const WarmResult& counts, kiln_warm_result* result) {
    if (result != nullptr)
        fill_struct(result, {.size = 0, .compiled = counts.compiled, .cached = counts.cached}, "result");
}

}  // namespace kiln::detail::c_api
