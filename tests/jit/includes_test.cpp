// NVRTC is the judge of which file a source reads: after that file changes, the cache must give the new code.
#include "fixture.hpp"

#include "base/os.hpp"
#include "jit/includes.hpp"

#include <set>

namespace kiln::test {
namespace {

struct Spelling {
    std::string lines;
    std::string file;  ///< From the source's folder.
    std::vector<std::string> defines = {};
    std::vector<std::string> options = {};
};

/// A source in `src`, beside an include folder.
struct Project : Workshop {
    Project() {
        request.name = detail::os::text_of(folder.write("src/fill.cu", ""));
        request.minimal = true;
        request.include_dirs = {folder
                                    .write("include/text.h", R"(
            #define TEXT(x) #x
            #define NAMED(x) TEXT(x)
            #define PASTE(a, b) a##b
            #define JOINED(a, b) PASTE(a, b)
            #define HAS(name) __has_include(name))")
                                    .parent_path()};
    }

    void use(const Spelling& spelling) {
        request.source =
            "#include <text.h>\n" + spelling.lines + "\nextern \"C\" __global__ void fill(int* p) { *p = VALUE; }";
        request.defines = spelling.defines;
        request.options = spelling.options;
    }

    [[nodiscard]] std::set<std::string> names() const {
        std::set<std::string> all;
        for (const IncludedFile& file : included_files(request)) all.insert(file.name);
        return all;
    }

    void check_that_an_edit_is_seen(const Spelling& spelling) {
        CAPTURE(spelling.lines);
        use(spelling);
        folder.write("src/" + spelling.file, "#define VALUE 1");
        const Binary before = build();
        CHECK(build().cached);
        folder.write("src/" + spelling.file, "#define VALUE 2");
        CHECK((build().image != before.image));
    }
};

}  // namespace

TEST_CASE_FIXTURE(Project, "an edit to a header outside the include folders is seen, however the line is written") {
    for (const Spelling& spelling : std::vector<Spelling>{
             {"#include\"tight.h\"", "tight.h"},
             {"# /* a\n b */ include /* c */ \"commented.h\"", "commented.h"},
             {"#inc\\\r\nlude \"spl\\\niced.h\"", "spliced.h"},
             {"%:include \"digraph.h\"", "digraph.h"},
             {"#include_next <../next.h>", "../next.h"},
         })
        check_that_an_edit_is_seen(spelling);
}

TEST_CASE_FIXTURE(Project, "an edit to a header is seen, however macros make its name") {
    folder.write("src/outer.h", "#define INNER inner\n#include NAMED(INNER.h)");
    for (const Spelling& spelling : std::vector<Spelling>{
             {"#define QUOTED /*\n*/ \\\n \"../a b.h\"\n#include QUOTED", "../a b.h"},
             {"#include GIVEN", "../given.h", {"GIVEN=<../given.h>"}},
             {"#include NAMED(PART.h)", "side.h", {"PART=side"}},
             {"#include NAMED(FLAG.h)", "1.h", {"FLAG"}},
             {"#include NAMED(UP/PART/more-PART.h)", "../lib/more-lib.h", {"UP=..", "PART=lib"}},
             {"#include NAMED(A.B)", "option.inc", {}, {"-DA=option", "--define-macro=B=inc"}},
             {"#include NAMED(A(two) words.h)", "two words.h", {"A(x)=x"}},
             {"#include NAMED(JOINED(bsdf_, KIND).h)", "bsdf_glass.h", {"KIND=glass"}},
             {"#define NAME_2 \"chosen.h\"\n#include JOINED(NAME_, N)", "chosen.h", {"N=2"}},
             {"#include NAMED(JOINED(arch, __CUDA_ARCH__).h)", "arch800.h"},
             {"#if 0\n#define P no\n#else\n#define P yes\n#endif\n#include NAMED(P.h)", "yes.h"},
             {"#include NAMED(PART.h)", "inner.h", {"PART=outer"}},
             {"#include NAMED(.PART/PART.h)", "../include/.hidden/hidden.h", {"PART=hidden"}},
         })
        check_that_an_edit_is_seen(spelling);
}

TEST_CASE_FIXTURE(Project, "a pieced absolute name needs no include folder, and may pass through a loop of links") {
    if (!detail::os::kIsWindows) fs::create_directory_symlink(".", folder.path() / "src/src");
    request.include_dirs.clear();
    request.headers = {{"text.h", "#define TEXT(x) #x\n#define NAMED(x) TEXT(x)"}};
    const std::string root = detail::os::short_path(folder.path()).generic_string();
    check_that_an_edit_is_seen({"#include NAMED(ROOT/src/far.h)", "far.h", {"ROOT=" + root}});
}

TEST_CASE_FIXTURE(Project, "an edit beside a header is seen, though an include folder links to it" *
                               doctest::skip(detail::os::kIsWindows)) {
    fs::create_symlink(folder.write("src/linked.h", "#include \"near.h\""), folder.path() / "include/linked.h");
    check_that_an_edit_is_seen({"#include \"linked.h\"", "near.h"});
}

TEST_CASE_FIXTURE(Project, "a header that is only tested for is seen to appear") {
    for (const Spelling& spelling : std::vector<Spelling>{
             {"#if 1&&__has_include(\"plain.h\")", "plain.h"},
             {"#define FOUND HAS(NAMED(PART.h))\n#if 0\n#elif FOUND", "wrapped.h", {"PART=wrapped"}},
         }) {
        CAPTURE(spelling.lines);
        use({spelling.lines + "\n#define VALUE 1\n#else\n#define VALUE 2\n#endif", "", spelling.defines});
        const Binary before = build();
        folder.write("src/" + spelling.file, "");
        CHECK((build().image != before.image));
    }
}

TEST_CASE_FIXTURE(Project, "a header with a NUL in a comment is followed") {
    using namespace std::string_view_literals;
    folder.write("src/odd.h", "// \0 #include \"odd.h\0/\"\n#include \"next.h\""sv);
    check_that_an_edit_is_seen({"#include \"odd.h\"", "next.h"});
}

TEST_CASE_FIXTURE(Project, "a name is not cut short at a NUL") {
    using namespace std::string_view_literals;
    use({"#include \"odd.h\"", ""});
    folder.write("src/side.h", "");
    folder.write("src/odd.h", "// #include \"side.h\0/\""sv);
    CHECK(names() == std::set<std::string>{"odd.h", "text.h"});
}

TEST_CASE_FIXTURE(Project, "a binary file with a likely name leads to no others") {
    use({"#include NAMED(PART.h)", "", {"PART=side"}});
    using namespace std::string_view_literals;
    folder.write("src/side", "ELF\0\n#include \"fill.cu\""sv);
    CHECK(names() == std::set<std::string>{"side", "text.h"});
}

TEST_CASE_FIXTURE(Project, "the source's other neighbours stay out of the key") {
    use({"#define UNUSED \"unused.h\"\n#include NAMED(PART.h) // notes.txt", "", {"PART=side"}});
    for (const char* name : {"side.h", "unused.h", "notes.txt", "x.h", "1.h", "side/side.h", "../side.h"})
        folder.write(std::string("src/") + name, "");
    CHECK(names() == std::set<std::string>{"side.h", "text.h"});
}

}  // namespace kiln::test
