import shutil

import numpy as np
import pytest

from harness import MLP, Kiln, random_array, relative_error

GRAPH = {
    "inputs": [{"name": "x", "n_dims": 2}],
    "nodes": [
        {"name": "waves", "otype": "Frequency", "input": "x", "n_frequencies": 2},
        {"name": "trunk", "otype": "MLP", "input": "waves", "n_output_dims": 2, "n_neurons": 16, "n_hidden_layers": 1},
        {"name": "y", "otype": "Sigmoid", "input": "trunk"},
    ],
    "outputs": ["y"],
    "loss": {"otype": "L2"},
    "optimizer": {"otype": "Adam", "learning_rate": 0.01},
}
# The symbol of a static variable holds the name of its file.
KERNEL = 'static __device__ int calls; extern "C" __global__ void fill(float* x) { x[threadIdx.x] = calls++; }\n'


def test_the_same_inputs_give_the_same_bytes(kiln: Kiln) -> None:
    command = ("warm", kiln.write("mlp.json", MLP), "--kernel", kiln.write("k.cu", KERNEL), "--entry", "fill")
    kiln.run("warm", "--kernel", kiln.write("renamed.cu", KERNEL), "--entry", "fill", "--arch", "compute_80")
    kiln.run(*command, "--arch", "sm_86,compute_80", "--bundle", "first.kiln")
    kiln.run(*command, "--arch", "sm_86,compute_80", "--bundle", "from-the-cache.kiln")
    kiln.run(*command, "--arch", "compute_80,sm_86", "--bundle", "afresh.kiln", "--cache-dir", "other", "-j", 1)
    assert len({file.read_bytes() for file in kiln.folder.glob("*.kiln")}) == 1

    kiln.env["KILN_BUNDLE"] = "first.kiln"
    checked = kiln.report(*command, "--arch", "sm_86,compute_80", "--cache-dir", "none", "--cache-only")
    assert checked == {"compiled": 0, "cached": 6, "failed": 0}
    assert not (kiln.folder / "none").exists()


def test_commands_add_up_to_one_bundle(kiln: Kiln) -> None:
    kernel = ("warm", "--kernel", kiln.write("k.cu", KERNEL), "--entry", "fill", "--bundle")
    kiln.env["KILN_BUNDLE"] = "whole.kiln"  # It is yet to be made.
    kiln.run(*kernel, "whole.kiln", "--arch", "sm_80,sm_86")
    kiln.run(*kernel, "parts.kiln", "--arch", "sm_86")
    kiln.run(*kernel, "parts.kiln", "--arch", "sm_80", "--add")
    assert (kiln.folder / "parts.kiln").read_bytes() == (kiln.folder / "whole.kiln").read_bytes()
    assert "sm_typo" in kiln.run(*kernel, "all.kiln", "--arch", "all,sm_typo", status=2).stderr


def test_a_miss_names_its_true_cause(kiln: Kiln) -> None:
    kiln.env["LD_PRELOAD"] = str(kiln.binary.with_name("libmock_driver.so"))  # An sm_80.
    kernel = ("--kernel", kiln.write("k.cu", KERNEL), "--entry", "fill")
    kiln.run("warm", *kernel, "--arch", "sm_86")
    inspect = ("inspect", *kernel, "--cache-only")
    assert "sm_86: it is for a later GPU" in kiln.refuse(*inspect, status=1)
    assert "the cause is not the GPU" in kiln.refuse(*inspect, "-DOTHER", status=1)
    before = set(kiln.folder.rglob("*.bin"))
    kiln.run("warm", *kernel, "--arch", "sm_80")
    (own,) = set(kiln.folder.rglob("*.bin")) - before
    own.write_bytes(own.read_bytes()[:-1])
    assert "is damaged" in kiln.refuse(*inspect, status=1)


def test_all_means_every_gpu_that_has_the_precision(kiln: Kiln) -> None:
    for precision, oldest in (("fp16", "sm_75"), ("bf16", "sm_80")):
        config = kiln.write("mlp.json", {**MLP, "precision": precision})
        first_miss = kiln.refuse("warm", config, "--arch", "all", "--cache-only", "-j", 1, status=1)
        assert f"for {oldest} is not in the cache" in first_miss


def test_a_bundle_replaces_no_input_and_is_never_incomplete(kiln: Kiln) -> None:
    config, kernel = kiln.write("mlp.json", MLP), kiln.write("k.cu", KERNEL)
    command = ("warm", config, "--kernel", kernel, "--entry", "fill", "--arch", "sm_80", "--bundle")
    for read in (config, kernel):
        assert f"--bundle would overwrite {read}" in kiln.refuse(*command, read)
    header = kiln.write("included.h", "#define ONE 1")
    assert f"--bundle would overwrite {header}" in kiln.refuse(*command, header, "-I", ".")
    old = kiln.write("app.kiln", "the old one")
    result = kiln.run("warm", kiln.write("bad.json", "{"), "--arch", "sm_80", "--bundle", old, status=2)
    assert "app.kiln was not written" in result.stderr
    assert (kiln.folder / old).read_text() == "the old one"
    assert "app.kiln cannot be used: it does not begin as" in kiln.refuse("inspect", config, "--bundle", old, status=1)


@pytest.mark.parametrize("driver", ["mock", pytest.param("real", marks=pytest.mark.gpu)])
def test_a_graph_runs_from_ptx_with_only_a_driver(kiln: Kiln, driver: str) -> None:
    if driver == "mock":
        kiln.env["LD_PRELOAD"] = str(kiln.binary.with_name("libmock_driver.so"))
    config = kiln.write("graph.json", GRAPH)
    passes = "infer,train" if driver == "real" else "infer"
    kiln.run("warm", config, "--arch", "compute_80", "--passes", passes, "--bundle", "app.kiln")
    shutil.rmtree(kiln.folder / "cache")
    kiln.env.update(KILN_NVRTC="/absent/libnvrtc.so")
    x = np.abs(random_array(1000, 2))
    kiln.save("x.npy", x)
    shipped = ("--bundle", "app.kiln", "--device", "cuda:0")

    assert kiln.report("inspect", config, *shipped)["arch"] == "compute_80"
    assert not kiln.loads_nvrtc("infer", config, "--input", "x.npy", "--output", "y.npy", *shipped)
    assert "overwrite app.kiln" in kiln.refuse("infer", config, "--input", "x.npy", "--output", "app.kiln", *shipped)
    if driver == "real":
        kiln.run(
            "fit", config, "--input", "x.npy", "--target", "x.npy", "--steps", 1000, "--save", "m.safetensors", *shipped
        )
        inferred = kiln.output_of(["infer", "m.safetensors", "--input", "x.npy", "--output", "y.npy", *shipped])
        assert relative_error(inferred, x) < 0.2
    assert not (kiln.folder / "cache").exists()
