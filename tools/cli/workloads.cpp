#include "workloads.hpp"

#include "configs.hpp"
#include "encodings.hpp"
#include "files.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

namespace kiln::cli {
namespace {

constexpr std::size_t kRayPoints = 32;
constexpr float kRayStep = 0.0017F;
constexpr int kMaxJsonDepth = 200;

// A larger block repeats them. The period is a prime, which a wrong index is unlikely to be off by.
constexpr std::size_t kFreshParams = 1'000'003;

// In [0, 1). The standard distributions give different numbers in different libraries.
float uniform(std::mt19937& random) {
    return static_cast<float>(random() >> 8) * 0x1p-24F;
}

/// A row of six holds a point in space, and then the ray's direction, moved to 0..1.
void fill_ray(std::span<float> values, std::size_t columns, std::mt19937& random) {
    const std::size_t dims = columns == 6 ? 3 : columns;
    std::vector<float> origin(dims);
    std::vector<float> direction(dims);
    float length = 0;
    for (std::size_t axis = 0; axis < dims; ++axis) {
        origin[axis] = 0.1F + 0.8F * uniform(random);
        direction[axis] = uniform(random) - 0.5F + 0x1p-25F;  // Never zero.
        length = std::hypot(length, direction[axis]);
    }
    for (std::size_t point = 0; point * columns < values.size(); ++point) {
        const float distance = static_cast<float>(point) * kRayStep;
        for (std::size_t axis = 0; axis < dims; ++axis) {
            values[point * columns + axis] = origin[axis] + direction[axis] / length * distance;
            if (dims < columns) values[point * columns + dims + axis] = 0.5F + 0.5F * direction[axis] / length;
        }
    }
}

Points points_of(const Json& entry) {
    const Json points = entry.value("points", Json("uniform"));
    if (points == "uniform") return Points::uniform;
    if (points == "rays") return Points::rays;
    reject(R"("points" is {}; expected "uniform" or "rays")", points.dump());
}

bool has_sorted_indices(const Json& entry) {
    const Json indices = entry.value("indices", Json("shuffled"));
    if (indices != "shuffled" && indices != "sorted")
        reject(R"("indices" is {}; expected "shuffled" or "sorted")", indices.dump());
    return indices == "sorted";
}

std::vector<float> make_coordinates(Points points, std::int64_t rows, std::size_t dims, std::mt19937& random) {
    std::vector<float> values(static_cast<std::size_t>(rows) * dims);
    if (points == Points::rays) {
        for (std::size_t first = 0; first < values.size(); first += kRayPoints * dims) {
            fill_ray(std::span(values).subspan(first, std::min(kRayPoints * dims, values.size() - first)), dims,
                     random);
        }
    } else {
        for (float& value : values) value = uniform(random);
    }
    return values;
}

/// The points of a ray share theirs.
std::vector<float> make_indices(const Workload& workload, std::size_t rows, int n_indices, std::mt19937& random) {
    const std::size_t run = workload.points == Points::rays ? kRayPoints : 1;
    std::vector<float> indices(rows);
    for (std::size_t row = 0; row < rows; ++row)
        indices[row] =
            row % run == 0 ? static_cast<float>(random() % static_cast<unsigned>(n_indices)) : indices[row - 1];
    if (workload.has_sorted_indices) std::ranges::sort(indices);
    return indices;
}

void add_listed(const Flags& flags, const std::string& file, std::vector<Workload>& workloads) {
    const Json list = read_json(file);
    const auto is_workload = [](const Json& entry) {
        return entry.contains("name") && entry["name"].is_string() && entry.contains("config");
    };
    if (!list.is_array() || list.empty() || !std::all_of(list.begin(), list.end(), is_workload)) {
        reject(R"({}: expected a list of workloads, each with a "name" and a "config")", file);
    }
    for (const Json& entry : list) {
        const std::string name = entry["name"].get<std::string>();
        const auto parse = [&](const ConfigOptions& options) { return Config::parse(entry["config"].dump(), options); };
        try {
            for (const Variant& variant : variants_of(flags, parse)) {
                workloads.push_back(
                    {name + variant.suffix, parse(variant.options), points_of(entry), has_sorted_indices(entry)});
            }
        } catch (const Error& error) {
            reject("{}, workload {}: {}", file, name, error.what());
        }
    }
}

}  // namespace

Json read_json(const std::string& file) {
    // Copying and printing JSON recurse.
    const auto limit_depth = [&](int depth, Json::parse_event_t, const Json&) {
        if (depth > kMaxJsonDepth) reject("{} nests more than {} levels deep", file, kMaxJsonDepth);
        return true;
    };
    try {
        return Json::parse(read_text(file), limit_depth, /*allow_exceptions=*/true, /*ignore_comments=*/true);
    } catch (const Json::exception& error) {
        reject("{} is not JSON: {}", file, error.what());
    }
}

std::vector<Workload> load_workloads(const Flags& flags, const BenchArguments& arguments) {
    std::vector<Workload> workloads;
    for (const auto& [name, config] : load_configs(flags, arguments.configs)) workloads.push_back({name, config});
    if (!arguments.workloads.empty()) add_listed(flags, arguments.workloads, workloads);
    if (workloads.empty()) reject("bench needs a config or --workloads");
    std::set<std::string> names;
    for (const Workload& workload : workloads) {
        if (!names.insert(workload.name).second) reject("two workloads are named {}", workload.name);
    }
    return workloads;
}

std::vector<float> make_points(const Workload& workload, std::int64_t rows, std::mt19937& random) {
    const std::vector<int> n_indices = indices_by_column(workload.config);
    const auto n_coordinates = static_cast<std::size_t>(std::ranges::count(n_indices, 0));
    const std::vector<float> coordinates = make_coordinates(workload.points, rows, n_coordinates, random);
    const auto count = static_cast<std::size_t>(rows);
    std::vector<float> values(count * n_indices.size());
    for (std::size_t column = 0, axis = 0; column < n_indices.size(); ++column) {
        const bool is_index = n_indices[column] > 0;
        const auto indices = is_index ? make_indices(workload, count, n_indices[column], random) : std::vector<float>();
        for (std::size_t row = 0; row < count; ++row)
            values[row * n_indices.size() + column] = is_index ? indices[row] : coordinates[row * n_coordinates + axis];
        if (!is_index) ++axis;
    }
    if (input_format(workload.config) == InputFormat::fixed_point) {
        for (float& value : values) value = std::bit_cast<float>(static_cast<std::uint32_t>(value * 0x1p32F));
    }
    return values;
}

std::vector<float> make_targets(const Config& config, const std::vector<float>& points, std::mt19937& random) {
    const auto n_inputs = static_cast<std::size_t>(config.n_input_dims());
    const bool fixed_point = input_format(config) == InputFormat::fixed_point;
    std::vector<float> targets;
    for (std::size_t first = 0; first < points.size(); first += n_inputs) {
        const auto coordinate = [&](int axis) {
            const float value = points[first + static_cast<std::size_t>(axis) % n_inputs];
            return fixed_point ? static_cast<float>(std::bit_cast<std::uint32_t>(value)) * 0x1p-32F : value;
        };
        for (int j = 0; j < config.n_output_dims(); ++j) {
            const float wave = std::sin(20 * coordinate(j) + 13 * coordinate(j + 1) + static_cast<float>(j));
            targets.push_back(0.5F + 0.4F * wave + 0.2F * (uniform(random) - 0.5F));
        }
    }
    return targets;
}

std::vector<float> make_params(const Json& inspection, std::mt19937& random) {
    std::vector<float> params(inspection.at("n_params").get<std::size_t>());
    for (const Json& block : inspection.at("layout")) {
        const Json& shape = block.at("shape");
        const auto cols = shape.back().get<std::size_t>();
        const std::size_t count = shape.size() > 1 ? shape.front().get<std::size_t>() * cols : cols;
        const std::string name = cell(block, "block");
        const float frequency = keys_of_node(inspection, name.substr(0, name.find('.'))).value("frequency", 1.0F);
        // Gives each row a length near 1. A matrix then keeps its input's size, and a grid entry is of order one.
        const bool is_grid = cell(block, "name").starts_with("grid");
        const float bound = std::sqrt(3.0F / static_cast<float>(cols)) / (is_grid ? 1 : frequency);
        const std::span values = std::span(params).subspan(block.at("offset").get<std::size_t>(), count);
        for (std::size_t i = 0; i < count; ++i) {
            values[i] = i < kFreshParams ? bound * (2 * uniform(random) - 1) : values[i - kFreshParams];
        }
    }
    // Each further instance has the first one's values, at a size of its own.
    const std::size_t each = params.size() / inspection.at("n_instances").get<std::size_t>();
    for (std::size_t first = each; first < params.size(); first += each) {
        const float size = 0.75F + uniform(random) / 2;
        for (std::size_t i = 0; i < each; ++i) params[first + i] = size * params[i];
    }
    return params;
}

}  // namespace kiln::cli
