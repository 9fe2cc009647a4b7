// Who owns device memory, and that it comes back.
#include "hosts.hpp"

#include "api/engine_state.hpp"
#include "base/access.hpp"

#include <limits>
#include <map>
#include <optional>
#include <utility>

using namespace kiln;
using namespace kiln::test;

namespace {

std::size_t available_bytes() {
    const auto guard = enter_gpu();
    std::size_t available = 0;
    std::size_t total = 0;
    call_driver("cuMemGetInfo", &available, &total);
    return available;
}

void infer_and_train(const Engine& engine, int n_neurons = 16) {
    const Rows rows(engine);
    const Model model(engine, guest_config(n_neurons));
    Trainer(model).step(rows.in(), rows.in());
    rows.infer(model);
}

/// Hands out pieces of one buffer, and holds kiln to returning each with its size.
struct Arena {
    explicit Arena(const EngineOptions& options) : block(Engine(options), 256 << 20) {}

    [[nodiscard]] EngineOptions lend_to(EngineOptions options) {
        options.allocator.allocate = [this, on_gpu = options.device != "cpu"](std::size_t bytes) -> void* {
            if (on_gpu) CHECK(current_context() != nullptr);
            if (bytes > block.bytes() - used || grants == 0) return nullptr;
            --grants;
            char* memory = block.data<char>() + std::exchange(used, used + (bytes + 255) / 256 * 256);
            live[memory] = bytes;
            return memory;
        };
        options.allocator.free = [this](void* memory, std::size_t bytes) {
            CHECK(live[memory] == bytes);
            live.erase(memory);
        };
        return options;
    }

    Buffer block;
    std::size_t used = 0;
    int grants = std::numeric_limits<int>::max();  ///< How many more requests succeed.
    std::map<void*, std::size_t> live;
};

struct HostMemory {
    static constexpr bool kIsReal = true;
    static EngineOptions options() { return {.device = "cpu"}; }
};

}  // namespace

TYPE_TO_STRING(HostMemory);

TEST_CASE_TEMPLATE_DEFINE("100 models of a few configs, on new engines too, give their memory back", On, hundred) {
    const EngineOptions options = On::options();
    const Engine engine(options);
    // A config's code is loaded once, and stays. So may what a real driver takes for a second engine's stream.
    for (const int n_neurons : {16, 32}) infer_and_train(engine, n_neurons);
    infer_and_train(Engine(options));
    const std::size_t before = available_bytes();
    for (int i = 0; i < 100; ++i) infer_and_train(i % 3 == 0 ? Engine(options) : engine, i % 2 == 0 ? 16 : 32);
    CHECK(available_bytes() == before);
}
KILN_ON_MOCK_AND_GPU(hundred);

TEST_CASE_TEMPLATE_DEFINE("running out of memory leaves the engine usable", On, exhausted) {
    const Engine engine(On::options());
    const Model model = lively_model(engine);
    const Rows rows(engine);
    const std::vector<float> want = rows.infer(model);
    check_failure(ErrorKind::out_of_memory, {"allocate"}, [&] { Buffer(engine, available_bytes() * 2); });
    CHECK((rows.infer(model) == want));
    infer_and_train(engine);
}
KILN_ON_MOCK_AND_GPU(exhausted);

TEST_CASE_TEMPLATE_DEFINE("everything comes from the caller's allocator and goes back to it", On, allocator) {
    const EngineOptions plain = On::options();
    const bool on_gpu = plain.device != "cpu";
    Arena arena(plain);
    std::size_t before = on_gpu ? available_bytes() : 0;
    std::optional<Workspace> survivor;
    {
        const Engine engine(arena.lend_to(plain));
        // A real driver takes memory of its own for an engine's stream and for its kernels.
        infer_and_train(engine);
        if (on_gpu && On::kIsReal) before = available_bytes();
        Model model = lively_model(engine);
        const Rows rows(engine);
        Trainer trainer(model);
        trainer.step(rows.in(), rows.in());
        rows.infer(model);
        survivor.emplace(engine, 1000);
        for (void* memory : {rows.input.data(), survivor->data(), static_cast<void*>(model.params_data()),
                             static_cast<void*>(model.gradients_data())}) {
            CHECK(memory >= arena.block.data());
            CHECK(memory < arena.block.data<char>() + arena.used);
        }
        if (on_gpu) CHECK(available_bytes() == before);
    }
    CHECK(arena.live.size() == 1);
    survivor.reset();
    CHECK(arena.live.empty());
}
TEST_CASE_TEMPLATE_INVOKE(allocator, HostMemory);
KILN_ON_MOCK_AND_GPU(allocator);

TEST_CASE_TEMPLATE_DEFINE("a call that fails at any allocation loses nothing, and can be repeated", On, retries) {
    const EngineOptions plain = On::options();
    Arena arena(plain);
    const Engine engine(arena.lend_to(plain));
    const Rows rows(Engine{plain});
    int failures = 1;
    for (int grants = 0; failures > 0; ++grants) {
        CAPTURE(grants);
        arena.used = 0;
        arena.grants = grants;
        failures = 0;
        const auto persist = [&](const std::function<void()>& call) {
            try {
                call();
            } catch (const Error& error) {
                CHECK(error.kind() == ErrorKind::out_of_memory);
                ++failures;
                arena.grants = std::numeric_limits<int>::max();
                call();
            }
        };
        {
            std::optional<Model> model;
            std::optional<Trainer> trainer;
            persist([&] { model = lively_model(engine); });
            std::vector<float> output;
            persist([&] { output = rows.infer(*model); });
            CHECK((output == rows.infer(lively_model(Engine(plain)))));
            persist([&] { trainer.emplace(*model); });
            persist([&] { trainer->step(rows.in(), rows.in()); });
            const TrainerStatus status = trainer->status();
            if (On::kIsReal) CHECK(status.steps == 1);
        }
        CHECK(arena.live.empty());
        if (grants == 0) CHECK(failures == 1);
    }
}
TEST_CASE_TEMPLATE_INVOKE(retries, HostMemory);
KILN_ON_MOCK_AND_GPU(retries);

TEST_CASE_TEMPLATE_DEFINE("scratch follows the rows, and the models of a stream share it", On, scratch) {
    Arena arena(On::options());
    const Engine engine(arena.lend_to(On::options()));
    const Rows rows(engine);
    const Passes training = {.infer = false, .train = true};
    const auto bytes_of_a_step = [&](Trainer& trainer) {
        trainer.prepare({.passes = training, .own_workspace = true});
        const std::size_t before = arena.used;
        trainer.step(rows.in(), rows.in());
        return arena.used - before;
    };
    Trainer first(Model(engine, guest_config(16)));
    Trainer second(Model(engine, guest_config(16)));
    const std::size_t needed = first.model().workspace_bytes(training, Rows::kCount);
    REQUIRE(needed < first.model().workspace_bytes(training) / 50);
    const std::size_t taken = bytes_of_a_step(first);
    CHECK(taken > 0);
    CHECK(taken <= 2 * needed);
    CHECK(bytes_of_a_step(second) == 0);

    const GpuStream stream;
    const std::size_t before = arena.used;
    for (const Trainer* trainer : {&first, &second})
        trainer->prepare({.passes = training, .stream = stream.get(), .max_rows = Rows::kCount});
    CHECK(arena.used - before == needed);
    arena.grants = 0;
    for (Trainer* trainer : {&first, &second}) trainer->step(rows.in(), rows.in(), {.stream = stream.get()});
    CHECK(second.status({stream.get()}).skipped_steps == 0);
}
KILN_ON_MOCK_AND_GPU(scratch);

TEST_CASE("models share no scratch with a graph, which may be replayed beside them") {
    const Engine engine({.device = "cpu"});
    const detail::Backend& backend = detail::Access::state(engine)->backend();
    detail::ScratchPool pool;
    detail::ScratchPool::Held models[3];
    const auto take = [&](int model, bool is_captured) {
        return &pool.take(backend, models[model], nullptr, {256, 256, is_captured});
    };
    const auto* alone = take(0, false);
    CHECK(take(0, true) == alone);
    const auto* shared = take(1, false);
    CHECK(shared != alone);
    CHECK(take(2, false) == shared);
    const auto* own = take(2, true);
    CHECK((own != shared && own != alone));
    CHECK(take(2, true) == own);
}

TEST_CASE("an allocator that breaks its contract is refused") {
    alignas(256) char memory[512];
    void* returned = nullptr;
    EngineOptions options = {.device = "cpu", .allocator = {.allocate = [&](std::size_t) { return memory + 16; }}};
    check_failure(ErrorKind::argument, {"both"}, [&] { Engine{options}; });
    options.allocator.free = [&](void* given, std::size_t) { returned = given; };
    check_failure(ErrorKind::argument, {"aligned"}, [&] { Buffer(Engine(options), 8); });
    CHECK(returned == static_cast<void*>(memory + 16));
}

TEST_CASE_TEMPLATE_DEFINE("the caller may own the parameters", On, own_params) {
    const Engine engine(On::options());
    const Model source = lively_model(engine);
    const std::vector<float> params = source.params();
    const Rows rows(engine);
    const Buffer owned(engine, params);
    std::vector<float> trained;
    {
        Model model(engine, guest_config(), {.params = owned.data<float>(), .initialize = false});
        CHECK(model.params_data() == owned.data<float>());
        CHECK((rows.infer(model) == rows.infer(source)));
        Trainer(model).step(rows.in(), rows.in());
        trained = model.params();
    }
    std::vector<float> kept(params.size());
    owned.download(kept);
    CHECK((kept == trained));
    if (On::kIsReal) CHECK((kept != params));

    const Model fresh(engine, guest_config(), {.params = owned.data<float>()});
    owned.download(kept);
    CHECK((kept == Model(engine, guest_config()).params()));
}
TEST_CASE_TEMPLATE_INVOKE(own_params, HostMemory);
KILN_ON_MOCK_AND_GPU(own_params);
