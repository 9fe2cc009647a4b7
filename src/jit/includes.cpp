#include "jit/includes.hpp"

#include "base/os.hpp"
#include "jit/files.hpp"
#include "jit/text.hpp"

#include <set>
#include <unordered_set>

namespace kiln::detail::jit {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> included_names(std::string_view text) {
    std::vector<std::string> names;
    for (std::string_view rest = after(text, "#"); !rest.empty(); rest = after(rest, "#")) {
        const std::string_view directive = until(rest, "\"<\n#");
        const std::string_view operand = rest.substr(directive.size());
        const std::vector<std::string_view> words = split(directive, " \t");
        if (words.size() == 1 && words[0] == "include" && (operand.starts_with('"') || operand.starts_with('<'))) {
            names.emplace_back(until(operand.substr(1), "\">\n"));
        }
    }
    return names;
}

class Walk {
public:
    explicit Walk(const Request& request) : folders_(request.include_dirs) {
        for (const Header& header : request.headers) in_memory_.insert(header.name);
        follow(os::path_of(request.name), request.source);
        for (const Header& header : request.headers) follow(os::path_of(header.name), header.text);
        for (std::size_t next = 0; next < files.size(); ++next) follow(files[next].path, files[next].text);
    }

    std::vector<IncludedFile> files;

private:
    // Both arguments are used up before `files` grows, which may move them.
    void follow(const fs::path& includer, std::string_view text) {
        const fs::path beside = includer.parent_path();
        for (const std::string& name : included_names(text)) {
            if (in_memory_.contains(name)) continue;
            const fs::path path = os::path_of(name);
            for (const fs::path& folder : folders_) add(name, folder / path);
            // Without include folders, NVRTC is told not to look beside the includer.
            if (!folders_.empty() || path.is_absolute()) add(name, beside / path);
        }
    }

    void add(const std::string& name, const fs::path& path) {
        // A library such as CUB names each of its headers many times, and asking the file system is the slow part.
        if (!tried_.insert(name + '\n' + os::text_of(path)).second) return;
        std::error_code error;
        if (!fs::is_regular_file(path, error)) return;
        const fs::path real = fs::canonical(path, error);
        if (error || !seen_.emplace(name, real).second) return;
        if (auto text = read_file(real)) files.push_back({name, path, std::move(*text)});
    }

    std::vector<fs::path> folders_;
    std::set<std::string> in_memory_;
    std::unordered_set<std::string> tried_;
    std::set<std::pair<std::string, fs::path>> seen_;
};

}  // namespace

std::vector<IncludedFile> included_files(const Request& request) {
    return Walk(request).files;
}

}  // namespace kiln::detail::jit
