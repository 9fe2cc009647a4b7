// The C interface, against the C++ API. Other languages restate its structs, so those may hide no padding.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
#include <kiln/kiln.h>
#pragma GCC diagnostic pop

#include "api/c_handles.hpp"
#include "support/paths.hpp"
#include "support/temp_dir.hpp"

#include <thread>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

namespace kiln::test::c_interface {

constexpr const char* kGraph = R"({
    "inputs": [{"name": "at", "n_dims": 2}, {"name": "tint", "n_dims": 1}],
    "nodes": [
        {"name": "grid", "otype": "HashGrid", "input": "at", "n_levels": 2, "base_resolution": 2, "log2_hashmap_size": 4},
        {"name": "depth", "otype": "MLP", "input": "grid", "n_output_dims": 1, "n_neurons": 16, "n_hidden_layers": 1},
        {"name": "color", "otype": "MLP", "input": ["depth", "tint"], "n_output_dims": 2, "n_neurons": 16,
         "n_hidden_layers": 1, "activation": "Softplus"}],
    "outputs": ["color", "depth"], "loss": {"otype": "L2"},
    "optimizer": {"otype": "EMA", "nested": {"otype": "Adam", "learning_rate": 0.01}}
})";

void ok(kiln_status status) {
    REQUIRE_MESSAGE(status == KILN_OK, std::string(kiln_last_error()));
}

void refused(kiln_status status, std::string_view phrase, kiln_status expected = KILN_ERROR_ARGUMENT) {
    const std::string message = kiln_last_error();
    CHECK_MESSAGE(status == expected, message);
    CHECK_MESSAGE(message.find(phrase) != std::string::npos, message);
}

/// Sets a struct's size. A temporary lasts for the call that it is passed to.
template <class Struct>
auto* sized(Struct&& fields) {
    fields.size = sizeof fields;
    return &fields;
}

template <class Handle, void (*Destroy)(Handle*)>
class Owned {
public:
    Owned() = default;
    Owned(const Owned&) = delete;
    ~Owned() { Destroy(handle_); }

    operator Handle*() const { return handle_; }

    void reset() { Destroy(std::exchange(handle_, nullptr)); }

    Handle** place() {
        reset();
        return &handle_;
    }

private:
    Handle* handle_ = nullptr;
};

using CBytes = Owned<kiln_bytes, kiln_bytes_destroy>;
using CEngine = Owned<kiln_engine, kiln_engine_destroy>;
using CBuffer = Owned<kiln_buffer, kiln_buffer_destroy>;
using CConfig = Owned<kiln_config, kiln_config_destroy>;
using CModel = Owned<kiln_model, kiln_model_destroy>;
using CTrainer = Owned<kiln_trainer, kiln_trainer_destroy>;
using CKernel = Owned<kiln_kernel, kiln_kernel_destroy>;

std::string_view contents(const kiln_bytes* bytes) {
    const void* data = nullptr;
    std::uint64_t count = 0;
    ok(kiln_bytes_data(bytes, &data, &count));
    return {static_cast<const char*>(data), count};
}

/// Four rows of three columns, in the memory of the cpu device.
struct Rows {
    explicit Rows(float first = 0) {
        for (std::size_t i = 0; i < values.size(); ++i) values[i] = first + 0.06F * static_cast<float>(i);
    }
    Rows(const Rows&) = delete;

    std::vector<float> values = std::vector<float>(12);
    View cpp = {values.data(), 4, 3};
    kiln_view c = {.size = sizeof c, .data = values.data(), .rows = 4, .cols = 3};
};

/// The same model through each interface.
struct Twins {
    Twins() {
        ok(kiln_engine_create(sized<kiln_engine_options>({.device = "cpu"}), engine.place()));
        ok(kiln_config_parse(kGraph, nullptr, config.place()));
        ok(kiln_model_create(engine, config, nullptr, model.place()));
    }

    [[nodiscard]] std::vector<float> params(const kiln_model* of, bool averaged = false) const {
        std::vector<float> values(n_params);
        ok(kiln_model_get_params(of, values.data(), n_params, sized<kiln_weights_options>({.averaged = averaged})));
        return values;
    }

    [[nodiscard]] std::vector<float> gradients() const {
        std::vector<float> values(n_params);
        ok(kiln_model_get_gradients(model, values.data(), n_params, nullptr));
        return values;
    }

    CEngine engine;
    CConfig config;
    CModel model;
    Model twin{OnCpu::engine(), Config::parse(kGraph)};
    std::size_t n_params = twin.params().size();
    Rows x{0.1F}, signal{0.3F}, got, expected, other_got, other_expected;
};

TEST_CASE_FIXTURE(Twins, "C: an engine takes its cache and its bundle, and warms") {
    CHECK(kiln_version() == version());
    CBytes text;
    ok(kiln_engine_device_name(engine, text.place()));
    CHECK(contents(text) == OnCpu::engine().device_name());
    ok(kiln_engine_inspect(engine, config, nullptr, text.place()));
    CHECK(contents(text) == OnCpu::engine().inspect(twin.config()));
    refused(kiln_engine_create(sized<kiln_engine_options>({.bundle = "no.bundle"}), engine.place()), "no.bundle",
            KILN_ERROR_IO);
    refused(kiln_engine_create(sized<kiln_engine_options>({.bundle_data = "junk", .bundle_bytes = 4}), engine.place()),
            "bundle in memory", KILN_ERROR_IO);
    if (!full_run()) return;  // The rest loads NVRTC.

    constexpr const char* kEmpty = "extern \"C\" __global__ void empty() {}";
    Bundle bundle;
    Engine(test_options()).warm(kEmpty, "empty", {}, {.arch = "sm_80", .bundle = &bundle});
    const std::vector<std::byte> bytes = bundle.save_to_memory();
    const TempDir folder;
    const std::string cache = detail::os::text_of(folder.path());
    kiln_engine_options options = {.cache_dir = cache.c_str()};
    const kiln_target_options target = {sizeof target, "sm_80"};
    kiln_warm_result result = {};
    ok(kiln_engine_create(sized(options), engine.place()));
    ok(kiln_engine_diagnose(engine, text.place()));
    CHECK(contents(text).find(folder.path().filename().string()) != std::string::npos);
    ok(kiln_engine_warm(engine, config, &target, sized(result)));
    CHECK(result.compiled > 0);
    refused(kiln_engine_warm_kernel(engine, "no CUDA", "empty", nullptr, &target, nullptr), "kernel.cu",
            KILN_ERROR_COMPILE);

    options.bundle_data = bytes.data();
    options.bundle_bytes = bytes.size();
    options.cache_only = 1;
    ok(kiln_engine_create(&options, engine.place()));
    ok(kiln_engine_warm_kernel(engine, kEmpty, "empty", nullptr, &target, &result));
    CHECK(std::pair(result.compiled, result.cached) == std::pair(0, 1));
}

TEST_CASE_FIXTURE(Twins, "C: a config gives its sizes, ports, blocks and JSON") {
    const std::string text = std::string(kGraph).insert(1, R"("misspelt": 1,)");
    const char* edit = "nodes.depth.n_neurons=32";
    const char* kept = "depth";
    std::string warnings;
    kiln_config_options options = {.overrides = &edit, .n_overrides = 1, .outputs = &kept, .n_outputs = 1};
    options.log_user = &warnings;
    options.log = [](void* user, std::int32_t level, const char* message) {
        if (level == KILN_LOG_WARNING) *static_cast<std::string*>(user) += message;
    };
    const TempDir folder;
    ok(kiln_config_load(detail::os::text_of(folder.write(u8"größe.json", text)).c_str(), sized(options),
                        config.place()));
    CHECK(warnings.find("misspelt") != std::string::npos);
    const Config same = Config::parse(kGraph, {.overrides = {edit}, .outputs = {kept}});

    CBytes json;
    ok(kiln_config_json(config, json.place()));
    CHECK(std::string(contents(json).data()) == same.json());
    kiln_config_info info = {};
    ok(kiln_config_get_info(config, sized(info)));
    CHECK(std::tuple(info.n_params, info.n_inputs, info.n_outputs, info.n_input_dims, info.n_output_dims) ==
          std::tuple(static_cast<std::uint64_t>(same.n_params()), 2U, 1U, 3, 1));
    kiln_port port = {};
    ok(kiln_config_input(config, 1, sized(port)));
    CHECK(std::tuple(std::string(port.name), port.first_column, port.n_dims, port.is_needed, port.n_indices[0]) ==
          std::tuple("tint", 2, 1, 0, 0));
    ok(kiln_config_output(config, 0, &port));
    CHECK(std::string(port.name) == "depth");
    kiln_param_block block = {};
    ok(kiln_config_block(config, info.n_blocks - 1, sized(block)));
    const ParamBlock last = same.blocks().back();
    CHECK(std::tuple(block.name, block.node, block.offset, block.rows, block.cols) ==
          std::tuple(last.name, last.node, last.offset, last.rows, last.cols));

    refused(kiln_config_output(config, 1, &port), "index is 1");
    options.strict = 1;
    refused(kiln_config_parse(text.c_str(), &options, config.place()), "misspelt", KILN_ERROR_CONFIG);
}

TEST_CASE_FIXTURE(Twins, "C: parameters are seeded, copied and lent as in C++") {
    CHECK(params(model) == twin.params());
    std::vector<float> own(n_params);
    ok(kiln_model_create(engine, config,
                         sized<kiln_model_options>({.exact_seed = 1, .seeding = 1, .params = own.data()}),
                         model.place()));
    CHECK(params(model) == Model(OnCpu::engine(), twin.config(), {.seed = 0, .seeding = Seeding::trainer}).params());
    float* data = nullptr;
    ok(kiln_model_params_data(model, &data));
    CHECK(data == own.data());

    ok(kiln_model_set_params(model, twin.params().data(), n_params, nullptr));
    std::vector<float> block = twin.block("color.weights1");
    block[0] = 0.5F;
    twin.set_block("color.weights1", block);
    ok(kiln_model_set_block(model, "color.weights1", block.data(), block.size(), nullptr));
    CHECK(own == twin.params());
    ok(kiln_model_get_block(model, "depth.weights1", block.data(), block.size(), nullptr));
    CHECK(block == twin.block("depth.weights1"));
    refused(kiln_model_get_params(model, block.data(), block.size(), nullptr), "count is");

    std::vector<float> moved(n_params, 0.25F);
    ok(kiln_model_bind_params(model, moved.data(), nullptr));
    moved[0] = 1;
    ok(kiln_model_sync_params(model, nullptr));
    twin.set_params(moved);
    ok(kiln_model_infer(model, &x.c, 1, &got.c, 1, nullptr));
    twin.infer(x.cpp, expected.cpp);
    CHECK(got.values == expected.values);
    ok(kiln_model_gradients_data(model, &data));
    data[3] = 7;
    CHECK(gradients()[3] == 7);
    ok(kiln_model_config(model, config.place()));
    CHECK(static_cast<kiln_config*>(config)->value.json() == twin.config().json());
}

TEST_CASE_FIXTURE(Twins, "C: each pass gives what it gives in C++") {
    const std::vector<float> ramp = [&] {
        std::vector<float> values(n_params);
        for (std::size_t i = 0; i < n_params; ++i) values[i] = 0.05F * static_cast<float>(i % 7) - 0.1F;
        return values;
    }();
    twin.set_params(ramp);
    ok(kiln_model_set_params(model, ramp.data(), n_params, nullptr));
    ok(kiln_model_prepare(model, sized<kiln_prepare_options>({.passes = KILN_PASS_SECOND | KILN_PASS_COUNTED})));
    const std::int32_t count = 3;
    const float weights[] = {0.5F, 2};

    SUBCASE("infer, with some rows and weighted levels") {
        const kiln_call_options call = {sizeof call, nullptr, nullptr, 0, &count, weights, 2};
        ok(kiln_model_infer(model, &x.c, 1, &got.c, 1, &call));
        twin.infer(x.cpp, expected.cpp, {.level_weights = weights, .row_count = &count});
    }
    SUBCASE("forward, with a max_level of 0") {
        ok(kiln_model_forward(model, &x.c, 1, &got.c, 1, sized<kiln_call_options>({.exact_max_level = 1})));
        twin.forward(x.cpp, expected.cpp, {.max_level = 0});
    }
    SUBCASE("views by name, with types and strides") {
        float* in = x.values.data();
        const kiln_view input[] = {{sizeof(kiln_view), "tint", in, 4, 1, 0, 1, /*exact_strides=*/1},
                                   {sizeof(kiln_view), "at", in, 4, 2, 3}};
        const kiln_view color = {sizeof color, "color", got.c.data, 4, 2, 0, 2, 0, KILN_BF16};
        ok(kiln_model_infer(model, input, 2, &color, 1, nullptr));
        twin.infer({{"tint", {in, DType::fp32, 4, 1, 0, 1}}, {"at", {in, DType::fp32, 4, 2, 3, 1}}},
                   {{"color", {expected.c.data, DType::bf16, 4, 2, 4, 2}}});
    }
    SUBCASE("infer_with_gradient") {
        ok(kiln_model_infer_with_gradient(model, &x.c, 1, &other_got.c, 1, &got.c, 1, 1, nullptr));
        twin.infer_with_gradient(x.cpp, other_expected.cpp, expected.cpp, {.output_column = 1});
    }
    SUBCASE("backward") {
        const kiln_backward_options options = {sizeof options, &got.c, 1, nullptr, KILN_GRADIENTS_ACCUMULATE};
        for (int i = 0; i < 2; ++i) {
            ok(kiln_model_backward(model, &x.c, 1, &signal.c, 1, &options, nullptr));
            twin.backward(x.cpp, signal.cpp, {.input_gradient = expected.cpp, .gradients = Gradients::accumulate});
        }
    }
    SUBCASE("backward_backward") {
        const Rows direction(-0.2F);
        const kiln_backward_backward_options options = {sizeof options, &got.c, 1, &other_got.c, 1, &x.c, 1};
        ok(kiln_model_backward_backward(model, &x.c, 1, &signal.c, 1, &direction.c, 1, &options, nullptr));
        twin.backward_backward(
            x.cpp, signal.cpp, direction.cpp,
            {.input_gradient = expected.cpp, .output_tangent = other_expected.cpp, .first_order = x.cpp});
    }
    CHECK(got.values != Rows().values);
    CHECK(got.values == expected.values);
    CHECK(other_got.values == other_expected.values);
    CHECK(gradients() == twin.gradients());
}

TEST_CASE_FIXTURE(Twins, "C: a trainer steps, saves and resumes as in C++") {
    CTrainer trainer;
    ok(kiln_trainer_create(model, nullptr, trainer.place()));
    ok(kiln_trainer_prepare(trainer, nullptr));
    const char* edit = "optimizer.nested.learning_rate=0.1";
    const float weights[] = {1, 0, 2, 3};
    const kiln_step_options options = {sizeof options, &x.c, 1, &got.c, 1, weights, 0, /*skip_optimizer=*/1};
    ok(kiln_trainer_step(trainer, &x.c, 1, &signal.c, 1, nullptr, nullptr));
    ok(kiln_trainer_set_hyperparameters(trainer, &edit, 1, nullptr));
    ok(kiln_trainer_step(trainer, &x.c, 1, &signal.c, 1, &options, nullptr));
    ok(kiln_trainer_optimize(trainer, nullptr));

    Trainer same(twin);
    same.step(x.cpp, signal.cpp);
    same.set_hyperparameters({edit});
    same.step(x.cpp, signal.cpp,
              {.pdf = x.cpp, .input_gradient = expected.cpp, .optimize = false, .row_weights = weights});
    same.optimize();
    CHECK(got.values == expected.values);
    kiln_trainer_status status = {};
    ok(kiln_trainer_get_status(trainer, nullptr, sized(status)));
    CHECK(std::pair(status.loss, status.steps) == std::pair(same.loss(), std::int64_t{2}));
    refused(kiln_trainer_flush(trainer, nullptr), "no queue");

    const TempDir folder;
    const std::string file = detail::os::text_of(folder.path() / u8"größe.safetensors");
    CBytes saved;
    SUBCASE("in memory") {
        ok(kiln_trainer_save_to_memory(trainer, nullptr, saved.place()));
        const std::string_view bytes = contents(saved);
        ok(kiln_trainer_load_from_memory(engine, bytes.data(), bytes.size(), nullptr, nullptr, trainer.place()));
        ok(kiln_model_save_to_memory(model, nullptr, saved.place()));
        ok(kiln_model_load_from_memory(engine, contents(saved).data(), contents(saved).size(), nullptr, model.place()));
    }
    SUBCASE("in files") {
        ok(kiln_trainer_save(trainer, file.c_str(), nullptr));
        ok(kiln_trainer_load(engine, file.c_str(), nullptr, nullptr, trainer.place()));
        ok(kiln_model_save(model, file.c_str(), nullptr));
        ok(kiln_model_load(engine, file.c_str(), nullptr, model.place()));
    }
    CHECK(params(model) == twin.params({.averaged = true}));
    ok(kiln_trainer_step(trainer, &x.c, 1, &signal.c, 1, nullptr, nullptr));
    same.step(x.cpp, signal.cpp);
    ok(kiln_trainer_model(trainer, model.place()));
    CHECK(params(model) == twin.params());
    CHECK(params(model, true) == twin.params({.averaged = true}));
}

TEST_CASE_FIXTURE(Twins, "C: a struct may be shorter than kiln's, or longer by zeros") {
    struct Longer {
        kiln_view view;
        std::uint64_t later;
    };
    kiln_view at = {sizeof(Longer), "at", x.c.data, 4, 2, 3};
    Longer input[] = {{at, 0}, {{sizeof(Longer), "tint", &x.values[2], 4, 1, 3}, 0}};
    got.c.size = offsetof(kiln_view, row_stride);
    got.c.type = 99;  // Past its end.
    const auto infer = [&] { return kiln_model_infer(model, &input[0].view, 2, &got.c, 1, nullptr); };
    ok(infer());
    twin.infer(x.cpp, expected.cpp);
    CHECK(got.values == expected.values);

    input[1].later = 1;
    refused(infer(), "knows only its first 64 bytes");
    input[1].view.size = sizeof(kiln_view);
    refused(infer(), "size in input[1]");
    for (const std::uint64_t size : {0ULL, 60ULL, 1ULL << 40}) {
        input[0].view.size = size;
        refused(infer(), "set it to the sizeof");
    }

    // kiln fills no more than it was given, and clears what it does not know.
    struct {
        kiln_config_info info = {.size = offsetof(kiln_config_info, n_inputs), .n_inputs = 77};
        std::uint64_t later = 77;
    } filled;
    ok(kiln_config_get_info(config, &filled.info));
    CHECK(std::pair(filled.info.n_params, filled.info.n_inputs) == std::pair(n_params, std::uint64_t{77}));
    filled.info.size = sizeof filled;
    ok(kiln_config_get_info(config, &filled.info));
    CHECK(std::tuple(filled.info.size, filled.info.n_inputs, filled.later) == std::tuple(sizeof filled, 2U, 0U));
}

TEST_CASE_FIXTURE(Twins, "C: a bad argument gives a status and a message") {
    kiln_model* made = model;
    refused(kiln_model_create(nullptr, config, nullptr, &made), "kiln_model_create: engine is null");
    CHECK(made == nullptr);
    refused(kiln_model_create(engine, config, nullptr, nullptr), "new handle is null");
    refused(kiln_model_create(engine, config, sized<kiln_model_options>({.seeding = 2}), &made), "seeding is 2");
    refused(kiln_model_create(engine, config, sized<kiln_model_options>({.reserved = 1}), &made), "reserved");
    refused(kiln_model_load(engine, nullptr, nullptr, &made), "file is null");
    refused(kiln_model_load(engine, "missing.safetensors", nullptr, &made), "missing", KILN_ERROR_IO);
    refused(kiln_model_load_from_memory(engine, nullptr, 8, nullptr, &made), "checkpoint is null");
    refused(kiln_model_prepare(model, sized<kiln_prepare_options>({.passes = 32})), "passes is 0x20");
    refused(kiln_config_get_info(config, nullptr), "info is null");
    refused(kiln_trainer_optimize(nullptr, nullptr), "trainer is null");
    refused(kiln_kernel_launch(nullptr, 1, 32, nullptr, nullptr, 0, nullptr), "kernel is null");

    refused(kiln_model_infer(model, nullptr, 1, &got.c, 1, nullptr), "input is null");
    refused(kiln_model_infer(model, &x.c, 1, &got.c, 0, nullptr), "n_output is 0");
    const kiln_view unnamed[] = {x.c, x.c};
    refused(kiln_model_infer(model, unnamed, 2, &got.c, 1, nullptr), "input[0] needs a name");
    refused(kiln_model_backward(model, &x.c, 1, &x.c, 1, sized<kiln_backward_options>({.gradients = -1}), nullptr),
            "gradients is -1");
    got.c.type = 3;
    refused(kiln_model_infer(model, &x.c, 1, &got.c, 1, nullptr), "element type 3");

    const char* none = nullptr;
    refused(
        kiln_config_parse(kGraph, sized<kiln_config_options>({.overrides = &none, .n_overrides = 1}), config.place()),
        "overrides[0] is null");
    ok(kiln_engine_synchronize(engine, nullptr));
    std::thread([] { CHECK(std::string(kiln_last_error()).empty()); }).join();
    CHECK(std::string(kiln_last_error()).ends_with("is null"));

    // A message that is too long ends between two characters.
    for (std::string device : {"", "x"}) {
        for (int i = 0; i < 5000; ++i) device += "ö";
        refused(kiln_engine_create(sized<kiln_engine_options>({.device = device.c_str()}), engine.place()), "ö...");
    }
}

TEST_CASE("C: memory comes from the caller's allocator, and no exception of its crosses") {
    struct Pool {
        alignas(256) char memory[256];
        std::uint64_t lent = 0;
    } pool;
    kiln_engine_options options = {.device = "cpu", .allocator_user = &pool};
    options.allocate = [](void* user, std::uint64_t bytes) -> void* {
        if (bytes == 1001) throw std::bad_alloc();
        if (bytes == 1002) throw std::runtime_error("the pool is closed");
        if (bytes == 1003) throw 1;
        if (bytes > sizeof(Pool::memory)) return nullptr;
        static_cast<Pool*>(user)->lent += bytes;
        return static_cast<Pool*>(user)->memory;
    };
    CEngine engine;
    refused(kiln_engine_create(sized(options), engine.place()), "needs both");
    options.deallocate = [](void* user, void*, std::uint64_t bytes) {
        static_cast<Pool*>(user)->lent -= bytes;
        throw 1;
    };
    ok(kiln_engine_create(&options, engine.place()));
    CBuffer buffer;
    refused(kiln_buffer_create(engine, 1000, buffer.place()), "1000", KILN_ERROR_OUT_OF_MEMORY);
    refused(kiln_buffer_create(engine, 1001, buffer.place()), "memory", KILN_ERROR_OUT_OF_HOST_MEMORY);
    refused(kiln_buffer_create(engine, 1002, buffer.place()), "the pool is closed", KILN_ERROR_OTHER);
    refused(kiln_buffer_create(engine, 1003, buffer.place()), "unknown type", KILN_ERROR_OTHER);

    ok(kiln_buffer_create(engine, 8, buffer.place()));
    engine.reset();
    CHECK(pool.lent == 8);
    char text[3] = {};
    ok(kiln_buffer_upload(buffer, 4, "kiln", 4, nullptr));
    ok(kiln_buffer_download(buffer, 6, text, 2, nullptr));
    CHECK(std::string(text) == "ln");
    refused(kiln_buffer_upload(buffer, 5, "kiln", 4, nullptr), "does not fit");
    buffer.reset();
    CHECK(pool.lent == 0);
}

TEST_CASE_TEMPLATE_DEFINE("C: a kernel runs with its defines and headers, and its arguments are checked", On, c_plain) {
    constexpr const char* kSource = R"(#include "first.h"
extern "C" __global__ void number(int* values, int count) {
    const int i = (blockIdx.y * blockDim.z + threadIdx.z) * blockDim.x + threadIdx.x;
    if (i < count) values[i] = kFirst + STEP * i;
})";
    const kiln_engine engine{On::engine()};
    const char* define = "STEP=3";
    const kiln_source_header header = {sizeof header, "first.h", "constexpr int kFirst = 10;"};
    CKernel kernel;
    ok(kiln_kernel_compile(
        &engine, kSource, "number",
        sized<kiln_compile_options>({.defines = &define, .n_defines = 1, .headers = &header, .n_headers = 1}),
        kernel.place()));

    std::array<int, 7> values = {};
    CBuffer buffer;
    void* data = nullptr;
    ok(kiln_buffer_create(&engine, sizeof values, buffer.place()));
    ok(kiln_buffer_data(buffer, &data, nullptr));
    const int count = 7;
    const void* arguments[] = {&data, &count};
    std::uint64_t bytes[] = {sizeof(void*), sizeof count};
    ok(kiln_kernel_launch(kernel, 1, 2, arguments, bytes, 2, sized<kiln_launch_options>({.grid_y = 2, .block_z = 2})));
    ok(kiln_buffer_download(buffer, 0, values.data(), sizeof values, nullptr));
    CHECK(values == std::array{10, 13, 16, 19, 22, 25, 28});

    bytes[1] = 8;
    refused(kiln_kernel_launch(kernel, 1, 2, arguments, bytes, 2, nullptr), "argument 2");
    arguments[0] = nullptr;
    refused(kiln_kernel_launch(kernel, 1, 2, arguments, bytes, 2, nullptr), "arguments[0] is null");
}
TEST_CASE_TEMPLATE_INVOKE(c_plain, OnEmulator);
KILN_ALSO_ON_GPU(c_plain);

TEST_CASE_TEMPLATE_DEFINE("C: a kernel calls a model, and gives rows to its trainer", On, c_learning) {
    if (!On::kIsGpu && !full_run()) return;
    constexpr const char* kSource = R"(
__device__ float unused[3];
extern "C" __global__ void learn(kiln::Params weights, kiln::TrainerParams queue, float* row) {
    const kiln::vec<3> x = {row[0], row[1], row[2]};
    const float depth = net(weights, x)[0];
    net_train(queue, x, {1.0F});
    if (threadIdx.x == 0) row[3] = depth + unused[0];
})";
    const kiln_engine engine{On::engine()};
    const char* kept = "depth";
    const kiln_config config{Config::parse(kGraph)};
    const kiln_named_model net = {sizeof net, "net", &config, &kept, 1};
    CKernel kernel;
    CModel model;
    CTrainer trainer;
    ok(kiln_kernel_compile(&engine, kSource, "learn", sized<kiln_compile_options>({.models = &net, .n_models = 1}),
                           kernel.place()));
    ok(kiln_model_create(&engine, &config, nullptr, model.place()));
    const std::vector<float> params(static_cast<std::size_t>(config.value.n_params()), 0.125F);
    ok(kiln_model_set_params(model, params.data(), params.size(), nullptr));
    ok(kiln_trainer_create(model, sized<kiln_trainer_options>({.train_rows = 32, .outputs = &kept, .n_outputs = 1}),
                           trainer.place()));
    const kiln_device_params_options of_depth = {sizeof of_depth, nullptr, &kept, 1};
    kiln_device_params weights = {.size = 32};
    kiln_device_params queue = {};
    ok(kiln_trainer_device_params(trainer, &of_depth, sized(queue)));
    refused(kiln_model_device_params(model, &of_depth, &weights), "the value needs");
    ok(kiln_model_device_params(model, &of_depth, sized(weights)));
    CHECK(queue.weights_bytes == weights.bytes);

    std::vector row = {0.25F, 0.5F, 0.75F, 0.0F, 0.0F};
    const Buffer buffer(engine.value, row);
    float* data = buffer.data<float>();
    const kiln_view input = {sizeof input, nullptr, data, 1, 3};
    const kiln_view output = {sizeof output, kept, data + 4, 1, 1};
    ok(kiln_model_infer(model, &input, 1, &output, 1, nullptr));
    const void* arguments[] = {weights.value, queue.value, &data};
    const std::uint64_t bytes[] = {weights.bytes, queue.bytes, sizeof(float*)};
    ok(kiln_kernel_launch(kernel, 1, 32, arguments, bytes, 3, nullptr));
    ok(kiln_trainer_flush(trainer, nullptr));
    ok(kiln_trainer_optimize(trainer, nullptr));
    kiln_trainer_status status = {};
    ok(kiln_trainer_get_status(trainer, nullptr, sized(status)));
    buffer.download(row);
    CHECK(row[4] > 0);
    CHECK(row[3] == doctest::Approx(row[4]).epsilon(0.005));
    CHECK(std::pair(status.steps, status.dropped_rows) == std::pair<std::int64_t, std::int64_t>(1, 0));

    std::uint64_t scratch = 0;
    const kiln_prepare_options training = {sizeof training, KILN_PASS_TRAIN, nullptr, 32, &kept, 1};
    ok(kiln_model_workspace_bytes(model, &training, &scratch));
    CHECK(scratch == static_cast<kiln_model*>(model)->value.workspace_bytes({false, true}, 32, {kept}));
    const kiln_call_options cramped = {sizeof cramped, nullptr, data, 4};
    refused(kiln_trainer_step(trainer, &input, 1, &output, 1, nullptr, &cramped), "the workspace has 4 bytes");

    const Kernel& same = static_cast<kiln_kernel*>(kernel)->value;
    kiln_kernel_resources resources = {};
    void* address = nullptr;
    ok(kiln_kernel_get_resources(kernel, sized(resources)));
    CHECK(resources.registers == same.resources().registers);
    ok(kiln_kernel_function(kernel, &address));
    CHECK(address == same.function());
    if (!On::kIsGpu) return;  // The emulator has no variables.
    std::uint64_t length = 0;
    ok(kiln_kernel_variable(kernel, "unused", &address, &length));
    CHECK(std::pair(address, length) == std::pair(same.variable("unused").data, 3 * sizeof(float)));
}
TEST_CASE_TEMPLATE_INVOKE(c_learning, OnEmulator);
KILN_ALSO_ON_GPU(c_learning);

}  // namespace kiln::test::c_interface

#pragma GCC diagnostic pop
