// What only a real GPU can show: graphs, streams and sizes.
#include "support/cuda_graph.hpp"
#include "support/failure.hpp"
#include "support/matrices.hpp"
#include "support/parallel.hpp"
#include "support/paths.hpp"

#include <thread>

namespace kiln::test {
namespace {

TEST_SUITE("gpu") {
    TEST_CASE("a prepared call can be captured, and an unprepared one says so") {
        for (const Path& path : every_plan) {
            INFO(path.name());
            const Engine engine = gpu_engine(path.compute_capability, path.choices);
            Model model(engine, small_config());
            const auto data = detail::reference::make_check_case(spec_of(model.config()), 1000, 3);
            const DeviceMatrix x(engine, data.input, 4);
            const DeviceMatrix y(engine, 1000, 6);
            const GpuStream stream;
            const auto call = [&] { model.infer(x.view(), y.view(), {.stream = stream.get()}); };
            check_failure(ErrorKind::argument, {"prepare"}, [&] { const Graph graph(stream.get(), call); });

            model.prepare();
            const Graph graph(stream.get(), call);
            model.set_params(data.params);
            graph.launch(stream.get());
            CHECK(relative_error(y.read(stream.get()), data.expected) <= data.tolerance);
        }
    }

    TEST_CASE("one model serves many threads and streams") {
        const Engine engine = gpu_engine(90, {.at_least = detail::PlanKind::layered});
        Model model(engine, small_config());
        const auto data = detail::reference::make_check_case(spec_of(model.config()), 80000, 3);
        model.set_params(data.params);
        const DeviceMatrix x(engine, data.input, 4);
        const DeviceMatrix y(engine, 80000, 6);
        std::vector<std::jthread> threads;
        threads.reserve(8);
        for (std::int64_t part = 0; part < 8; ++part) {
            threads.emplace_back([&, part] {
                const GpuStream own;
                const Stream stream = part % 2 == 0 ? own.get() : nullptr;
                for (int i = 0; i < 20; ++i)
                    model.infer(x.rows(part * 10000, 10000), y.rows(part * 10000, 10000), {.stream = stream});
                engine.synchronize({stream});
            });
        }
        threads.clear();
        CHECK(relative_error(y.read(), data.expected) <= data.tolerance);
    }

    // The emulator cannot see what ptxas makes of wgmma's registers, and it has merged the sums of two bands.
    TEST_CASE("layers of two bands keep them apart") {
        constexpr int kWidths[] = {129, 150, 176, 195, 230, 256};
        in_parallel(2 * std::size(kWidths), [&](std::size_t i) {
            const Config config =
                small_config({fmt::format("network.n_neurons={}", kWidths[i / 2]), "network.n_hidden_layers=2",
                              "network.activation=Tanh", i % 2 == 0 ? "accumulate=fp32" : "accumulate=fp16"});
            const std::string report =
                gpu_engine(90, {.tiles = 1}).check(config, {.rows = 2000, .passes = {.backward = true}});
            CHECK_MESSAGE(report.find(R"("passed": true)") != std::string::npos, config.json(), report);
        });
    }

    TEST_CASE("more than 2^31 rows, and elements, are reached") {
        constexpr std::int64_t kRows = (std::int64_t{1} << 31) + 1001;
        constexpr std::int64_t kTail = 3000;
        const Config config =
            Config::parse(R"({"encoding": {"otype": "Identity"}, "network": {"n_neurons": 16, "n_hidden_layers": 1}})",
                          {.n_input_dims = 1, .n_output_dims = 1});
        for (const Path& path : every_plan) {
            INFO(path.name());
            const Engine engine = gpu_engine(path.compute_capability, path.choices);
            Model model(engine, config);
            auto data = detail::reference::make_check_case(spec_of(config), kTail, 5);
            model.set_params(data.params);
            // The fp32 inputs, then the fp16 outputs.
            Buffer memory(engine, kRows * 6);
            const CopyOptions tail{.offset = (kRows - kTail) * 4};
            memory.upload(data.input, tail);
            model.infer({memory.data<float>(), kRows, 1}, {memory.data<char>() + kRows * 4, DType::fp16, kRows, 1});
            std::vector<std::uint16_t> halves(kTail);
            memory.download(halves, {.offset = kRows * 4 + (kRows - kTail) * 2});
            std::vector<float> got(kTail);
            std::ranges::transform(halves, got.begin(), detail::from_half);
            CHECK(relative_error(got, data.expected) <= data.tolerance);

            // Few rows, but so far apart that one launch spans the same range.
            constexpr std::int64_t kStride = kRows / (kTail - 1);
            for (std::int64_t row = 0; row < kTail; ++row) {
                memory.upload(&data.input[row], 4, {.offset = static_cast<std::size_t>(row * kStride * 4)});
            }
            const DeviceMatrix y(engine, kTail, 1);
            model.infer({memory.data(), DType::fp32, kTail, 1, kStride, 1}, y.view());
            CHECK(relative_error(y.read(), data.expected) <= data.tolerance);
        }
    }
}

}  // namespace
}  // namespace kiln::test
