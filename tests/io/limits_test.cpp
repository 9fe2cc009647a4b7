// What the readers must refuse though it is well formed, and the MessagePack that they take apart themselves.
#include "io/limits.hpp"

#include <kiln/files.hpp>

#include "io/checkpoint.hpp"
#include "io/tree.hpp"
#include "support/failure.hpp"
#include "support/temp_dir.hpp"

#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace kiln::test {
namespace {

namespace io = detail::io;
using detail::Json;

/// The least that is a checkpoint, for a test to spoil.
struct Handmade {
    void check_fails(ErrorKind kind, std::string_view phrase) const {
        const std::string text = header.dump();
        const std::uint64_t length = text.size();
        const auto file = folder.write("file", std::string(io::bytes_of(std::span(&length, 1))) + text);
        check_failure(kind, {phrase}, [&] { io::read_checkpoint(file, {}); });
    }

    TempDir folder;
    Json header = Json::parse(R"({"params": {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}, "__metadata__": {
        "kiln_format": "1", "parts": "encoding", "alignment": "1", "steps": "0", "skipped_steps": "0",
        "config": "{\"n_input_dims\": 1}"}})");
};

}  // namespace

TEST_CASE_FIXTURE(Handmade, "a length in a header is a whole number") {
    for (const char* key : {"shape", "data_offsets"}) {
        const Json good = header["params"][key];
        for (const Json& bad : {Json(1e300), Json(0.5), Json(-1), Json(false)}) {
            header["params"][key][0] = bad;
            check_fails(ErrorKind::io, "whole numbers");
        }
        header["params"][key] = good;
    }
}

TEST_CASE_FIXTURE(Handmade, "a count of steps leaves room to count on") {
    header["__metadata__"]["skipped_steps"] = "9223372036854775807";
    check_fails(ErrorKind::io, "skipped_steps: expected a count up to 2^53");
}

TEST_CASE_FIXTURE(Handmade, "a checkpoint's config may not name another file") {
    const auto parent = folder.write("parent.json", R"({"n_input_dims": 1})");
    header["__metadata__"]["config"] = Json{{"parent", parent.string()}}.dump();
    check_fails(ErrorKind::io, "names a parent");
}

TEST_CASE("every kind of MessagePack item is read as the JSON library reads it, and is missed when cut") {
    Json tree = Json::parse(R"([null, true, false, 0.5, 0.1, 1, 200, 60000, 4000000000, 50000000000,
                                -1, -100, -30000, -2000000000, -50000000000])");
    std::vector<Json> arrays;
    for (const std::size_t length : {0, 1, 2, 4, 8, 16, 31, 40, 300, 66000}) {
        std::vector<std::uint8_t> bytes(length);
        Json map = Json::object();
        for (std::size_t i = 0; i < length; ++i) map[std::to_string(i)] = bytes[i] = static_cast<std::uint8_t>(i * 7);
        tree.insert(tree.end(), {std::string(length, 'x'), bytes, map});
        arrays.insert(arrays.end(), {Json::binary(bytes), Json::binary(bytes, 5)});
    }
    std::string bytes;
    Json::to_msgpack(Json::array({arrays, tree}), bytes);
    const TempDir folder;
    const auto read = [](io::InputFile& file) {
        return io::read_tree(file, {0, file.size()}, io::TreeFormat::messagepack, "malformed");
    };

    io::InputFile whole(folder.write("whole", bytes));
    const Json got = read(whole);
    CHECK((got.at(1) == tree));
    for (std::size_t i = 0; i < arrays.size(); ++i) {
        std::vector<std::uint8_t> values(io::packed_bytes(got.at(0).at(i)).value());
        io::read_packed(whole, got.at(0).at(i), values.data());
        CHECK(std::ranges::equal(values, arrays[i].get_binary()));
    }
    for (std::size_t length = 0; length < 700; ++length) {
        io::InputFile cut(folder.write("cut", bytes.substr(0, length)));
        check_failure(ErrorKind::io, {"truncated"}, [&] { read(cut); });
    }
}

TEST_CASE("listed bytes do not count as values") {
    const Json tree = {{"a_binary", {{"bytes", std::vector<std::uint8_t>(io::limits::kTreeValues + 1, 7)}}}};
    std::string packed;
    Json::to_msgpack(tree, packed);
    const TempDir folder;
    for (const auto format : {io::TreeFormat::json_text, io::TreeFormat::messagepack}) {
        io::InputFile file(folder.write("file", format == io::TreeFormat::json_text ? tree.dump() : packed));
        CHECK(io::packed_bytes(io::read_tree(file, {0, file.size()}, format, "").at("a_binary")) ==
              io::limits::kTreeValues + 1);
    }
}

}  // namespace kiln::test
