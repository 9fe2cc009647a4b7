// How rows are ordered, and which lanes look them up, changes only the time that they take.
#include "support/matrices.hpp"
#include "support/parallel.hpp"
#include "support/paths.hpp"

#include <bit>
#include <limits>

namespace kiln::test {
namespace {

const std::vector<std::string> solid = {"n_input_dims=3",
                                        R"(encoding={"otype": "HashGrid", "n_levels": 4, "log2_hashmap_size": 10})"};

/// Of scattered rows, one of them NaN, with a level of detail for each.
std::vector<std::uint32_t> output_bits(const Engine& engine, const Config& config, std::int64_t rows, Layout layout) {
    auto data = detail::reference::make_check_case(spec_of(config), rows, 1);
    data.input[7] = std::numeric_limits<float>::quiet_NaN();
    std::vector<float> levels(static_cast<std::size_t>(rows));
    for (std::size_t row = 0; row < levels.size(); ++row) levels[row] = static_cast<float>(row % 5) / 4;
    const Buffer row_max_level(engine, levels);
    Model model(engine, config);
    model.set_params(data.params);
    const DeviceMatrix x(engine, data.input, config.n_input_dims(), layout);
    const DeviceMatrix y(engine, rows, config.n_output_dims(), layout);
    model.infer(x.view(), y.view(), {.row_max_level = row_max_level.data<float>()});
    std::vector<std::uint32_t> bits;
    for (const float value : y.read()) bits.push_back(std::bit_cast<std::uint32_t>(value));
    return bits;
}

TEST_CASE_TEMPLATE_DEFINE("binned rows get the same bits", On, same_bits) {
    struct Case {
        std::vector<std::string> edits;
        bool gather;
        Layout layout;
    };
    const Case cases[] = {
        {solid, false, {}}, {solid, true, {DType::fp16, Order::columns}}, {{}, false, {DType::fp32, Order::reversed}}};
    in_parallel(std::size(cases), [&](std::size_t number) {
        CAPTURE(number);
        const auto bits = [&](bool bins) {
            const Case& one = cases[number];
            return output_bits(On::engine(90, {.gather = one.gather, .bin_rows = bins}), small_config(one.edits),
                               On::kIsGpu ? 100'003 : 4201, one.layout);
        };
        CHECK(bits(true) == bits(false));
    });
}
TEST_CASE_TEMPLATE_INVOKE(same_bits, OnEmulator);
KILN_ALSO_ON_GPU(same_bits);

TEST_CASE_TEMPLATE_DEFINE("a row gets the same bits from its own lane as from a pair", On, lanes) {
    for (const char* interpolation : {"Linear", "Smoothstep"}) {
        const Config config = small_config(
            {"n_input_dims=3",
             fmt::format(R"(encoding={{"otype": "HashGrid", "n_levels": 4, "interpolation": "{}"}})", interpolation)});
        auto data = detail::reference::make_check_case(spec_of(config), 256, 1);
        // The first half lies along a line, for the lanes to choose by.
        for (std::size_t i = 3; i < data.input.size() / 2; ++i) data.input[i] = data.input[i - 3] + 0.001F;
        const auto outputs = [&](std::optional<bool> lone_lanes) {
            const Engine engine = On::engine(90, {.gather = false, .lone_lanes = lone_lanes});
            Model model(engine, config);
            model.set_params(data.params);
            return infer_rows(engine, model, data.input);
        };
        CHECK(outputs({}) == outputs(false));
        CHECK(outputs(true) == outputs(false));
    }
}
TEST_CASE_TEMPLATE_INVOKE(lanes, OnEmulator);
KILN_ALSO_ON_GPU(lanes);

TEST_CASE_TEMPLATE_DEFINE("an encoding alone gets the same bits in dense rows as in any layout", On, alone) {
    // Its 40 columns are a whole run of a warp's lanes, and part of another.
    const Config config = Config::parse(
        R"({"encoding": {"otype": "HashGrid", "n_levels": 5, "n_features_per_level": 8, "log2_hashmap_size": 9}})",
        {.n_input_dims = 2, .parts = Parts::encoding});
    for (const DType type : {DType::fp32, DType::fp16}) {
        const auto bits = [&](Order order) {
            return output_bits(On::engine(), config, On::kIsGpu ? 100'003 : 77, {type, order});
        };
        CHECK(bits(Order::rows) == bits(Order::columns));
    }
}
TEST_CASE_TEMPLATE_INVOKE(alone, OnEmulator);
KILN_ALSO_ON_GPU(alone);

TEST_CASE("the device bins scattered rows, and leaves those along a line as they come") {
    // With this fault, binned rows get each other's outputs.
    const emulator::Fault fault{"row_order.cuh", "ptx::load_guarded(&rows_[place].row)", "place"};
    const Config config = small_config(solid);
    auto data = detail::reference::make_check_case(spec_of(config), 1024, 1);
    const auto outputs = [&](const Engine& engine) {
        Model model(engine, config);
        model.set_params(data.params);
        return infer_rows(engine, model, data.input);
    };
    const Engine sound = emulated_engine(90, {.gather = false, .bin_rows = false});
    const Engine faulty = emulated_engine(90, {.gather = false, .bin_rows = true}, fault);
    CHECK(outputs(faulty) != outputs(sound));

    // Binning is not worth an error for want of scratch.
    Model model(faulty, config);
    model.set_params(data.params);
    Workspace none(faulty, 0);
    CHECK(infer_rows(faulty, model, data.input, {.workspace = &none}) == outputs(sound));

    for (std::size_t i = 0; i < data.input.size(); ++i) data.input[i] = 1 - static_cast<float>(i) / 3072;
    CHECK(outputs(faulty) == outputs(sound));
}

}  // namespace
}  // namespace kiln::test
