"""`kiln header`."""

from harness import EXAMPLE, ROOT, Kiln

KERNEL = """#include "density.cuh"
extern "C" __global__ void probe(kiln::Params params, float* out) {
    const kiln::vec<1> y = kiln::single_thread::density(params, {});
    *out = y[0];
}"""


def test_a_header_compiles_by_itself(kiln: Kiln) -> None:
    config = ROOT / "examples" / "models" / "nerfacto.json"
    flags = ("--name", "density", "--outputs", "density")
    kiln.run("header", config, *flags, "--output", "density.cuh")
    assert (kiln.folder / "density.cuh").read_text() == kiln.run("header", config, *flags).stdout
    (kiln.folder / "probe.cu").write_text(KERNEL)
    kiln.run(
        "warm", "--kernel", "probe.cu", "--entry", "probe", "--header", "density.cuh=density.cuh", "--arch", "sm_86"
    )


def test_outputs_come_in_the_order_of_the_graph(kiln: Kiln) -> None:
    command = ("header", ROOT / "examples" / "models" / "nerfacto.json")
    assert kiln.run(*command, "--outputs", "density,color").stdout == kiln.run(*command).stdout


def test_it_takes_only_a_name_and_spares_its_config(kiln: Kiln) -> None:
    assert "cannot name a model" in kiln.run("header", EXAMPLE, "--name", "a(){}", status=2).stderr
    config = kiln.folder / "config.json"
    config.write_bytes(EXAMPLE.read_bytes())
    kiln.run("header", config, "--output", "./config.json", status=2)
    assert config.read_bytes() == EXAMPLE.read_bytes()
