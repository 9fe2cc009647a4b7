// Contexts, threads, streams and the process as a whole.
#include "api/engine_state.hpp"
#include "base/access.hpp"
#include "hosts.hpp"
#include "support/temp_dir.hpp"

#include <fmt/core.h>

#include <fstream>
#include <future>

using namespace kiln;
using namespace kiln::test;

namespace {

constexpr std::string_view kOwnKernel =
    R"(extern "C" __global__ void own(kiln::Params params, float* y) { y[threadIdx.x] = field(params, {})[0]; })";

CompileOptions own_options() {
    return {.models = {{"field", guest_config()}}};
}

/// One of each kind of call, some of which fail, with `after_each` between them.
void make_every_call(const EngineOptions& options, const std::function<void()>& after_each) {
    const TempDir folder;
    const Engine engine(options);
    Model model = lively_model(engine);
    const Rows rows(engine);
    const Rows more(engine, 1);
    Trainer trainer(model);
    const std::vector<std::function<void()>> calls = {
        [] {},
        [&] { model.prepare(); },
        [&] { rows.infer(model); },
        [&] { model.backward(rows.in(), rows.in(), {.input_gradient = rows.out()}); },
        [&] { model.infer_with_gradient(rows.in(), rows.out(), more.out()); },
        [&] { model.backward_backward(rows.in(), rows.in(), more.in(), {.output_tangent = rows.out()}); },
        [&] { (void)model.gradients(); },
        [&] { model.set_layer(0, model.layer(0)); },
        [&] { trainer.set_hyperparameters({"optimizer.learning_rate=0.002"}); },
        [&] { trainer.step(rows.in(), rows.in()); },
        [&] { (void)trainer.status(); },
        [&] { trainer.save(folder.path() / "saved"); },
        [&] { (void)Trainer::load(engine, folder.path() / "saved"); },
        [&] {
            engine.compile(kOwnKernel, "own", own_options())
                .launch({.block = 32}, model.device_params(), rows.output.data());
        },
        [&] { engine.time([&] { model.forward(rows.in(), rows.out()); }); },
        [&] { CHECK_THROWS_AS(engine.time([] { throw std::logic_error("the caller's"); }), std::logic_error); },
        [&] { CHECK_THROWS_AS(Buffer(engine, std::size_t{1} << 50), Error); },
        [&] { (void)engine.diagnose(); },
        [&] { engine.synchronize(); },
    };
    for (const auto& call : calls) {
        call();
        after_each();
    }
}

/// A context of the caller's own, current on this thread.
DriverHandle make_context() {
    int device = 0;
    void* context = nullptr;
    call_driver("cuDeviceGet", &device, 0);
    // Asked for CUDA 12.0, the driver gives the form that also takes execution affinities.
    call_driver("cuCtxCreate", &context, static_cast<void*>(nullptr), 0, 0U, device);
    return own(context, "cuCtxDestroy");
}

/// The test's own thread keeps its context stack.
void on_new_thread(const std::function<void()>& work) {
    std::async(std::launch::async, work).get();
}

}  // namespace

TEST_CASE_TEMPLATE_DEFINE("every call leaves the caller's context, or the lack of one, as it was", On, contexts) {
    const EngineOptions options = On::options();
    for (const bool has_own : {false, true}) {
        on_new_thread([&] {
            const DriverHandle context = has_own ? make_context() : DriverHandle(nullptr, nullptr);
            make_every_call(options, [&] { CHECK(current_context() == context.get()); });
            CHECK(current_context() == context.get());
        });
    }
}
KILN_ON_MOCK_AND_GPU(contexts);

TEST_CASE_TEMPLATE_DEFINE("after warming every pass, every call works with no compiler", On, warmed) {
    const TempDir folder;
    EngineOptions options = On::options();
    const std::string arch = detail::Access::state(Engine(options))->architecture({}).name();
    // The tests' own cache saves compiling. What warming does not ask for stays behind in it.
    const Engine builder({.device = "cpu", .cache_dir = folder.path() / "built", .cache_read_dirs = {cache_folder()}});
    builder.warm(guest_config(), {.arch = arch, .passes = {.train = true, .backward = true, .second = true}});
    builder.warm(kOwnKernel, "own", own_options(), {.arch = arch});

    options.cache_dir = folder.path() / "出荷 copy";
    options.cache_only = true;
    std::filesystem::rename(folder.path() / "built", options.cache_dir);
    CHECK_NOTHROW(make_every_call(options, [] {}));
    check_failure(ErrorKind::unavailable, {"differs in source"},
                  [&] { Model(Engine(options), guest_config(32)).prepare(); });
}
KILN_ON_MOCK_AND_GPU(warmed);

TEST_CASE_TEMPLATE_DEFINE("two engines in two contexts live side by side, and one outlives the other", On, engines) {
    EngineOptions options = On::options();
    const Engine primary(options);
    const Model model = lively_model(primary);
    const Rows rows(primary);
    const std::vector<float> want = rows.infer(model);
    options.device = "cuda";
    on_new_thread([&] {
        const DriverHandle context = make_context();
        const Engine adopted(options);
        const Model twin = lively_model(adopted);
        const Rows twin_rows(adopted);
        on_new_thread([&] {
            CHECK((twin_rows.infer(twin) == want));
            CHECK((rows.infer(model) == want));
            CHECK(current_context() == nullptr);
        });
    });
    CHECK((rows.infer(model) == want));
    if (On::kIsReal) CHECK(want[0] != want[2]);
}
KILN_ON_MOCK_AND_GPU(engines);

TEST_CASE_TEMPLATE_DEFINE("one model serves many threads and streams from its first call on", On, threads) {
    const Engine engine(On::options());
    const Model model = lively_model(engine);
    std::vector<std::future<std::vector<float>>> results;
    for (int seed = 0; seed < 8; ++seed) {
        results.push_back(std::async(std::launch::async, [&, seed] {
            const GpuStream stream;
            const Rows rows(engine, seed);
            for (int call = 0; call < 100; ++call) model.infer(rows.in(), rows.out(), {.stream = stream.get()});
            return rows.results(stream.get());
        }));
    }
    const Engine reference(On::kIsReal ? EngineOptions{.device = "cpu"} : On::options());
    const Model expected = lively_model(reference);
    int seed = 0;
    for (auto& result : results) {
        const std::vector<float> got = result.get();
        const std::vector<float> want = Rows(reference, seed++).infer(expected);
        double error = 0;
        double norm = 0;
        for (std::size_t i = 0; i < want.size(); ++i) {
            error += (got[i] - want[i]) * (got[i] - want[i]);
            norm += want[i] * want[i];
        }
        CHECK(error <= 1e-4 * norm);
    }
}
KILN_ON_MOCK_AND_GPU(threads);

TEST_CASE("a thread's work does not spoil the graph that another is capturing" * doctest::test_suite("gpu")) {
    const Engine engine(RealGpu::options());
    const Model model = lively_model(engine);
    const Rows rows(engine);
    const GpuStream captured;
    const GpuStream other;
    model.prepare();
    std::vector<float> want;
    const Graph graph(captured.get(), [&] {
        model.infer(rows.in(), rows.out(), {.stream = captured.get()});
        on_new_thread([&] {
            Buffer output(engine, rows.output.bytes());
            model.infer(rows.in(), {output.data<float>(), Rows::kCount, 2}, {.stream = other.get()});
            want.resize(std::size_t{2} * Rows::kCount);
            output.download(want, {.stream = other.get()});
        });
    });
    graph.launch(captured.get());
    CHECK((rows.results(captured.get()) == want));
}

TEST_CASE("graphs of two models, captured on one stream, replay side by side" * doctest::test_suite("gpu")) {
    const Engine engine(RealGpu::options());
    const Rows rows(engine);
    const GpuStream streams[2];
    Model models[] = {lively_model(engine), Model(engine, guest_config())};
    std::vector<Graph> graphs;
    std::vector<Buffer> results;
    std::vector<std::vector<float>> wanted;
    for (const Model& model : models) model.prepare({.passes = {.backward = true}, .stream = streams[0].get()});
    for (Model& model : models) {
        const Buffer& dx = results.emplace_back(engine, rows.output.bytes());
        const auto call = [&] {
            model.backward(rows.in(), rows.in(),
                           {.stream = streams[0].get(), .input_gradient = {dx.data<float>(), Rows::kCount, 2}});
        };
        call();
        dx.download(wanted.emplace_back(std::size_t{2} * Rows::kCount), {.stream = streams[0].get()});
        graphs.emplace_back(streams[0].get(), call);
    }
    for (int round = 0; round < 50; ++round) {
        for (int i = 0; i < 2; ++i) graphs[i].launch(streams[i].get());
        for (int i = 0; i < 2; ++i) {
            std::vector<float> got(wanted[i].size());
            results[i].download(got, {.stream = streams[i].get()});
            REQUIRE((got == wanted[i]));
        }
    }
}

TEST_CASE("averaging cannot begin once a graph reads the only copy of the weights" * doctest::test_suite("gpu")) {
    const Engine engine(RealGpu::options());
    const Rows rows(engine);
    const GpuStream stream;
    Model model(engine, Config::parse(guest_config().json(), {.overrides = {R"(optimizer={"otype": "EMA"})"}}));
    model.prepare({.passes = {.backward = true}, .stream = stream.get()});
    const Graph graph(stream.get(), [&] { model.backward(rows.in(), rows.in(), {.stream = stream.get()}); });
    check_failure(ErrorKind::argument, {"prepare the Trainer before"}, [&] { Trainer(model).prepare(); });
}

TEST_CASE("a model is set up, trained and loaded while a blocking stream is captured" * doctest::test_suite("gpu")) {
    const Engine engine(RealGpu::options());
    const Model model = lively_model(engine);
    const Rows rows(engine);
    const std::vector<float> want = rows.infer(model);
    const GpuStream captured(true);
    const GpuStream other;
    const TempDir folder;
    model.prepare({.stream = captured.get()});
    const Graph graph(captured.get(), [&] {
        const Config config = Config::parse(model.config().json(), {.overrides = {R"(optimizer={"otype": "EMA"})"}});
        const Rows own_rows(engine);
        Model fresh(engine, config);
        CHECK(fresh.params_data() != fresh.gradients_data());
        Trainer trainer(fresh);
        trainer.step(own_rows.in(), own_rows.in(), {.stream = other.get()});
        trainer.save(folder.path() / "saved", {.stream = other.get()});
        CHECK(Trainer::load(engine, folder.path() / "saved").status({other.get()}).steps == 1);
        Model::load(engine, folder.path() / "saved").prepare({.passes = {.second = true}, .stream = other.get()});
        model.infer(rows.in(), rows.out(), {.stream = captured.get()});
    });
    graph.launch(captured.get());
    CHECK((rows.results(captured.get()) == want));
}

TEST_CASE_TEMPLATE_DEFINE("a process keeps its signal handlers, can warm and fork, and exits cleanly", On, process) {
    On::options();
    const std::string preload =
        On::kIsReal ? "" : fmt::format("LD_PRELOAD='{}'", beside_tests("libmock_driver.so").string());
    for (const std::string scenario : {"signals", "fork", "exit"}) {
        const TempDir folder;
        // The first two must compile, because it is NVRTC that would change a handler or start CUDA.
        const std::filesystem::path cache = scenario == "exit" ? cache_folder() : folder.path();
        const std::filesystem::path log = folder.path() / "log";
        const std::string command =
            fmt::format("{} '{}' {} '{}' >'{}' 2>&1", preload, beside_tests("guest_probe").string(), scenario,
                        cache.string(), log.string());
        CAPTURE(scenario);
        CHECK(std::system(command.c_str()) == 0);  // NOLINT(cert-env33-c): the test writes the whole command.
        std::string output;
        std::getline(std::ifstream(log), output, '\0');
        CHECK(output == "");
    }
}
KILN_ON_MOCK_AND_GPU(process);
