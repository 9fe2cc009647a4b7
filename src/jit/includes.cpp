#include "jit/includes.hpp"

#include "base/os.hpp"
#include "jit/directives.hpp"
#include "jit/files.hpp"
#include "jit/name_pieces.hpp"
#include "jit/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <iterator>
#include <map>
#include <set>
#include <unordered_set>
#include <utility>

namespace kiln::detail::jit {
namespace {

namespace fs = std::filesystem;

/// The request's defines, and those among its compiler options, as `#define` lines.
std::string define_lines(const Request& request) {
    std::vector<std::string> defines = request.defines;
    for (const std::string& option : request.options) {
        for (const std::string_view flag : {"-D", "--define-macro"}) {
            const std::size_t start = option.find_first_not_of("= \t", flag.size());
            if (option.starts_with(flag) && start != std::string::npos) defines.push_back(option.substr(start));
        }
    }
    std::string lines;
    for (const std::string& define : defines) {
        const std::string_view value = define.find('=') == std::string::npos ? "1" : after(define, "=");
        lines += fmt::format("#define {} {}\n", until(define, "="), value);
    }
    return lines;
}

/// Whether a NUL comes before any comment, string or directive could hide it. NVRTC rejects such a file.
bool is_binary(std::string_view text) {
    return until(text, "/\"'#").find('\0') != std::string_view::npos;
}

bool mentions(std::string_view line, const std::set<std::string_view>& names) {
    Tokens tokens(line);
    std::string_view token = tokens.next();
    while (!token.empty() && !names.contains(token)) token = tokens.next();
    return !token.empty();
}

/// `__has_include`, and every macro that leads to it.
std::set<std::string_view> tests_for_files(const Macros& macros) {
    std::set<std::string_view> tests = {"__has_include", "__has_include_next"};
    for (std::size_t known = 0; std::exchange(known, tests.size()) < tests.size();) {
        for (const auto& [name, definition] : macros) {
            if (mentions(definition, tests)) tests.insert(name);
        }
    }
    return tests;
}

/// The directives in which macros may name a file.
struct MacroLines {
    std::vector<std::string_view> operands;  ///< Of `#include`.
    std::vector<std::string_view> conditions;
};

class Walk {
public:
    explicit Walk(const Request& request) : folders_(request.include_dirs) {
        for (const Header& header : request.headers) in_memory_.insert(header.name);
        const fs::path source_folder = os::path_of(request.name).parent_path();
        follow(source_folder, define_lines(request));
        follow(source_folder, request.source);
        for (const Header& header : request.headers) follow(os::path_of(header.name).parent_path(), header.text);
        std::size_t next = 0;
        do {
            for (; next < files.size(); ++next) follow(files[next].path.parent_path(), files[next].text);
            look_for_pieced_names();
        } while (next < files.size());
    }

    std::vector<IncludedFile> files;

private:
    void follow(const fs::path& beside, std::string_view lines) {
        if (is_binary(lines)) return;
        std::string& text = texts_.emplace_back(spliced(lines));
        // The system would end a name at a NUL, so that endless paths could lead to one file.
        std::ranges::replace(text, '\0', ' ');
        for (const std::string_view mark : {"#", "%:"}) {
            for (std::string_view rest = after(text, mark); !rest.empty(); rest = after(rest, mark))
                read_directive(beside, Tokens(rest));
        }
    }

    void read_directive(const fs::path& beside, Tokens tokens) {
        const std::string_view directive = tokens.next();
        if (directive == "include" || directive == "include_next" || directive == "import") {
            if (const std::string_view name = tokens.header_name(); !name.empty()) {
                look_for(std::string(name), beside);
            } else {
                lines_[beside].operands.push_back(tokens.rest());
            }
        } else if (directive == "define") {
            const std::string_view name = tokens.next();
            macros_.emplace(name, tokens.rest());
        } else if (directive == "if" || directive == "elif") {
            lines_[beside].conditions.push_back(tokens.rest());
        }
    }

    void look_for_pieced_names() {
        const std::set<std::string_view> tests = tests_for_files(macros_);
        for (const auto& [beside, lines] : lines_) {
            std::vector<std::string_view> operands = lines.operands;
            // Whether a file exists can shape the code, even if it is never included.
            std::ranges::copy_if(lines.conditions, std::back_inserter(operands),
                                 [&](std::string_view condition) { return mentions(condition, tests); });
            if (operands.empty()) continue;
            const NamePieces pieces(operands, macros_);
            std::set<std::string> names = pieces.absolute_names();
            for (const fs::path& folder : folders_) names.merge(pieces.names_from(folder));
            if (!folders_.empty()) names.merge(pieces.names_from(beside));
            for (const std::string& name : names) look_for(name, beside);
        }
    }

    void look_for(const std::string& name, const fs::path& beside) {
        if (in_memory_.contains(name)) return;
        const fs::path path = os::path_of(name);
        for (const fs::path& folder : folders_) add(name, folder / path);
        // Without include folders, NVRTC is told not to look beside the includer.
        if (!folders_.empty() || path.is_absolute()) add(name, beside / path);
    }

    void add(const std::string& name, const fs::path& path) {
        // A library such as CUB names each of its headers many times, and asking the file system is the slow part.
        if (!tried_.insert(name + '\n' + os::text_of(path)).second) return;
        std::error_code error;
        if (!fs::is_regular_file(path, error)) return;
        // A link to a file counts apart from that file, since it has other neighbours.
        const fs::path folder = fs::canonical(path.has_parent_path() ? path.parent_path() : ".", error);
        if (error || !seen_.emplace(name, folder).second) return;
        if (auto text = read_file(path)) files.push_back({name, path, std::move(*text)});
    }

    std::vector<fs::path> folders_;
    std::set<std::string> in_memory_;
    std::deque<std::string> texts_;  ///< The next two point into these.
    Macros macros_;
    std::map<fs::path, MacroLines> lines_;  ///< By the folder of their file.
    std::unordered_set<std::string> tried_;
    std::set<std::pair<std::string, fs::path>> seen_;
};

}  // namespace

std::vector<IncludedFile> included_files(const Request& request) {
    return Walk(request).files;
}

}  // namespace kiln::detail::jit
