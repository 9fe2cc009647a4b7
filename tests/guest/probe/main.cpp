// A fresh process for the tests: `guest_probe SCENARIO CACHE_DIR`. It prints only what went wrong.
#include "../workload.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <optional>
#include <thread>
#include <tuple>

namespace {

using namespace kiln;        // NOLINT(google-build-using-namespace)
using namespace kiln::test;  // NOLINT(google-build-using-namespace)

// Made before anything of kiln's or the driver's, and so destroyed after it.
std::optional<Trainer> static_trainer;
std::optional<Rows> static_rows;

void on_signal(int /*signal*/, siginfo_t* /*info*/, void* /*context*/) {}

auto signal_state() {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    std::vector<std::tuple<void (*)(int), int, int>> state;
    for (int signal = 1; signal < 32; ++signal) {
        struct sigaction action = {};
        sigaction(signal, nullptr, &action);
        const int flags = action.sa_flags & (SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER);
        state.emplace_back(action.sa_handler, flags, sigismember(&blocked, signal));
    }
    return state;
}

bool keeps_signal_handlers(const Engine& engine) {
    struct sigaction handler = {};
    handler.sa_sigaction = on_signal;
    handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (const int signal : {SIGINT, SIGTERM, SIGSEGV, SIGUSR1}) sigaction(signal, &handler, nullptr);
    const auto before = signal_state();
    Rows(engine).infer(Model(engine, guest_config()));
    return signal_state() == before;
}

bool works_after_warming_and_forking(const Engine& engine) {
    if (engine.warm(guest_config(), {.arch = "sm_80"}).compiled == 0) return false;
    std::ignore = engine.inspect(guest_config(), {.arch = "sm_80"});
    const pid_t child = fork();
    if (child == 0) return Rows(engine).infer(Model(engine, guest_config())).size() == std::size_t{2} * Rows::kCount;
    int status = 0;
    return waitpid(child, &status, 0) == child && status == 0;
}

// Leaves work in flight, and objects for static destructors to free.
bool leaves_work_at_exit(const Engine& engine) {
    std::jthread([&] {
        static_rows.emplace(engine);
        static_trainer.emplace(Model(engine, guest_config()));
    }).join();
    for (int step = 0; step < 50; ++step) static_trainer->step(static_rows->in(), static_rows->in());
    return true;
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 3) return 2;
    const Engine engine({.cache_dir = argv[2]});
    const std::string_view scenario = argv[1];
    if (scenario == "signals") return keeps_signal_handlers(engine) ? 0 : 1;
    if (scenario == "fork") return works_after_warming_and_forking(engine) ? 0 : 1;
    return scenario == "exit" && leaves_work_at_exit(engine) ? 0 : 2;
} catch (const std::exception& error) {
    std::cout << error.what() << '\n';
    return 1;
}
