// The table of folders in docs/architecture.md is the rule for what may include what.
#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <string_view>

namespace {

namespace fs = std::filesystem;

/// What stands between `prefix`, which must start the line, and the next slash. Empty if there is no such thing.
std::string folder_after(std::string_view prefix, const std::string& line) {
    const std::size_t slash = line.find('/', prefix.size());
    return line.starts_with(prefix) && slash != std::string::npos ? line.substr(prefix.size(), slash - prefix.size())
                                                                  : "";
}

/// Each folder of src/, with those that it may use. A row may name only earlier rows, so there can be no cycle.
std::map<std::string, std::set<std::string>> documented_uses() {
    std::map<std::string, std::set<std::string>> uses;
    std::ifstream page("docs/architecture.md");
    for (std::string row; std::getline(page, row);) {
        const std::string folder = folder_after("| `src/", row);
        if (folder.empty()) continue;
        std::set<std::string> allowed = {"base", folder};
        std::istringstream last_cell(row.substr(row.rfind('|', row.size() - 2) + 1));
        for (std::string used; last_cell >> used && used != "|";) {
            if (used.ends_with(',')) used.pop_back();
            CHECK_MESSAGE(uses.contains(used), folder, " may use ", used, ", which is not above it in the table");
            allowed.insert(used);
        }
        uses[folder] = allowed;
    }
    return uses;
}

TEST_CASE("each folder of src/ includes only the folders that the manual gives it") {
    const auto uses = documented_uses();
    int includes = 0;
    for (const fs::path& folder : fs::directory_iterator("src")) {
        const auto allowed = uses.find(folder.filename().string());
        REQUIRE_MESSAGE(allowed != uses.end(), folder.string(), " is not in the table");
        for (const fs::path& file : fs::recursive_directory_iterator(folder)) {
            std::ifstream text(file);
            for (std::string line; std::getline(text, line);) {
                const std::string used = folder_after("#include \"", line);
                if (used.empty() || fs::is_directory("kernels/" + used)) continue;
                CHECK_MESSAGE(allowed->second.contains(used), file.string(), ": ", line);
                ++includes;
            }
        }
    }
    CHECK(includes > 0);
}

}  // namespace
