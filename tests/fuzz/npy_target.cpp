// A .npy file that opens gives every row, in any chunks, and they come back from the file that kiln would write.
#include "cli/npy.hpp"
#include "fuzz/target.hpp"
#include "io/disk.hpp"

#include <algorithm>

namespace kiln::fuzz {
namespace {

using detail::io::bytes_of;

constexpr std::size_t kDictStart = 10;  // In version 1.

std::string replaced(std::string text, std::string_view from, std::string_view to) {
    return text.replace(text.find(from), from.size(), to);
}

std::vector<std::string> npy_seeds() {
    std::vector<std::string> seeds = {cli::npy_header(0, 3)};
    for (const std::string type : {"<f2", ">f2", "<f4", ">f4", "<f8", ">f8", "<u4"}) {
        std::string data(static_cast<std::size_t>(6 * (type.back() - '0')), '\0');
        std::ranges::generate(data, Random());
        const std::string file = replaced(cli::npy_header(3, 2), "<f4", type) + data;
        seeds.insert(seeds.end(), {file, replaced(file, "False", "True "), replaced(file, "(3, 2)", "(6L, )"),
                                   replaced(file, {"\1\0v\0", 4}, {"\2\0v\0\0\0", 6})});
    }
    return seeds;
}

std::string mutate_npy(const std::string& input, Random& random) {
    const std::size_t end = input.find('\n', kDictStart);
    if (end == std::string::npos) return {};
    std::string dict = input.substr(kDictStart, end - kDictStart);
    dict.erase(dict.find_last_not_of(' ') + 1);
    std::string data = input.substr(end + 1);
    if (one_in(2, random)) {
        dict = mutate_bytes(dict);
    } else if (const std::size_t shape = dict.find('('); shape != std::string::npos && one_in(2, random)) {
        const std::uint64_t rows = (std::uint64_t{1} << random() % (one_in(2, random) ? 4 : 64)) - random() % 2;
        const std::uint64_t cols = (std::uint64_t{1} << random() % (one_in(2, random) ? 4 : 64)) - random() % 2;
        dict.replace(shape, std::string::npos, fmt::format("({}, {}), }}", rows, cols));
        data.resize((rows * cols << (1 + random() % 3)) % 2048);
    } else {
        data = mutate_bytes(data).append(data).substr(0, data.size());
    }
    const auto length = static_cast<std::uint16_t>(dict.size() + 1);
    return fmt::format("{}{}{}\n{}", input.substr(0, kDictStart - 2), bytes_of(std::span(&length, 1)), dict, data);
}

std::string rows_of(cli::NpyReader& reader, std::int64_t chunk) {
    std::string bytes;
    for (std::int64_t first = 0; reader.cols() > 0 && first < reader.rows(); first += chunk) {
        std::vector<float> values(static_cast<std::size_t>(std::min(chunk, reader.rows() - first) * reader.cols()));
        reader.read(first, values);
        bytes += bytes_of(values);
    }
    return bytes;
}

bool run_npy(std::string_view input) {
    std::optional<cli::NpyReader> reader;
    if (!succeeds([&] { reader.emplace(scratch().write("in.npy", input)); })) return false;
    const std::string rows = rows_of(*reader, reader->rows());
    expect(rows.size() <= 2 * input.size(), "the values come from the file");
    expect(rows_of(*reader, 1 + reader->rows() / 3) == rows, "chunks give the same rows");
    cli::NpyReader again(scratch().write("out.npy", cli::npy_header(reader->rows(), reader->cols()) + rows));
    expect(again.rows() == reader->rows() && again.cols() == reader->cols(), "the shape comes back");
    expect(rows_of(again, again.rows()) == rows, "the values come back");
    return true;
}

}  // namespace

const Target npy_target = {npy_seeds, mutate_npy, run_npy};

}  // namespace kiln::fuzz
