// Stored files give their recorded outputs, and training goes on from them as recorded, on every device.
#include "io/checkpoint.hpp"
#include "io/training.hpp"
#include "support/digest.hpp"
#include "support/engines.hpp"
#include "support/temp_dir.hpp"

#include <doctest/doctest.h>

namespace kiln::test {
namespace {

const std::filesystem::path fixture = "tests/data/checkpoints/version_1.safetensors";

void check_recorded_run(const Engine& engine, const std::filesystem::path& file, const nlohmann::json& vector) {
    const detail::reference::Recipe recipe{vector.at("seed").get<std::uint32_t>()};
    const auto steps = vector.at("steps").get<std::size_t>();
    const auto more = vector.at("resumed_steps").get<std::size_t>();
    check_field(outputs(engine, Model::load(engine, file), recipe), vector, "output");

    Trainer trainer = Trainer::load(engine, file);
    check_field(outputs(engine, trainer.model(), recipe), vector, "output");
    const std::vector<float> before = trainer.model().params();
    check_field(train(engine, trainer, recipe, steps, more), vector, "resumed_losses");
    check_field(difference(trainer.model().params(), before), vector, "resumed_change");
    check_field(outputs(engine, trainer.model(), recipe), vector, "resumed_output");
    CHECK(trainer.status().steps == steps + more);

    const TempDir folder;
    trainer.save(folder.path() / "again.safetensors");
    check_field(outputs(engine, Model::load(engine, folder.path() / "again.safetensors"), recipe), vector,
                "resumed_output");
}

void check_stored_files(const Engine& engine) {
    SUBCASE("tiny-cuda-nn's snapshot") {
        const nlohmann::json vector = read_vector("snapshot_hashgrid");
        const TempDir folder;
        const std::filesystem::path file = folder.path() / "imported.safetensors";
        import_snapshot(vector_folder / "snapshot_hashgrid.msgpack", file, {.config = vector_config(vector)});
        check_recorded_run(engine, file, vector);
    }
    for (const std::string name : {"version_1", "version_2"}) {
        SUBCASE(name.c_str()) {
            const auto record = nlohmann::json::parse(std::ifstream(fixture.parent_path() / (name + ".json")));
            check_recorded_run(engine, fixture.parent_path() / (name + ".safetensors"), record);
        }
    }
}

}  // namespace

TEST_CASE("stored files resume as recorded on the CPU") {
    check_stored_files(OnCpu::engine());
}

TEST_CASE("stored files resume as recorded on the emulator") {
    check_stored_files(OnEmulator::engine());
}

TEST_CASE("stored files resume as recorded on the GPU" * doctest::test_suite("gpu")) {
    check_stored_files(OnGpu::engine());
}

TEST_CASE("a checkpoint in memory has the bytes of its file, and resumes as that does") {
    const TempDir folder;
    const Engine engine = OnCpu::engine();
    const auto saved = [&](const auto& object) {
        object.save(folder.path() / "saved");
        std::ifstream file(folder.path() / "saved", std::ios::binary);
        std::vector<std::byte> bytes;
        for (char byte = 0; file.get(byte);) bytes.push_back(static_cast<std::byte>(byte));
        return bytes;
    };
    const Trainer trainer = Trainer::load(engine, fixture);
    const std::vector<std::byte> bytes = trainer.save_to_memory();
    CHECK(bytes == saved(trainer));
    CHECK(saved(Trainer::load(engine, bytes)) == bytes);
    CHECK(Model::load(engine, bytes).save_to_memory() == saved(Model::load(engine, fixture)));
    CHECK(checkpoint_config(bytes).json() == checkpoint_config(fixture).json());
    for (const std::size_t length : {std::size_t{0}, std::size_t{100}, bytes.size() - 1}) {
        CHECK_THROWS_WITH_AS(Model::load(engine, std::span(bytes).first(length)),
                             doctest::Contains("the checkpoint in memory: truncated"), Error);
    }
}

TEST_CASE("today's trainer keeps every piece of state under its version 1 name") {
    const TempDir folder;
    Trainer::load(OnCpu::engine(), fixture).save(folder.path() / "again.safetensors");
    const auto same = [](const auto& self, const detail::OptimizerState& a, const detail::OptimizerState& b) -> void {
        CHECK(a.scalars == b.scalars);
        CHECK(a.arrays == b.arrays);
        CHECK(a.counts == b.counts);
        for (std::size_t i = 0; i < a.nested.size(); ++i) self(self, a.nested[i], b.nested.at(i));
    };
    same(same, detail::io::read_checkpoint(fixture, {}).optimizer.value(),
         detail::io::read_checkpoint(folder.path() / "again.safetensors", {}).optimizer.value());
}

}  // namespace kiln::test
