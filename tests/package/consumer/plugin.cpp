// A shared object that holds kiln, and lets its errors through to the program that loaded it.
#include <kiln/kiln.hpp>

extern "C" std::size_t count_params(const char* config) {
    const kiln::Engine engine({.device = "cpu"});
    const kiln::Trainer trainer(kiln::Model(engine, kiln::Config::parse(config)));
    return trainer.model().params().size();
}
