#include "floor.hpp"

#include "encodings.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <set>

namespace kiln::cli {
namespace {

/// Rates a second that were measured, which lie below the data sheet's.
struct Card {
    std::string_view name;
    double fp16_flops;
    double memory_bytes;
    double cached_sectors;  ///< Loaded from the second-level cache.
    double atomic_sectors;  ///< Added to there.
};

constexpr std::array<Card, 1> kCards = {{{"NVIDIA H100 80GB HBM3", 800e12, 3.0e12, 127e9, 65e9}}};

constexpr int kSectorBytes = 32;
constexpr int kLineBytes = 128;  // One request to the cache moves this much of a dense array.
constexpr std::size_t kWarpRows = 32;
constexpr std::int64_t kLeastSortedRows = 1 << 16;
constexpr double kSharedBytes = 227 * 1024;

/// The first warps of a workload, which stand for all.
class Warps {
public:
    explicit Warps(const Workload& workload) : width_(static_cast<std::size_t>(workload.config.n_input_dims())) {
        std::mt19937 random;
        rows_ = make_points(workload, kCount * kWarpRows, random);
        if (input_format(workload.config) != InputFormat::fixed_point) return;
        for (float& value : rows_) value = static_cast<float>(std::bit_cast<std::uint32_t>(value)) * 0x1p-32F;
    }

    /// The sectors of a level that a warp touches, divided by its rows. Neighbours along x share a sector, even in a
    /// hashed level. Nothing is known of a position that a node works out, so it counts as one point.
    [[nodiscard]] double sectors_a_row(const Json& level, int entry_bytes) const {
        const auto scale = level.at("scale").get<float>();
        const Json& columns = level.at("input_columns");
        const unsigned corners = level.at("interpolates") == true ? 1U << columns.size() : 1;
        std::set<std::vector<std::int64_t>> touched;
        for (std::size_t row = 0; row < kCount * kWarpRows; ++row) {
            for (unsigned corner = 0; corner < corners; ++corner) {
                std::vector<std::int64_t> sector;
                for (const Json& column : columns) {
                    const float position = column.is_null() ? 0 : rows_[row * width_ + column.get<std::size_t>()];
                    sector.push_back(std::llround(position * scale) + (corner >> sector.size() & 1));
                }
                sector.front() = sector.front() * entry_bytes / kSectorBytes;
                sector.push_back(static_cast<std::int64_t>(row / kWarpRows));
                touched.insert(std::move(sector));
            }
        }
        return static_cast<double>(touched.size()) / (kCount * kWarpRows);
    }

private:
    static constexpr std::size_t kCount = 64;

    std::size_t width_;
    std::vector<float> rows_;
};

/// What so many touches come to if the rows are put in order of position, so that each sector of a level is touched
/// once. A hash brings far sectors together only by chance, so they count as the dense level's.
double touches_in_best_order(const Json& level, int entry_bytes, double touches) {
    const double vertices = std::pow(level.at("scale").get<double>() + 1, level.at("input_columns").size());
    const double sectors = vertices * entry_bytes / kSectorBytes;
    return sectors * -std::expm1(-touches / sectors);
}

/// Of sorting a row's updates instead of adding them atomically: one for each edge along x, written and read.
double sorted_bytes_a_row(const Json& level, int features) {
    return 2 * (4 + 2 * features) * std::exp2(static_cast<double>(level.at("input_columns").size()) - 1);
}

/// It reads and clears the gradient, updates the parameter and Adam's moments, and writes the kernels' copy.
double optimizer_bytes_a_param(const Json& optimizer, int element_bytes) {
    const Json* innermost = &optimizer;
    while (innermost->contains("nested") && innermost->at("nested").is_object()) innermost = &innermost->at("nested");
    return 16 + (innermost->at("otype") == "Adam" ? 16 : 0) + element_bytes;
}

const Json& node_holding(const Json& inspection, const Json& block) {
    const std::string name = cell(block, "block");
    const Json& nodes = inspection.at("graph").at("nodes");
    return *std::find_if(nodes.begin(), nodes.end(),
                         [&](const Json& node) { return name.starts_with(cell(node, "name") + "."); });
}

}  // namespace

Work least_work(const Workload& workload, std::int64_t rows, bool trains) {
    const Config& config = workload.config;
    const Json inspection = Json::parse(Engine({.device = "cpu"}).inspect(config));
    const int element_bytes = inspection.at("config").value("precision", "fp16") == "fp32" ? 4 : 2;
    const auto count = static_cast<double>(rows);
    const Warps warps(workload);

    Work work = {.flops = count * inspection.at("flops_per_row").get<double>(),
                 .bytes = 4 * count * (config.n_input_dims() + config.n_output_dims())};
    double updated = 0;
    for (const Json& block : inspection.at("layout")) {
        const Json& node = node_holding(inspection, block);
        if (node.at("needed") == false) continue;
        const bool learns = trains && node.at("frozen") == false;
        const auto entries = block.at("shape").at(0).get<double>();
        const int columns = block.at("shape").at(1).get<int>();
        const double params = entries * columns;
        if (!block.contains("scale")) {
            updated += learns ? params : 0;
            continue;
        }
        // A level that a few multiprocessors can hold between them need not be looked up, or summed, in the cache.
        const int entry_bytes = columns * element_bytes;
        if (entries * element_bytes > kSharedBytes)
            work.table_loads +=
                touches_in_best_order(block, entry_bytes, count * warps.sectors_a_row(block, entry_bytes));
        if (!learns) continue;
        constexpr double kSharers = 6;
        const double touches = count * warps.sectors_a_row(block, columns * 4);
        if (4 * params > kSharers * kSharedBytes) {
            const double sorted_bytes = count * sorted_bytes_a_row(block, columns);
            const bool sorts =
                rows >= kLeastSortedRows && sorted_bytes / kCards[0].memory_bytes < touches / kCards[0].atomic_sectors;
            (sorts ? work.bytes : work.table_atomics) += sorts ? sorted_bytes : touches;
        }
        updated += params * -std::expm1(-touches / (4 * params / kSectorBytes));  // Sectors that no row touches rest.
    }
    if (!trains) return work;
    // Three products a matrix, of which the first matrix may need only two.
    const Json& first = inspection.at("layout").at(0).at("shape");
    work.flops =
        3 * work.flops - std::min(work.flops, 2 * count * first.at(0).get<double>() * first.at(1).get<double>());
    work.bytes += updated * optimizer_bytes_a_param(inspection.at("config").at("optimizer"), element_bytes);
    return work;
}

std::optional<double> floor_seconds(const Work& work, std::string_view device) {
    const auto card = std::ranges::find(kCards, device, &Card::name);
    if (card == kCards.end()) return {};
    // These three can overlap. But all that memory moves goes through the cache too, beside the tables' traffic.
    const double in_cache =
        (work.table_loads + work.bytes / kLineBytes) / card->cached_sectors + work.table_atomics / card->atomic_sectors;
    return std::max({work.flops / card->fp16_flops, work.bytes / card->memory_bytes, in_cache});
}

}  // namespace kiln::cli
